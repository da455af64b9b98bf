//! Which counter an override is for.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::BadOverride;
use crate::call::Entry;
use crate::policy::{Counted, Domain, Limit, Policy, Rule, Selector, address};
use crate::store::{Key, Secret};

/// Which counter an override is for: a descriptor, and one of its limits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OverrideTarget {
    /// The policy's domain.
    pub domain: String,
    /// The descriptor.
    pub entries: Vec<TextEntry>,
    /// Which of the rule's `rate_limits`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// One step of a descriptor, as text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextEntry {
    /// What is named, such as `user`.
    pub key: String,
    /// Which one, such as `ann`.
    #[serde(default)]
    pub value: String,
}

/// How an override comes to apply to a counter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) enum Reach {
    Named,
    /// It names an address in the network that the counter is for.
    Network,
}

impl OverrideTarget {
    /// The counter of the descriptor with these keys and values.
    pub fn new(
        domain: impl Into<String>,
        entries: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let entry =
            |(key, value): (_, _)| TextEntry { key: Into::into(key), value: Into::into(value) };
        Self {
            domain: domain.into(),
            entries: entries.into_iter().map(entry).collect(),
            name: None,
        }
    }

    /// Picks one of the rule's `rate_limits` by its name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// An address that the rule counts with its network gets a counter of its own.
    pub(in crate::engine) fn counter(
        &self,
        policy: &Policy,
        secret: &Secret,
    ) -> Result<Key, BadOverride> {
        let matched = self.domain(policy)?.find(&self.entries(), secret);
        let limit = self.limit(matched.rule.map_or(&[], |rule| &rule.limits))?;
        Ok(matched.address_key.unwrap_or(matched.key).with(limit.tag))
    }

    /// Every counter that an override of it applies to.
    pub(in crate::engine) fn counters(
        &self,
        policy: &Policy,
        secret: &Secret,
    ) -> impl Iterator<Item = (Key, Reach)> + use<> {
        let named = self.counter(policy, secret).ok();
        let network = self.by_network(policy).and_then(|it| it.counter(policy, secret).ok());
        let network = network.filter(|_| network != named);
        named.map(|it| (it, Reach::Named)).into_iter().chain(network.map(|it| (it, Reach::Network)))
    }

    /// As the generated wiring spells it, if that differs. It sends an IPv6 client's /64 to a rule
    /// that counts values as bytes.
    fn by_network(&self, policy: &Policy) -> Option<Self> {
        let mut entries = Vec::new();
        self.domain(policy).ok()?.rules.walk(&self.entries(), |entry, rule, _| {
            let (key, value) = (text(entry.key), text(entry.value));
            let address = value.parse().map(|it: IpAddr| IpNet::from(it.to_canonical())).ok();
            let client = address
                .filter(|it| rule.counts_bytes() && address::Prefix::default().of(*it) == 64);
            let value = client.map_or(value, |it| address::network(it, 64).to_string());
            entries.push(TextEntry { key, value });
        })?;
        (entries != self.entries).then(|| Self { entries, ..self.clone() })
    }

    /// What an operator means by it: an address stands for the network that it is counted with,
    /// unless it is written with a full mask. A value that stands for many counters is refused.
    pub(in crate::engine) fn understood(&self, policy: &Policy) -> Result<Self, BadOverride> {
        let mut entries = Vec::new();
        let rule = self.domain(policy)?.rules.walk(&self.entries(), |entry, rule, counted| {
            let (key, value) = (text(entry.key), text(entry.value));
            let range = value.trim().parse::<IpNet>().ok().map(address::canonical);
            entries.push(check(&key, &value, range, rule, &counted).map(|()| {
                let network = counted.network().filter(|_| !range.is_some_and(address::is_single));
                TextEntry { key, value: network.map_or(value, |it| it.to_string()) }
            }));
        });
        let entries = entries.into_iter().collect::<Result<_, _>>()?;
        // With its name, it still finds its limit when the list has grown.
        let limit = self.limit(rule.map_or(&[], |rule| &rule.limits))?;
        let listed_name = limit.name.as_deref().filter(|_| limit.listed).map(Into::into);
        Ok(Self { domain: self.domain.clone(), entries, name: listed_name.or(self.name.clone()) })
    }

    fn domain<'a>(&self, policy: &'a Policy) -> Result<&'a Domain, BadOverride> {
        policy.domain(self.domain.as_bytes()).ok_or(BadOverride::NoLimit)
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        let entries = self.entries.iter();
        entries.map(|it| Entry { key: it.key.as_bytes(), value: it.value.as_bytes() }).collect()
    }

    /// With no name it is the `rate_limit`, so that an override outlasts the adding of another limit.
    fn limit<'a>(&self, limits: &'a [Limit]) -> Result<&'a Limit, BadOverride> {
        let is_meant = |limit: &&Limit| match self.name.as_deref() {
            None => !limit.listed || limits.len() == 1,
            name => limit.name.as_deref() == name,
        };
        let name = |limit: &'a Limit| limit.name.as_deref().unwrap_or("(it has no name)");
        limits.iter().find(is_meant).ok_or_else(|| match limits {
            [] => BadOverride::NoLimit,
            [only] if only.name.is_none() => BadOverride::Unnamed,
            _ => BadOverride::WhichLimit(limits.iter().map(name).collect::<Vec<_>>().join(", ")),
        })
    }
}

/// Refuses a range or a pattern that would be taken for one odd value, and so never apply.
fn check(
    key: &str,
    value: &str,
    range: Option<IpNet>,
    rule: &Rule,
    counted: &Counted,
) -> Result<(), BadOverride> {
    let is_many = |range: IpNet| match *counted {
        Counted::Address { given, length } => given.prefix_len() < length,
        // Envoy sends such values for a masked address, and the generated wiring for IPv6 clients.
        _ => key != "masked_remote_address" && range.prefix_len() != 64,
    };
    let is_other_range = rule.reads_addresses()
        && !matches!(counted, Counted::Address { .. })
        && value.contains(['.', ':'])
        && value.contains(['-', '/']);
    if rule.path.shared || matches!(rule.selector, Selector::Exact(_)) {
        Ok(())
    } else if range.is_some_and(is_many) || is_other_range {
        Err(BadOverride::Range(format!("{key}={value}")))
    } else if value.contains('*') {
        Err(BadOverride::Pattern(format!("{key}={value}")))
    } else {
        Ok(())
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}
