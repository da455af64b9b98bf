//! Constants that go only with the requests of some paths.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;

use super::Source;
use crate::policy::{Rule, RulePath, Selector};

/// The key whose values are constants unless a flag says otherwise.
pub(super) const GENERIC_KEY: &str = "generic_key";

/// `KEY=VALUE:/PREFIX`.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(super) key: String,
    pub(super) value: String,
    /// In lower case, and without a final slash.
    prefix: String,
}

impl FromStr for Route {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "write KEY=VALUE:/PREFIX, such as generic_key=login:/login";
        let (entry, prefix) = text.split_at(text.rfind(":/").ok_or(USAGE)?);
        let (key, value) = entry.split_once('=').filter(|it| !it.1.is_empty()).ok_or(USAGE)?;
        let prefix = &prefix[1..];
        if prefix.contains('*') {
            return Err("a prefix takes in all the paths below it, so write it without `*`");
        }
        Source::Path.never_gives(prefix).map_or(Ok(()), Err)?;
        let prefix = prefix.trim_end_matches('/').to_lowercase();
        Ok(Self { key: key.into(), value: value.into(), prefix })
    }
}

/// The routes of which a request takes one: those of a key, longest prefix first. Where the key is nested
/// in itself, each depth has its own choice.
pub(super) type Choice<'a> = Vec<(&'a str, Vec<&'a Route>)>;

pub(super) fn choices<'a>(routes: &'a [Route], rules: &[&Rule]) -> Vec<Choice<'a>> {
    let mut levels = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for route in routes {
        let matching = rules.iter().filter(|rule| may_match(rule, &route.key, &route.value));
        let depth = matching.map(|rule| depth(&rule.path)).min();
        let level = levels.entry((&route.key, depth)).or_default();
        level.entry(Reverse(&*route.prefix)).or_default().push(route);
    }
    let choice = |level: BTreeMap<_, _>| level.into_iter().map(|(Reverse(a), b)| (a, b)).collect();
    levels.into_values().map(choice).collect()
}

pub(super) fn may_match(rule: &Rule, key: &str, text: &str) -> bool {
    *rule.path.key == *key && !matches!(&rule.selector, Selector::Exact(value) if **value != *text)
}

/// The values of `generic_key` that have an alternative, so they cannot all mean every request.
pub(super) fn alternatives<'a>(rules: &[&'a Rule]) -> BTreeSet<&'a str> {
    let constants = rules.iter().filter(|rule| *rule.path.key == *GENERIC_KEY);
    let constants =
        Vec::from_iter(constants.map(|it| (&it.path, depth(&it.path), it.path.levels())));
    let has_alternative = |(path, depth, levels): &&(&Arc<RulePath>, usize, Vec<&RulePath>)| {
        constants.iter().any(|(other, its_depth, its_levels)| {
            other.value != path.value && its_depth == depth && !exclusive(levels, its_levels)
        })
    };
    constants.iter().filter(has_alternative).map(|(path, ..)| &*path.value).collect()
}

/// How often its key occurs on the way down to it.
fn depth(path: &RulePath) -> usize {
    path.levels().iter().filter(|level| level.key == path.key).count()
}

/// Whether the values of other keys keep each request from one of two rules, as `path=/a` and `path=/b` do.
fn exclusive(one: &[&RulePath], other: &[&RulePath]) -> bool {
    let parent = |level: &RulePath| level.parent.as_ref().map(|parent| parent.id);
    let is_exact = |level: &RulePath| !level.value.is_empty() && !level.value.contains('*');
    let exclude = |a: &RulePath, b: &RulePath| {
        // Of siblings, an entry picks only one.
        a.key == b.key
            && a.value != b.value
            && (parent(a) == parent(b) || is_exact(a) && is_exact(b))
    };
    let mut narrowing = one.iter().filter(|level| *level.key != *GENERIC_KEY);
    narrowing.any(|a| other.iter().any(|b| exclude(a, b)))
}
