//! Which IPv6 clients are sent by their whole address, and which by their /64.

use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Result, bail};
use ipnet::{IpNet, Ipv6Net};

use super::descriptors::leads_to_a_limit;
use crate::policy::{Rule, Selector};

/// The script always sends these whole, since each is an IPv4 client.
const NAT64: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

/// The ranges whose addresses stay whole, for the rules of one key.
///
/// A rule that counts values as bytes has to get the same text from all of a /64. Where there is
/// one, only the addresses that other rules may need to tell apart within a /64 stay whole.
pub(super) fn whole(rules: &[&Rule]) -> Result<Vec<Ipv6Net>> {
    let counts_bytes = |rule: &&&Rule| rule.counts_bytes() && leads_to_a_limit(rule);
    if !rules.iter().any(|rule| counts_bytes(&rule)) {
        return Ok(vec![Ipv6Net::default()]);
    }
    let mut whole = Vec::new();
    for rule in rules {
        let ranges = finer_than_64(rule);
        // A sibling never sees these addresses, but a rule elsewhere would count each of them.
        let elsewhere = rules.iter().filter(counts_bytes).find(|it| !are_siblings(it, rule));
        if let Some(other) = elsewhere.filter(|_| ranges.iter().any(|it| it.prefix_len() < 128)) {
            bail!(
                "the rule `{}` needs whole IPv6 addresses, so give the rule `{}` `prefix: {{v4: 32, v6: 64}}`",
                rule.path,
                other.path
            );
        }
        match &rule.selector {
            // An override can give any address in a range a counter of its own.
            Selector::Ranges(all) if elsewhere.is_none() => whole.extend(ipv6(all)),
            _ => whole.extend(ranges),
        }
    }
    Ok(whole)
}

/// Refuses a rule of this key whose value is not spelt as the script sends it.
pub(super) fn check(rules: &[&Rule], whole: &[Ipv6Net]) -> Result<()> {
    for rule in rules {
        let advice = match &rule.selector {
            Selector::Exact(value) => exact_advice(value, rule, rules, whole),
            Selector::Wildcard(_) => wildcard_advice(&rule.fold.pattern(rule.pattern()), whole),
            Selector::Ranges(_) | Selector::Any => None,
        };
        if let Some(advice) = advice {
            bail!("Envoy does not spell an address as the rule `{}` does: {advice}", rule.path);
        }
    }
    Ok(())
}

fn exact_advice(value: &str, rule: &Rule, rules: &[&Rule], whole: &[Ipv6Net]) -> Option<String> {
    let matches = |sent: &str| *rule.fold.apply(value.as_bytes()) == *sent.as_bytes();
    if let Ok(address) = value.parse::<IpAddr>() {
        let sent = address.to_canonical().to_string();
        // Beside a rule that reads addresses, Weir matches any spelling.
        let parsed = !rule.fold.case
            && !rule.fold.trailing_slash
            && rules.iter().any(|it| it.reads_addresses() && are_siblings(it, rule));
        return (!parsed && !matches(&sent)).then(|| format!("write `value: \"{sent}\"`"));
    }
    let network = value.parse::<Ipv6Net>().ok()?.trunc();
    let overlaps = |range: &Ipv6Net| range.contains(&network) || network.contains(range);
    let is_sent = network.prefix_len() == 64
        && matches(&network.to_string())
        && !whole.iter().chain(&[NAT64]).any(overlaps);
    (!is_sent).then(|| format!("write `cidr: \"{network}\"` in place of its value"))
}

fn wildcard_advice(pattern: &str, whole: &[Ipv6Net]) -> Option<String> {
    let is_shortest = pattern.chars().all(|it| "0123456789abcdef:./*".contains(it))
        && !pattern.contains(":0:0:0:0")
        && (pattern.split([':', '.']))
            .all(|group| !matches!(group.as_bytes(), [b'0', next, ..] if *next != b'*'));
    if !is_shortest {
        return Some("write it in lower case and in its shortest form, or use `cidr`".into());
    }
    let start = pattern.split('*').next()?;
    let names_a_host = match start.split_once("::") {
        Some((_, host)) => !host.is_empty() && !host.starts_with('/'),
        None => start.split(':').nth(4).is_some_and(|group| !group.is_empty()),
    };
    let all_are_whole = whole.contains(&Ipv6Net::default()) || start.starts_with("64:ff9b::");
    (names_a_host && !all_are_whole)
        .then(|| "an IPv6 client is sent as its /64, so use `cidr` for a smaller range".into())
}

fn are_siblings(one: &Rule, other: &Rule) -> bool {
    let parent = |rule: &Rule| rule.path.parent.as_ref().map(|parent| parent.id);
    parent(one) == parent(other)
}

fn ipv6(ranges: &[IpNet]) -> impl Iterator<Item = Ipv6Net> {
    ranges.iter().filter_map(|range| if let IpNet::V6(range) = range { Some(*range) } else { None })
}

fn finer_than_64(rule: &Rule) -> Vec<Ipv6Net> {
    let counts_finer = rule.prefix.is_some_and(|prefix| prefix.v6 > 64);
    match &rule.selector {
        Selector::Exact(value) => value.parse::<Ipv6Addr>().map(Into::into).into_iter().collect(),
        Selector::Ranges(ranges) => {
            ipv6(ranges).filter(|range| counts_finer || range.prefix_len() > 64).collect()
        }
        Selector::Any | Selector::Wildcard(_) => {
            counts_finer.then(Ipv6Net::default).into_iter().collect()
        }
    }
}
