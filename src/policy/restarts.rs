//! Finds the counters that an edit of the policy starts afresh.

use hashbrown::HashSet;

use super::{Domain, Limit, Policy, Rule, Rules, Selector};
use crate::call::Entry;
use crate::store::{Key, Secret};
use crate::threads::give_way;

/// A limit that starts empty for keys whose counts under another are dropped.
pub(crate) struct Restart<'a> {
    pub domain: &'a str,
    pub rule: &'a Rule,
    pub limit: &'a Limit,
    pub former: &'a Limit,
}

impl Policy {
    /// Sends an example of each rule of either policy down both, and compares the counters that it gets.
    pub(crate) fn restarts<'a>(&'a self, old: &'a Self) -> Vec<Restart<'a>> {
        let (mut restarts, mut seen) = (Vec::new(), HashSet::new());
        for new in self.domains() {
            let Some(old) = old.domain(new.name.as_bytes()) else { continue };
            if count_alike(&old.rules, &new.rules) {
                continue;
            }
            for rules in [&new.rules, &old.rules] {
                visit_examples(rules, &mut Vec::new(), &mut |entries| {
                    let found = compare(old, new, entries);
                    restarts.extend(found.into_iter().filter(|it| seen.insert(it.limit.id)));
                });
            }
        }
        restarts
    }
}

/// Most edits change only sizes, and this is much quicker than matching an example of each rule.
fn count_alike(old: &Rules, new: &Rules) -> bool {
    fn form(rule: &Rule) -> impl PartialEq {
        (rule.path.id, rule.path.shared, &rule.selector, rule.fold, rule.prefix)
    }
    let alike = |(old, new): (&Rule, &Rule)| {
        let children = match (&old.children, &new.children) {
            (Some(old), Some(new)) => count_alike(old, new),
            (old, new) => old.is_none() && new.is_none(),
        };
        let [old_tags, new_tags] = [old, new].map(|rule| rule.limits.iter().map(|it| it.tag));
        form(old) == form(new) && old_tags.eq(new_tags) && children
    };
    old.iter().count() == new.iter().count() && old.iter().zip(new.iter()).all(alike)
}

fn compare<'a>(old: &'a Domain, new: &'a Domain, entries: &[Entry]) -> Vec<Restart<'a>> {
    let [before, after] = [old, new].map(|domain| domain.find(entries, &Secret::NONE));
    let (Some(old_rule), Some(rule)) = (before.rule, after.rule) else { return Vec::new() };
    let has = |rule: &Rule, key: Key, counter: Key| {
        rule.limits.iter().any(|limit| key.with(limit.tag) == counter)
    };
    let dropped = |limit: &&Limit| !has(rule, after.key, before.key.with(limit.tag));
    let fresh = |limit: &&Limit| !has(old_rule, before.key, after.key.with(limit.tag));
    let restart = |limit: &'a Limit| {
        let dropped = old_rule.limits.iter().filter(dropped);
        let former =
            dropped.min_by_key(|it| it.window.as_micros().abs_diff(limit.window.as_micros()))?;
        Some(Restart { domain: &new.name, rule, limit, former })
    };
    rule.limits.iter().filter(fresh).filter_map(restart).collect()
}

/// Each step of `above` has two examples, since IPv4 and IPv6 are counted differently.
fn visit_examples<'a>(
    rules: &'a Rules,
    above: &mut Vec<(&'a str, [String; 2])>,
    visit: &mut impl FnMut(&[Entry]),
) {
    for rule in rules.iter() {
        give_way();
        above.push((&rule.path.key, examples(rule)));
        let differ = above.iter().any(|(_, [first, second])| first != second);
        for which in (0..=usize::from(differ)).filter(|_| !rule.limits.is_empty()) {
            let entries = above.iter().map(|(key, values)| Entry {
                key: key.as_bytes(),
                value: values[which].as_bytes(),
            });
            visit(&entries.collect::<Vec<_>>());
        }
        rule.children.iter().for_each(|children| visit_examples(children, above, visit));
        above.pop();
    }
}

/// Values that the rule matches, and that any `fold` or `prefix` would change.
fn examples(rule: &Rule) -> [String; 2] {
    match &rule.selector {
        Selector::Ranges(ranges) => [ranges.first(), ranges.last()]
            .map(|range| range.map(|it| it.broadcast().to_string()).unwrap_or_default()),
        Selector::Any if rule.reads_addresses() => {
            ["255.255.255.255", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"].map(Into::into)
        }
        _ => [(); 2].map(|()| rule.pattern().replace('*', "\u{1}A/")),
    }
}
