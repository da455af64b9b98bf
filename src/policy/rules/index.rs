//! Finds the one of many sibling rules that an entry picks.

use std::net::IpAddr;

use hashbrown::HashMap;
use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;

use super::{Rule, Selector, Wildcard, address, patterns::Patterns};

/// The places of siblings that fold alike, by what they match.
#[derive(Debug, Default)]
pub(super) struct Index {
    by_key: HashMap<Box<[u8]>, Candidates>,
    /// The rare rules whose key has a `*`, with their patterns for key and value.
    wildcard_keys: Patterns<2>,
}

/// The rules for one key, in order of precedence.
#[derive(Debug, Default)]
struct Candidates {
    exact: HashMap<Box<[u8]>, usize>,
    /// The exact values that are addresses. Their other spellings match too if there are `ranges`.
    addresses: HashMap<IpAddr, usize>,
    ranges: Option<Box<JointPrefixMap<IpNet, usize>>>,
    wildcards: Patterns<1>,
    any: Option<usize>,
}

/// A rule's place, and how it matched. The least comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pick {
    Exact(usize),
    Range { place: usize, range: IpNet, given: IpNet },
    Wildcard(usize),
    Any(usize),
}

impl Index {
    pub fn add(&mut self, place: usize, rule: &Rule) {
        let (key, fold) = (&*rule.path.key, rule.fold);
        if key.contains('*') {
            let value = Wildcard::new(&fold.pattern(rule.pattern()));
            self.wildcard_keys.push(place, [Wildcard::new(key), value]);
        }
        let candidates = self.candidates(key);
        match &rule.selector {
            Selector::Exact(value) => {
                candidates.exact.insert(fold.apply(value.as_bytes()).into(), place);
            }
            Selector::Ranges(ranges) => {
                for range in ranges {
                    candidates.ranges.get_or_insert_default().insert(*range, place);
                }
            }
            Selector::Wildcard(pattern) => {
                // Generated policies have values with a `*` that callers send as they stand.
                candidates.exact.insert(fold.apply(pattern.as_str().as_bytes()).into(), place);
                candidates.wildcards.push(place, [Wildcard::new(&fold.pattern(pattern.as_str()))]);
            }
            Selector::Any => candidates.any = Some(place),
        }
    }

    /// Notes a rule that reads addresses, or whose value is one. No fold changes an address.
    pub fn add_addresses(&mut self, place: usize, rule: &Rule) {
        if rule.reads_addresses() {
            self.candidates(&rule.path.key).ranges.get_or_insert_default();
        }
        if let Selector::Exact(value) = &rule.selector
            && let Some(single) = address::range(value).filter(|it| address::is_single(*it))
        {
            self.candidates(&rule.path.key).addresses.entry(single.addr()).or_insert(place);
        }
    }

    /// Call it after the last `add`.
    pub fn build(&self) {
        self.wildcard_keys.build_index();
        self.by_key.values().for_each(|candidates| candidates.wildcards.build_index());
    }

    #[inline]
    pub fn pick(&self, key: &[u8], value: &[u8]) -> Option<Pick> {
        let candidates = self.by_key.get(key);
        let named = |all: &Candidates| {
            all.exact.get(value).map(|place| Pick::Exact(*place)).or_else(|| all.by_address(value))
        };
        (candidates.and_then(named))
            .or_else(|| self.first_among(candidates, key, value).map(Pick::Wildcard))
            .or_else(|| candidates?.any.map(Pick::Any))
    }

    pub fn has_exact(&self, key: &[u8], value: &[u8]) -> bool {
        self.by_key.get(key).is_some_and(|candidates| candidates.exact.contains_key(value))
    }

    pub fn first_wildcard(&self, key: &[u8], value: &[u8]) -> Option<usize> {
        self.first_among(self.by_key.get(key), key, value)
    }

    fn first_among(&self, all: Option<&Candidates>, key: &[u8], value: &[u8]) -> Option<usize> {
        let by_value = all.and_then(|candidates| candidates.wildcards.first([value]));
        by_value.into_iter().chain(self.wildcard_keys.first([key, value])).min()
    }

    fn candidates(&mut self, key: &str) -> &mut Candidates {
        self.by_key.entry(key.as_bytes().into()).or_default()
    }
}

impl Candidates {
    /// The rule for the address in `value`, else the one with the longest prefix that holds it.
    fn by_address(&self, value: &[u8]) -> Option<Pick> {
        let ranges = self.ranges.as_ref()?;
        let given = address::parse(value)?;
        match self.addresses.get(&given.addr()).filter(|_| address::is_single(given)) {
            Some(place) => Some(Pick::Exact(*place)),
            None => {
                ranges.get_lpm(&given).map(|(range, &place)| Pick::Range { place, range, given })
            }
        }
    }
}

impl Pick {
    pub fn place(self) -> usize {
        match self {
            Self::Exact(place)
            | Self::Range { place, .. }
            | Self::Wildcard(place)
            | Self::Any(place) => place,
        }
    }
}
