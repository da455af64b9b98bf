//! Says why a descriptor matches what it does.

use serde::{Deserialize, Serialize};

use super::usage::{DescriptorUsage, Usage};
use crate::call::{Call, Descriptor, Entry};
use crate::policy::{Policy, Rule, Rules};
use crate::text::Escaped;

/// How many siblings are compared with an entry that matched none.
const MAX_CANDIDATES: usize = 10_000;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Explanation {
    /// The call would pass now.
    pub admitted: bool,
    /// Why it would pass though a limit is over, or be refused though none is.
    pub note: Option<String>,
    pub descriptors: Vec<DescriptorExplanation>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DescriptorExplanation {
    #[serde(flatten)]
    pub usage: DescriptorUsage,
    /// Why no limit applies.
    pub problem: Option<String>,
    /// The rule or domain that comes closest.
    pub nearest: Option<String>,
}

impl Explanation {
    pub fn of(usage: Usage, call: &Call, policy: &Policy) -> Self {
        let note = note(&usage).map(Into::into);
        let explain = |(usage, descriptor): (DescriptorUsage, &Descriptor)| {
            let limited = usage.unlimited || !usage.limits.is_empty();
            let (problem, nearest) =
                (!limited).then(|| diagnose(policy, call.domain, descriptor)).unzip();
            DescriptorExplanation { usage, problem, nearest: nearest.flatten() }
        };
        let descriptors =
            usage.descriptors.into_iter().zip(&call.descriptors).map(explain).collect();
        Self { admitted: usage.admitted, note, descriptors }
    }
}

fn note(usage: &Usage) -> Option<&'static str> {
    let mut over =
        usage.descriptors.iter().filter(|it| it.limits.iter().any(|limit| limit.over)).peekable();
    match (usage.admitted, over.peek().is_some()) {
        (true, true) if over.all(|it| it.shadow_mode) => {
            Some("a limit is over, but it is in shadow mode")
        }
        (true, true) => Some(
            "a quota is over, but in quota mode a call is refused only when all its quotas are",
        ),
        (false, false) => Some("no limit is over, but a controller is holding the rate down"),
        _ => None,
    }
}

/// Why a descriptor has no limit, and what comes nearest.
fn diagnose(policy: &Policy, domain: &[u8], descriptor: &Descriptor) -> (String, Option<String>) {
    let Some(found) = policy.domain(domain) else {
        let nearest = policy
            .domains()
            .map(|it| it.name.to_string())
            .take(MAX_CANDIDATES)
            .min_by_key(|name| (distance(name.as_bytes(), domain), name.clone()));
        return (format!("the policy has no domain `{}`", Escaped(domain)), nearest);
    };
    if descriptor.control().is_some() {
        return ("this descriptor is a message to Weir, and has no limit".into(), None);
    }
    let (mut level, mut reached): (Option<&Rules>, Option<&Rule>) = (Some(&found.rules), None);
    for (number, entry) in (1..).zip(&descriptor.entries) {
        let shown = format!("entry {number}, `{}={}`,", Escaped(entry.key), Escaped(entry.value));
        let Some(rules) = level else {
            return (
                format!("{shown} is one too many: no rule lies that deep"),
                reached.map(|rule| rule.path.to_string()),
            );
        };
        reached = rules.step(entry);
        let Some(rule) = reached else { return stopped(rules, entry, &shown) };
        level = rule.children.as_deref();
    }
    match (reached, level.and_then(|rules| rules.iter().next())) {
        (Some(rule), _) if !rule.limits.is_empty() => {
            ("another rule of this call replaces its limit".into(), None)
        }
        (_, Some(deeper)) => (
            format!("the descriptor ends too soon: an entry `{}` is missing", deeper.path.key),
            Some(deeper.path.to_string()),
        ),
        (_, None) => ("its rule has no limit".into(), None),
    }
}

fn stopped<'a>(rules: &'a Rules, entry: &Entry, shown: &str) -> (String, Option<String>) {
    let siblings = || rules.iter().take(MAX_CANDIDATES);
    let one_down = |rule: &'a Rule| Some((rule, rule.children.as_ref()?.step(entry)?));
    if let Some((parent, rule)) = siblings().find_map(one_down) {
        return (
            format!("{shown} needs an entry `{}` before it, which is missing", parent.path.key),
            Some(rule.path.to_string()),
        );
    }
    let nearness = |rule: &&Rule| {
        (
            distance(rule.path.key.as_bytes(), entry.key),
            distance(rule.path.value.as_bytes(), entry.value),
        )
    };
    (
        format!("{shown} matches no rule"),
        siblings().min_by_key(nearness).map(|rule| rule.path.to_string()),
    )
}

/// Long texts are compared by their starts, which keeps the work small.
fn distance(a: &[u8], b: &[u8]) -> usize {
    let start = |text: &[u8]| text[..text.len().min(48)].to_ascii_lowercase();
    strsim::generic_levenshtein(&start(a), &start(b))
}
