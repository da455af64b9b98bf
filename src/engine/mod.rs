//! The engine: a call is matched, charged and decided.

mod call;
mod charging;
mod decision;
mod plan;

pub use call::{
    Call, Descriptor, Entry, InvalidCall, MAX_DESCRIPTORS, MAX_ENTRIES, RequestedLimit,
};
pub use charging::{RefusedCalls, Settings};
pub use decision::{Decision, Metadata, Standing, Status};

use std::sync::Arc;

use arc_swap::ArcSwap;

use self::plan::Plan;
use crate::policy::Policy;
use crate::store::MemoryStore;
use crate::time::{Clock, SystemClock};

/// Decides calls by a policy, with counters in memory. Share one between threads.
pub struct Engine {
    policy: ArcSwap<Policy>,
    store: MemoryStore,
    settings: Settings,
}

impl Engine {
    /// How many parts [`sweep`](Self::sweep) divides the counters into.
    pub const SWEEP_PARTS: usize = MemoryStore::SHARDS;

    /// An engine with the default settings, on real time.
    pub fn new(policy: Policy) -> Self {
        Self::with(policy, Settings::default(), SystemClock::default())
    }

    /// An engine with your settings and clock.
    pub fn with(policy: Policy, settings: Settings, clock: impl Clock) -> Self {
        let store = MemoryStore::new(Arc::new(clock));
        Self { policy: ArcSwap::from_pointee(policy), store, settings }
    }

    /// Judges and charges all the limits of a call as one step. It never waits: a hit that must
    /// wait its turn says so in [`Decision::hold`].
    pub fn decide(&self, call: &Call) -> Result<Decision, InvalidCall> {
        call.check()?;
        let policy = self.policy.load();
        let requested = plan::requested_limits(call, &policy);
        let mut plan = Plan::default();
        plan.match_rules(call, &policy, &requested, self.store.secret());
        plan.list_ops(call, &self.settings);
        self.store.apply(&mut plan.ops);
        Ok(Decision::of(&plan, &self.settings))
    }

    /// Puts another policy in force. Counters keep what was used.
    pub fn set_policy(&self, policy: Policy) {
        self.policy.store(Arc::new(policy));
    }

    /// Drops the idle counters in one of [`SWEEP_PARTS`](Self::SWEEP_PARTS) parts. New keys push
    /// out idle ones anyway; sweeping returns memory after traffic has fallen.
    pub fn sweep(&self, part: usize) {
        self.store.sweep(part);
    }

    /// How many counters are held.
    pub fn counter_count(&self) -> usize {
        self.store.len()
    }
}
