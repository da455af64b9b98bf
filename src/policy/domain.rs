use hashbrown::HashMap;

use super::{Rule, Rules};
use crate::call::Entry;
use crate::store::{Identity, Key, Secret};

#[derive(Debug, Default)]
pub(crate) struct Domain {
    pub name: Box<str>,
    /// The same for the same name in any policy.
    pub id: Key,
    /// Its place among the policy's domains.
    pub number: usize,
    pub rules: Rules,
    /// Places among the policy's controllers, by name.
    pub controllers: HashMap<Box<[u8]>, usize>,
}

/// The rule that a descriptor reaches. With a limit's tag, each of the keys names a counter.
#[derive(Clone, Copy, Default)]
pub(crate) struct Match<'a> {
    pub rule: Option<&'a Rule>,
    pub key: Key,
    /// Where `key` counts an address with its network, the key that it would have by itself.
    pub address_key: Option<Key>,
}

impl Domain {
    #[inline]
    pub fn find(&self, entries: &[Entry], secret: &Secret) -> Match<'_> {
        let (mut identity, mut in_network) = (Identity::default(), false);
        identity.push(self.name.as_bytes());
        let rule = self.rules.walk(entries, |entry, _, counted| {
            in_network |= counted.is_one_of_a_network();
            identity.push(entry.key);
            counted.identify(&mut identity);
        });
        if rule.is_none_or(|rule| rule.limits.is_empty()) {
            return Match { rule, ..Match::default() };
        }
        let address_key = in_network.then(|| self.address_key(entries, secret));
        Match { rule, key: identity.hash(secret), address_key }
    }

    /// For a descriptor that brings its own limit, and so meets no rule.
    pub fn bypass(&self, entries: &[Entry], secret: &Secret) -> Match<'_> {
        let mut identity = Identity::default();
        identity.push(self.name.as_bytes());
        entries.iter().flat_map(|it| [it.key, it.value]).for_each(|part| identity.push(part));
        Match { key: identity.hash(secret), ..Match::default() }
    }

    #[inline(never)]
    fn address_key(&self, entries: &[Entry], secret: &Secret) -> Key {
        let mut identity = Identity::default();
        identity.push(self.name.as_bytes());
        self.rules.walk(entries, |entry, _, counted| {
            identity.push(entry.key);
            counted.alone().identify(&mut identity);
        });
        identity.hash(secret)
    }
}

impl Match<'_> {
    pub fn shadowed(&self) -> bool {
        self.rule.is_some_and(|rule| rule.shadow)
    }
}
