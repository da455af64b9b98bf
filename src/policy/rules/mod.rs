//! The tree of rules, and how a descriptor finds its way down.

mod path;
mod patterns;
mod wildcard;

pub(crate) use path::RulePath;
pub(super) use wildcard::Wildcard;

use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;

use hashbrown::HashMap;
use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;
use smallvec::SmallVec;

use self::patterns::Patterns;
use super::Limit;
use crate::{call::Entry, store::Identity};

/// A rule's free-form `metadata`.
pub type Metadata = serde_json::Map<String, serde_json::Value>;

/// One item of a `descriptors` list.
#[derive(Debug)]
pub(crate) struct Rule {
    pub path: Arc<RulePath>,
    pub selector: Selector,
    pub limits: Box<[Limit]>,
    pub unlimited: bool,
    pub replaces: Box<[Box<str>]>,
    pub shadow: bool,
    pub quota: bool,
    pub detailed_metric: bool,
    /// Its place among all the policy's rules.
    pub number: usize,
    pub metadata: Option<Arc<Metadata>>,
    pub children: Option<Box<Rules>>,
}

/// The values that a rule matches.
#[derive(Debug)]
pub(crate) enum Selector {
    Exact(Box<str>),
    Ranges(Box<[IpNet]>),
    Wildcard(Wildcard),
    Any,
}

impl Selector {
    pub(super) fn label(&self) -> String {
        match self {
            Self::Exact(value) => value.to_string(),
            Self::Ranges(ranges) => ranges.first().map(IpNet::to_string).unwrap_or_default(),
            Self::Wildcard(pattern) => pattern.as_str().into(),
            Self::Any => String::new(),
        }
    }
}

/// Sibling rules, indexed by what they match.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    rules: Vec<Rule>,
    by_key: HashMap<Box<[u8]>, Candidates>,
    /// The rare rules whose key has a `*`, with their patterns for key and value.
    wildcard_keys: Patterns<2>,
}

/// The rules for one key, as places in `rules`, in order of precedence.
#[derive(Debug, Default)]
struct Candidates {
    exact: HashMap<Box<[u8]>, usize>,
    ranges: Option<Box<JointPrefixMap<IpNet, usize>>>,
    wildcards: Patterns<1>,
    any: Option<usize>,
}

impl Rules {
    /// Adds a rule whose key and selector no sibling has.
    pub(super) fn add(&mut self, rule: Rule) {
        let place = self.rules.len();
        if rule.path.key.contains('*') {
            let value = match &rule.selector {
                Selector::Exact(value) => Wildcard::new(value),
                Selector::Wildcard(pattern) => pattern.clone(),
                Selector::Ranges(_) | Selector::Any => Wildcard::new("*"),
            };
            self.wildcard_keys.push(place, [Wildcard::new(&rule.path.key), value]);
        } else {
            let candidates = self.by_key.entry(rule.path.key.as_bytes().into()).or_default();
            match &rule.selector {
                Selector::Exact(value) => {
                    candidates.exact.insert(value.as_bytes().into(), place);
                }
                Selector::Ranges(ranges) => {
                    for range in ranges {
                        candidates.ranges.get_or_insert_default().insert(*range, place);
                    }
                }
                Selector::Wildcard(pattern) => candidates.wildcards.push(place, [pattern.clone()]),
                Selector::Any => candidates.any = Some(place),
            }
        }
        self.rules.push(rule);
    }

    /// Readies these rules for matching, once all are added.
    pub(super) fn build_indexes(&self) {
        self.wildcard_keys.build_index();
        self.by_key.values().for_each(|candidates| candidates.wildcards.build_index());
    }

