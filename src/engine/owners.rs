//! Numbers the limits, so that the memory store can tell whose counters are growing.

use hashbrown::{HashMap, HashSet};

use crate::policy::Policy;
use crate::store::{Key, Owner};

pub(super) struct Owners {
    by_limit: HashMap<Key, Owner>,
    /// Numbers are given out in turn, so that one comes back only long after its limit has gone.
    next: Owner,
}

impl Default for Owners {
    fn default() -> Self {
        Self { by_limit: HashMap::new(), next: Owner::FIRST }
    }
}

impl Owners {
    /// Gives each limit of `policy` its owner, which is the same as before if it had one. Past 65,000
    /// limits that callers can add keys to, some share one.
    pub fn assign(&self, policy: &mut Policy) -> Self {
        let taken: HashSet<_> = self.by_limit.values().map(|owner| owner.0).collect();
        let numbers = || (self.next.0..=u16::MAX).chain(Owner::FIRST.0..self.next.0);
        let mut free =
            numbers().filter(|it| !taken.contains(it)).chain(numbers().cycle()).map(Owner);
        let mut by_limit = HashMap::new();
        policy.visit_limits(&mut |limit, bounded| {
            limit.owner = if bounded {
                Owner::BOUNDED
            } else {
                let owner = self.by_limit.get(&limit.id).copied().or_else(|| free.next());
                *by_limit.entry(limit.id).or_insert(owner.unwrap_or(Owner::FIRST))
            };
        });
        Self { by_limit, next: free.next().unwrap_or(Owner::FIRST) }
    }
}
