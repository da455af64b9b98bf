//! The overrides that apply under one policy, by counter.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dashmap::DashMap;

use super::{Override, OverrideTarget};
use crate::algorithm::MAX_LIMIT;
use crate::store::Key;
use crate::time::Clock;

#[derive(Default)]
pub(in crate::engine) struct OverrideIndex {
    any: AtomicBool,
    /// Several targets can name one counter after an edit of the policy. The smallest size comes first.
    sizes: DashMap<Key, Vec<Override>>,
}

impl OverrideIndex {
    #[inline]
    pub fn size(&self, counter: Key, clock: &dyn Clock) -> Option<u64> {
        let all = self.any.load(Relaxed).then(|| self.sizes.get(&counter))??;
        let live = |it: &&Override| it.expires_at.is_none() || it.is_live(clock.now());
        all.iter().find(live).map(|it| it.limit.min(MAX_LIMIT))
    }

    pub(super) fn targets(&self, counter: Key) -> Vec<OverrideTarget> {
        let all = self.sizes.get(&counter);
        all.iter().flat_map(|all| all.iter()).map(|it| it.target.clone()).collect()
    }

    pub(super) fn set(&self, counter: Key, only: Override) {
        self.any.store(true, Relaxed);
        self.sizes.insert(counter, vec![only]);
    }

    pub(super) fn replace<'a>(&self, all: impl Iterator<Item = (Key, &'a Override)>) {
        let mut by_counter = BTreeMap::<_, Vec<_>>::new();
        all.for_each(|(counter, it)| by_counter.entry(counter).or_default().push(it.clone()));
        self.sizes.retain(|counter, _| by_counter.contains_key(counter));
        self.any.store(!by_counter.is_empty(), Relaxed);
        for (counter, mut all) in by_counter {
            all.sort_by_key(|it| it.limit);
            self.sizes.insert(counter, all);
        }
    }
}
