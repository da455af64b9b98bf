//! Most of a decision's time is the wait for its counter to come from main memory. Calls that arrive
//! together are therefore matched first, so that their waits overlap.

use super::Limiter;
use crate::engine::Matches;
use crate::store::Store;

/// Counters that take less than this stay in the processor's cache anyway.
const CACHED_BYTES: usize = 512 << 10;

impl<S: Store> Limiter<S> {
    /// Whether [`prefetch`](Self::prefetch) would help so many calls.
    pub fn gains_by_prefetch(&self, calls: usize) -> bool {
        calls > 1
            && self.store.is_local()
            && self.store.memory().is_some_and(|memory| memory.bytes() > CACHED_BYTES)
    }

    pub fn prefetch<'a>(&self, calls: impl Iterator<Item = &'a Matches<'a>>) {
        if let Some(memory) = self.store.memory() {
            memory.fetch(calls.flat_map(Matches::keys));
        }
    }
}
