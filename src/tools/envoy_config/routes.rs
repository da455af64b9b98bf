//! Constants that go only with the requests of some paths.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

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

/// The routes of which a request takes one: those of a key at one depth, longest prefix first.
pub(super) type Choice<'a> = Vec<(&'a str, Vec<&'a Route>)>;

pub(super) fn choices<'a>(routes: &'a [Route], rules: &[&Rule]) -> Vec<Choice<'a>> {
    let mut levels = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for route in routes {
        let matching = rules.iter().filter(|rule| may_match(rule, &route.key, &route.value));
        let depth = matching.map(|rule| rule.path.levels().len()).min();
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
    // Values of other keys narrow a constant down to some requests, as `path=/a` does.
    let scope = |path: &'a RulePath| {
        let (constants, others): (Vec<_>, Vec<_>) =
            path.levels().into_iter().partition(|it| *it.key == *GENERIC_KEY);
        let narrowing = others.into_iter().filter(|it| !it.value.is_empty());
        (narrowing.map(|it| (&it.key, &it.value)).collect::<Vec<_>>(), constants.len())
    };
    let mut scopes = BTreeMap::<_, BTreeSet<_>>::new();
    for rule in rules.iter().filter(|rule| *rule.path.key == *GENERIC_KEY) {
        scopes.entry(scope(&rule.path)).or_default().insert(&*rule.path.value);
    }
    scopes.into_values().filter(|values| values.len() > 1).flatten().collect()
}
