//! Most of a decision's time is the wait for its counter to come from main memory. Calls that arrive
//! together are therefore matched first, so that their waits overlap.

use std::sync::Arc;

use arc_swap::Guard;

use super::{Engine, plan::Matches, regime::Regime};
use crate::call::Call;

/// Counters that take less than this stay in the processor's cache anyway.
const CACHED_BYTES: usize = 512 << 10;

pub(crate) struct Lookahead<'a> {
    engine: &'a Engine,
    regime: Guard<Arc<Regime>>,
}

impl Engine {
    /// A lookahead for so many calls, if it would help them.
    pub(crate) fn lookahead(&self, calls: usize) -> Option<Lookahead<'_>> {
        let helps = calls > 1 && self.sharing.is_none() && self.memory.bytes() > CACHED_BYTES;
        helps.then(|| Lookahead { engine: self, regime: self.regime.load() })
    }
}

impl Lookahead<'_> {
    /// What [`Engine::begin`] then need not find out.
    #[inline]
    pub fn preview(&self, call: &Call) -> Matches<'_> {
        Matches::of(call, &self.regime, &self.engine.secret)
    }

    pub fn fetch(&self, previews: &[Option<Matches>]) {
        self.engine.memory.fetch(previews.iter().flatten().flat_map(Matches::keys));
    }
}
