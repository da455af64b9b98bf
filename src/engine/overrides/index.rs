//! The overrides that apply under one policy, by counter.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dashmap::DashMap;

use super::{
    Override,
    target::{OverrideTarget, Reach},
};
use crate::algorithm::MAX_LIMIT;
use crate::store::Key;
use crate::time::{Clock, ClockExt};

#[derive(Default)]
pub(in crate::engine) struct OverrideIndex {
    any: AtomicBool,
    /// Several targets can name one counter after an edit of the policy. The one in force comes first.
    sizes: DashMap<Key, Vec<(Reach, Override)>>,
}

impl OverrideIndex {
    #[inline]
    pub fn size(&self, counter: Key, clock: &dyn Clock) -> Option<u64> {
        let all = self.any.load(Relaxed).then(|| self.sizes.get(&counter))??;
        let live = |it: &&Override| it.expires_at.is_none() || it.is_live(clock.time());
        all.iter().map(|(_, it)| it).find(live).map(|it| it.limit.min(MAX_LIMIT))
    }

    pub(in crate::engine) fn targets(&self, counter: Key) -> Vec<OverrideTarget> {
        let all = self.sizes.get(&counter);
        let named = all.iter().flat_map(|all| all.iter()).filter(|it| it.0 == Reach::Named);
        named.map(|(_, it)| it.target.clone()).collect()
    }

    pub(in crate::engine) fn set(&self, counter: Key, reach: Reach, new: Override) {
        self.any.store(true, Relaxed);
        let mut all = self.sizes.entry(counter).or_insert_with(|| Vec::with_capacity(1));
        all.retain(|(other, it)| {
            *other != reach || reach != Reach::Named && it.target != new.target
        });
        all.push((reach, new));
        rank(&mut all);
    }

    pub(in crate::engine) fn replace<'a>(
        &self,
        all: impl Iterator<Item = (Key, Reach, &'a Override)>,
    ) {
        let mut by_counter = BTreeMap::<_, Vec<_>>::new();
        for (counter, reach, it) in all {
            by_counter.entry(counter).or_default().push((reach, it.clone()));
        }
        self.sizes.retain(|counter, _| by_counter.contains_key(counter));
        self.any.store(!by_counter.is_empty(), Relaxed);
        for (counter, mut all) in by_counter {
            rank(&mut all);
            self.sizes.insert(counter, all);
        }
    }
}

fn rank(overrides: &mut [(Reach, Override)]) {
    overrides.sort_by_key(|(reach, it)| (*reach, it.limit));
}
