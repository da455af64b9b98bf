//! Which IPv6 clients are sent by their whole address, and which by their /64.

use std::net::Ipv6Addr;

use anyhow::{Result, bail};
use ipnet::{IpNet, Ipv6Net};

use super::descriptors::leads_to_a_limit;
use crate::policy::{Rule, Selector};

/// The ranges whose addresses stay whole, for the rules of one key.
///
/// A rule that counts values as bytes has to get the same text from all of a /64. Where there is
/// one, only the addresses that other rules could not tell by their /64 stay whole.
pub(super) fn whole(rules: &[&Rule]) -> Result<Vec<Ipv6Net>> {
    let counts_bytes = |rule: &&&Rule| {
        matches!(rule.selector, Selector::Any | Selector::Wildcard(_))
            && !rule.reads_addresses()
            && leads_to_a_limit(rule)
    };
    if !rules.iter().any(|rule| counts_bytes(&rule)) {
        return Ok(vec![Ipv6Net::default()]);
    }
    let parent = |rule: &Rule| rule.path.parent.as_ref().map(|parent| parent.id);
    let mut whole = Vec::new();
    for rule in rules {
        let ranges = finer_than_64(rule);
        // A sibling never sees these addresses, but a rule elsewhere would count each of them.
        let elsewhere = rules.iter().filter(counts_bytes).find(|it| parent(it) != parent(rule));
        if let Some(other) = elsewhere.filter(|_| ranges.iter().any(|it| it.prefix_len() < 128)) {
            bail!(
                "the rule `{}` needs whole IPv6 addresses, so give the rule `{}` `prefix: {{v4: 32, v6: 64}}`",
                rule.path,
                other.path
            );
        }
        whole.extend(ranges);
    }
    Ok(whole)
}

fn finer_than_64(rule: &Rule) -> Vec<Ipv6Net> {
    let counts_finer = rule.prefix.is_some_and(|prefix| prefix.v6 > 64);
    match &rule.selector {
        Selector::Exact(value) => value.parse::<Ipv6Addr>().map(Into::into).into_iter().collect(),
        Selector::Ranges(ranges) => (ranges.iter())
            .filter_map(|range| if let IpNet::V6(range) = range { Some(*range) } else { None })
            .filter(|range| counts_finer || range.prefix_len() > 64)
            .collect(),
        Selector::Any | Selector::Wildcard(_) => {
            counts_finer.then(Ipv6Net::default).into_iter().collect()
        }
    }
}
