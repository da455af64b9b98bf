//! The tree of rules, and how a descriptor finds its way down.

pub(crate) mod address;
mod counted;
mod fold;
mod index;
mod path;
mod patterns;
mod wildcard;

pub(crate) use counted::Counted;
pub(crate) use fold::Fold;
pub(crate) use path::RulePath;
pub(super) use wildcard::Wildcard;

use std::borrow::Cow;
use std::sync::Arc;

use ipnet::IpNet;

use self::address::Prefix;
use self::index::{Index, Pick};
use super::Limit;
use crate::call::Entry;

/// A rule's free-form `metadata`.
pub type Metadata = serde_json::Map<String, serde_json::Value>;

/// One item of a `descriptors` list.
#[derive(Debug)]
pub(crate) struct Rule {
    pub path: Arc<RulePath>,
    pub selector: Selector,
    pub fold: Fold,
    /// Set if its values are addresses.
    pub prefix: Option<Prefix>,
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
#[derive(Debug, PartialEq)]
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

impl Rule {
    pub fn reads_addresses(&self) -> bool {
        self.prefix.is_some()
    }

    /// Whether it takes many values and reads none as an address, so that each spelling has a counter.
    pub fn counts_bytes(&self) -> bool {
        matches!(self.selector, Selector::Any | Selector::Wildcard(_)) && !self.reads_addresses()
    }

    /// Its value as a wildcard.
    pub fn pattern(&self) -> &str {
        match &self.selector {
            Selector::Exact(value) => value,
            Selector::Wildcard(pattern) => pattern.as_str(),
            Selector::Ranges(_) | Selector::Any => "*",
        }
    }
}

/// Sibling rules.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    rules: Vec<Rule>,
    /// Of those that take values as they come.
    index: Index,
    folded: Vec<(Fold, Index)>,
}

impl Rules {
    /// Adds a rule whose key and selector no sibling has.
    pub(super) fn add(&mut self, rule: Rule) {
        self.index.add_addresses(self.rules.len(), &rule);
        if rule.fold != Fold::NONE && self.folded.iter().all(|(fold, _)| *fold != rule.fold) {
            self.folded.push((rule.fold, Index::default()));
        }
        let folded = self.folded.iter_mut().find(|(fold, _)| *fold == rule.fold);
        folded.map_or(&mut self.index, |(_, index)| index).add(self.rules.len(), &rule);
        self.rules.push(rule);
    }

    /// Readies these rules for matching, once all are added.
    pub(super) fn build_indexes(&self) {
        self.index.build();
        self.folded.iter().for_each(|(_, index)| index.build());
    }

    /// For each rule, the sibling that takes all that it would match, if there is one.
    pub(super) fn eclipses(&self) -> impl Iterator<Item = (&Rule, Option<&Rule>)> {
        self.rules.iter().enumerate().map(|(place, rule)| {
            let key = &rule.path.key;
            if matches!(rule.selector, Selector::Exact(_) | Selector::Ranges(_))
                && !key.contains('*')
            {
                return (rule, None);
            }
            let folded = self.folded.iter().find(|(fold, _)| *fold == rule.fold);
            // A pattern that matches another's text, stars and all, matches whatever that one does.
            let first = folded
                .map_or(&self.index, |(_, index)| index)
                .first_wildcard(key.as_bytes(), rule.fold.pattern(rule.pattern()).as_bytes());
            (rule, first.filter(|first| *first != place).map(|first| &self.rules[first]))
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

    pub(super) fn visit_limits(&mut self, bounded: bool, visit: &mut impl FnMut(&mut Limit, bool)) {
        for rule in &mut self.rules {
            let one_value = rule.path.shared || matches!(rule.selector, Selector::Exact(_));
            let bounded = bounded && one_value && !rule.path.key.contains('*');
            rule.limits.iter_mut().for_each(|limit| visit(limit, bounded));
            rule.children.iter_mut().for_each(|children| children.visit_limits(bounded, visit));
        }
    }

    /// The rule that the last of `entries` reaches, never backtracking. `visit` sees each step.
    #[inline]
    pub fn walk<'r: 'v, 'v>(
        &'r self,
        entries: &[Entry<'v>],
        mut visit: impl FnMut(&Entry<'v>, &'r Rule, Counted<'v>),
    ) -> Option<&'r Rule> {
        let (mut level, mut reached) = (Some(self), None);
        for entry in entries {
            let rules = level?;
            let pick = rules.pick(entry)?;
            let rule = &rules.rules[pick.place()];
            visit(entry, rule, rules.counted(entry, rule, pick));
            (level, reached) = (rule.children.as_deref(), Some(rule));
        }
        reached
    }

    /// The rule that one entry picks.
    pub fn step(&self, entry: &Entry) -> Option<&Rule> {
        self.pick(entry).map(|pick| &self.rules[pick.place()])
    }

    #[inline]
    fn pick(&self, entry: &Entry) -> Option<Pick> {
        match self.index.pick(entry.key, entry.value) {
            Some(Pick::Exact(place)) => Some(Pick::Exact(place)),
            unfolded if self.folded.is_empty() => unfolded,
            unfolded => unfolded.into_iter().chain(self.pick_folded(entry)).min(),
        }
    }

    fn pick_folded(&self, entry: &Entry) -> Option<Pick> {
        let pick = |(fold, index): &(Fold, Index)| {
            let value = fold.apply(entry.value);
            let with_slash = (fold.trailing_slash)
                .then(|| index.first_wildcard(entry.key, &[&value, &b"/"[..]].concat()));
            index
                .pick(entry.key, &value)
                .into_iter()
                .chain(with_slash.flatten().map(Pick::Wildcard))
                .min()
        };
        self.folded.iter().filter_map(pick).min()
    }

    #[inline]
    fn counted<'a>(&self, entry: &Entry<'a>, rule: &'a Rule, pick: Pick) -> Counted<'a> {
        match (pick, &rule.selector, rule.prefix) {
            (Pick::Range { range, .. }, ..) if rule.path.shared => {
                Counted::Shared(range.to_string().into_bytes().into())
            }
            _ if rule.path.shared => Counted::Shared(rule.pattern().as_bytes().into()),
            (_, Selector::Exact(value), _) => Counted::Value(value.as_bytes().into()),
            (Pick::Range { range, given, .. }, _, Some(prefix)) => {
                Counted::Address { given, length: prefix.of(given).max(range.prefix_len()) }
            }
            (_, _, Some(prefix)) if let Some(given) = address::parse(entry.value) => {
                Counted::Address { given, length: prefix.of(given) }
            }
            _ if rule.fold == Fold::NONE => Counted::Value(Cow::Borrowed(entry.value)),
            _ => match rule.fold.apply(entry.value) {
                // That spelling is counted by a sibling that does not fold.
                folded if self.index.has_exact(entry.key, &folded) => Counted::Shared(folded),
                folded => Counted::Value(folded),
            },
        }
    }
}
