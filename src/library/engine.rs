use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use crate::call::{Call, InvalidCall};
use crate::control::{ControllerStatus, InvalidReport, Load, Outcome};
use crate::engine::{Decision, Settings};
use crate::limiter::{self, BadState, Limiter};
use crate::policy::Policy;
use crate::store::{self, MemoryStore, MemoryUse};
use crate::time::{Clock, SystemClock};

/// Decides calls by a policy, with counters in memory. Share one between threads.
pub struct Engine(pub(crate) Limiter<MemoryStore>);

impl Engine {
    /// How many parts [`sweep`](Self::sweep) divides the counters into.
    pub const SWEEP_PARTS: usize = store::SHARDS;

    /// An engine with the default settings, on real time.
    pub fn new(policy: Policy) -> Self {
        Self::with(policy, Settings::default(), SystemClock::default())
    }

    /// An engine with your settings and clock.
    pub fn with(policy: Policy, settings: Settings, clock: impl Clock) -> Self {
        let clock: Arc<dyn Clock> = Arc::new(clock);
        let store = MemoryStore::new(settings.max_memory, clock.clone());
        Self(Limiter::new(policy, settings, clock, store))
    }

    /// Judges and charges all the limits of a call as one step. It never waits: a hit that must
    /// wait its turn says so in [`Decision::hold`], and a full concurrency limit refuses.
    pub fn decide(&self, call: &Call) -> Result<Decision, InvalidCall> {
        let (core, mut decision) = (&self.0.core, Decision::default());
        self.0.decide_now(call, &core.matches(call, &core.active()), &mut decision)?;
        Ok(decision)
    }

    /// Like [`decide`](Self::decide), but waits in line for a lease where `max_wait` allows, and then
    /// for the hit's turn in a leaky bucket. Dropping the future gives up its place. It needs a Tokio
    /// runtime, and the feature `tokio`.
    #[cfg(feature = "tokio")]
    pub async fn admit(&self, call: &Call<'_>) -> Result<Decision, InvalidCall> {
        self.0.admit(call, None).await
    }

    /// Frees a [`Decision::lease`], and says whether it was open. Any other text frees nothing.
    pub fn release(&self, lease: impl AsRef<[u8]>) -> bool {
        self.release_as(lease, Outcome::Ok)
    }

    /// The same for a request that ended in this way, which its controllers learn from.
    pub fn release_as(&self, lease: impl AsRef<[u8]>, outcome: Outcome) -> bool {
        limiter::now(self.0.release(lease.as_ref(), outcome, None)).is_some_and(|it| it.was_open)
    }

    /// Tells a controller of its backend's load, and returns its rate. Each `reporter`'s latest report
    /// counts for 5 seconds.
    pub fn report(
        &self,
        domain: &str,
        controller: &str,
        reporter: &str,
        load: &Load,
    ) -> Result<f64, InvalidReport> {
        self.0.core.report(domain, controller, reporter, load)
    }

    /// Lets the controllers act on their reports, and returns how soon to call it again.
    pub fn tick(&self) -> Duration {
        self.0.core.tick()
    }

    /// Where each controller stands.
    pub fn controllers(&self) -> Vec<ControllerStatus> {
        self.0.core.controllers()
    }

    /// How many `weir.report` descriptors have named an unknown controller.
    pub fn stray_reports(&self) -> u64 {
        self.0.core.stray_reports()
    }

    /// Puts another policy in force. Counters keep what was used, and controllers their rates. A limit
    /// with another algorithm or window starts afresh, which is logged through `tracing`.
    pub fn set_policy(&self, policy: Policy) {
        self.0.core.set_policy(policy);
    }

    /// Drops the idle counters in one of [`SWEEP_PARTS`](Self::SWEEP_PARTS) parts. New keys push
    /// out idle ones anyway; sweeping returns memory after traffic has fallen.
    pub fn sweep(&self, part: usize) {
        self.0.sweep(part);
    }

    /// What the counters amount to.
    pub fn memory_use(&self) -> MemoryUse {
        self.0.memory_use()
    }

    /// Writes the counters, leases and overrides. Calls go on meanwhile.
    pub fn save(&self, to: impl Write) -> io::Result<()> {
        self.0.save(to)
    }

    /// Loads what [`save`](Self::save) wrote into an engine that has decided nothing yet.
    pub fn restore(self, saved: &[u8]) -> Result<Self, BadState> {
        self.0.restore(saved).map(Self)
    }
}
