//! The descriptors that reach a domain's limits, and what the flags leave unsaid.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};

use super::routes::{self, GENERIC_KEY, Route, may_match};
use super::source::{SOURCES, Source, capitalized};
use crate::policy::{Rule, Rules, Selector};

pub(super) type Descriptor<'a> = Vec<(&'a str, Source)>;

/// What the flags say of the keys.
pub(crate) struct Keys {
    pub map: Vec<(String, Source)>,
    pub routes: Vec<Route>,
}

impl Keys {
    /// Refuses a flag or a rule that would have no effect.
    pub(super) fn check(&self, domain: &str, rules: &[&Rule]) -> Result<()> {
        let routed = self.routes.iter().map(|it| (&it.key, Source::Routed(it.value.clone())));
        for (key, source) in self.map.iter().map(|(key, it)| (key, it.clone())).chain(routed) {
            ensure!(
                rules.iter().any(|rule| *rule.path.key == **key),
                "the domain `{domain}` has no key `{key}`"
            );
            ensure!(
                self.map.iter().all(|(other, its)| other != key || *its == source),
                "the key `{key}` has two sources; give it one --map, or only --route"
            );
            if let Source::Constant(text) | Source::Routed(text) = source {
                ensure!(
                    rules.iter().any(|rule| may_match(rule, key, &text)),
                    "no rule matches `{key}={text}`"
                );
            }
        }
        for rule in rules {
            let Some(source) = self.source(&rule.path.key) else { continue };
            let reason = match &rule.selector {
                Selector::Exact(_) | Selector::Wildcard(_) => {
                    let value = &rule.path.value;
                    let fits = |spelling: String| source.never_gives(&spelling).is_none();
                    let cases = [value.to_lowercase(), value.to_uppercase(), capitalized(value)];
                    let folds = rule.fold.case && cases.into_iter().any(fits);
                    source.never_gives(value).filter(|_| !folds)
                }
                Selector::Ranges(_) => matches!(source, Source::Path | Source::Method)
                    .then_some("`cidr` matches addresses"),
                Selector::Any => None,
            };
            if let Some(reason) = reason {
                bail!(
                    "no request can match the rule `{}`: {reason}. Change the rule, or --map its key to another source",
                    rule.path
                );
            }
        }
        Ok(())
    }

    /// A key that is named after a source needs no mapping.
    pub(super) fn source(&self, key: &str) -> Option<Source> {
        let mapped = self.map.iter().find(|(mapped, _)| mapped == key);
        let named = || key.parse().ok().filter(|_| self.routes.iter().all(|it| it.key != key));
        mapped.map(|(_, source)| source.clone()).or_else(named)
    }

    /// One for each different way down to a limit. `all` is every rule of `top` and below.
    pub(super) fn descriptors<'a>(
        &self,
        top: &'a Rules,
        all: &[&'a Rule],
    ) -> Result<Vec<Descriptor<'a>>> {
        let mut walk = Walk {
            keys: self,
            alternatives: routes::alternatives(all),
            found: Vec::new(),
            unmapped: BTreeSet::new(),
            unrouted: BTreeSet::new(),
        };
        walk.down(top, &Vec::new());
        let list = |flags: BTreeSet<String>| Vec::from_iter(flags).join(" ");
        let questions = [
            (!walk.unmapped.is_empty()).then(|| {
                let flags = list(walk.unmapped);
                format!("say where each key's value comes from with {flags}, where SOURCE is {SOURCES}")
            }),
            (!walk.unrouted.is_empty()).then(|| {
                let flags = list(walk.unrouted);
                format!("say which paths each constant is for with {flags}, where the longest prefix wins and / takes the rest")
            }),
        ];
        let questions: Vec<_> = questions.into_iter().flatten().collect();
        ensure!(questions.is_empty(), "{}", questions.join("; and "));

        let mut seen = HashSet::new();
        Ok(walk.found.into_iter().filter(|it| seen.insert(it.clone())).collect())
    }
}

struct Walk<'a, 'k> {
    keys: &'k Keys,
    alternatives: BTreeSet<&'a str>,
    found: Vec<Descriptor<'a>>,
    /// The flags to ask for.
    unmapped: BTreeSet<String>,
    unrouted: BTreeSet<String>,
}

impl<'a> Walk<'a, '_> {
    fn down(&mut self, rules: &'a Rules, above: &Descriptor<'a>) {
        for rule in rules.iter().filter(|rule| leads_to_a_limit(rule)) {
            for source in self.sources(rule) {
                let entries = [above.as_slice(), &[(&*rule.path.key, source)]].concat();
                if has_effect(rule) {
                    self.found.push(entries.clone());
                }
                rule.children.iter().for_each(|children| self.down(children, &entries));
            }
        }
    }

    fn sources(&mut self, rule: &Rule) -> Vec<Source> {
        let (key, value) = (&*rule.path.key, &*rule.path.value);
        if let Some(source) = self.keys.source(key) {
            return vec![source];
        }
        let routes = || self.keys.routes.iter().filter(|route| route.key == key);
        let matching = routes().filter(|route| may_match(rule, key, &route.value));
        let routed: Vec<_> = matching.map(|route| Source::Routed(route.value.clone())).collect();
        if !routed.is_empty() {
            return routed;
        }
        let exact = matches!(rule.selector, Selector::Exact(_));
        if !exact || key != GENERIC_KEY && routes().next().is_none() {
            self.unmapped.insert(format!("--map {key}=SOURCE"));
        } else if key != GENERIC_KEY || self.alternatives.contains(value) {
            self.unrouted.insert(format!("--route {key}={value}:/PREFIX"));
        }
        // Where a flag is missing, this lets the walk find those that are missing below.
        vec![Source::Constant(value.into())]
    }
}

pub(super) fn has_effect(rule: &Rule) -> bool {
    !rule.limits.is_empty() || !rule.replaces.is_empty()
}

pub(super) fn leads_to_a_limit(rule: &Rule) -> bool {
    has_effect(rule) || rule.children.iter().flat_map(|it| it.iter()).any(leads_to_a_limit)
}