    /// For each rule, the sibling that takes all that it would match, if there is one.
    pub(super) fn eclipses(&self) -> impl Iterator<Item = (&Rule, Option<&Rule>)> {
        self.rules.iter().enumerate().map(|(place, rule)| {
            let key = &rule.path.key;
            let value = match &rule.selector {
                Selector::Wildcard(pattern) => pattern.as_str(),
                Selector::Any => "*",
                Selector::Exact(value) if key.contains('*') => value,
                Selector::Exact(_) | Selector::Ranges(_) => return (rule, None),
            };
            // A pattern that matches another's text, stars and all, matches whatever that one does.
            let entry = Entry { key: key.as_bytes(), value: value.as_bytes() };
            let first = self.first_wildcard(self.by_key.get(entry.key), &entry);
            (rule, first.filter(|(first, _)| *first != place).map(|(first, _)| &self.rules[first]))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter()
    }

    /// Visits these rules and all below them.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Rule)) {
        for rule in &self.rules {
            visit(rule);
            rule.children.iter().for_each(|children| children.visit(visit));
        }
    }

    /// The rule that the last of `entries` reaches, never backtracking. On the way, `identity`
    /// gets the entries as they name its counters.
    pub fn find(&self, entries: &[Entry], identity: &mut Identity) -> Option<&Rule> {
        let (last, path) = entries.split_last()?;
        let mut level = self;
        for entry in path {
            level = level.step(entry, identity)?.children.as_deref()?;
        }
        level.step(last, identity)
    }

    /// The rule that one entry picks.
    pub fn step(&self, entry: &Entry, identity: &mut Identity) -> Option<&Rule> {
        let candidates = self.by_key.get(entry.key);
        if let Some(&place) = candidates.and_then(|candidates| candidates.exact.get(entry.value)) {
            entry.identify(identity);
            return Some(&self.rules[place]);
        }
        if let Some((place, range, address)) = candidates.and_then(|all| all.range_of(entry.value))
        {
            let rule = &self.rules[place];
            identify_address(entry, rule.path.shared.then_some(range), address, identity);
            return Some(rule);
        }
        let first_wildcard = self.first_wildcard(candidates, entry);
        let rule =
            &self.rules[first_wildcard.map(|(place, _)| place).or_else(|| candidates?.any)?];
        match first_wildcard {
            Some((_, pattern)) if rule.path.shared => {
                identity.push(entry.key);
                identity.push_shared(pattern.as_str().as_bytes());
            }
            _ => entry.identify(identity),
        }
        Some(rule)
    }

    /// Its place, and its pattern for the value. `candidates` are those for the entry's key.
    fn first_wildcard<'a>(
        &'a self,
        candidates: Option<&'a Candidates>,
        entry: &Entry,
    ) -> Option<(usize, &'a Wildcard)> {
        let by_value = candidates.and_then(|candidates| candidates.wildcards.first([entry.value]));
        let by_value = by_value.map(|(place, [value])| (place, value));
        let by_key = self.wildcard_keys.first([entry.key, entry.value]);
        let by_key = by_key.map(|(place, [_, value])| (place, value));
        by_value.into_iter().chain(by_key).min_by_key(|(place, _)| *place)
    }
}

impl Candidates {
    /// The rule with the longest prefix that holds the address in `value`.
    fn range_of(&self, value: &[u8]) -> Option<(usize, IpNet, IpAddr)> {
        let ranges = self.ranges.as_ref()?;
        let address = str::from_utf8(value).ok()?.parse::<IpAddr>().ok()?.to_canonical();
        let (range, place) = ranges.get_lpm(&address.into())?;
        Some((*place, range, address))
    }
}

/// An IPv6 address has many spellings, and all must name one counter.
fn identify_address(
    entry: &Entry,
    shared: Option<IpNet>,
    address: IpAddr,
    identity: &mut Identity,
) {
    let mut text = SmallVec::<[u8; 48]>::new();
    identity.push(entry.key);
    if let Some(range) = shared {
        let _ = write!(text, "{range}");
        identity.push_shared(&text);
    } else if entry.value.contains(&b':') {
        let _ = write!(text, "{address}");
        identity.push(&text);
    } else {
        identity.push(entry.value);
    }
}
