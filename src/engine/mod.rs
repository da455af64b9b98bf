//! The engine: a call is matched, charged and decided.
//!
//! Steps that hand on large values are `inline(always)`: copying those took 6% of a decision.

pub(crate) mod admin;
mod charging;
mod decision;
mod hold_times;
mod lease;
mod lines;
mod lookahead;
mod owners;
mod plan;
mod regime;
mod shared;
mod state;
mod waiting;

pub use charging::{RefusedCalls, Settings};
pub(crate) use decision::Window;
pub use decision::{Decision, Standing, Status};
pub(crate) use plan::{Matches, Stage};
pub(crate) use shared::Unavailable;
pub use state::BadState;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use self::hold_times::HoldTimes;
use self::{admin::Overrides, lines::Lines, plan::Plan, regime::Regime, waiting::Blocked};
use crate::call::{Call, Descriptor, Errand, InvalidCall};
use crate::control::{ControllerStatus, InvalidReport, Load};
use crate::policy::{Policy, Restart};
use crate::stats::Stats;
use crate::store::{self, MemoryStore, MemoryUse, Op, Secret, Shape};
use crate::text;
use crate::time::{Clock, ClockExt, Period, SystemClock, UnixTime};

/// Decides calls by a policy, with counters in memory. Share one between threads.
pub struct Engine {
    regime: ArcSwap<Regime>,
    /// The regime before, kept until a sweep so that no call has to free it.
    retired: Mutex<Option<Arc<Regime>>>,
    memory: MemoryStore,
    /// With it, `memory` is only a copy to fall back on.
    sharing: Option<shared::Sharing>,
    secret: Secret,
    overrides: Overrides,
    stats: Option<Stats>,
    settings: Settings,
    clock: Arc<dyn Clock>,
    lines: Lines,
    lease_ids: lease::Ids,
    hold_times: HoldTimes,
    /// Envoy's reports that named no controller.
    stray_reports: AtomicU64,
}

/// How far a call has come without waiting.
pub(crate) enum Attempt {
    Decided(Decision),
    Blocked(Blocked),
    /// It is for Redis to judge.
    Unsent,
}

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
        Self {
            regime: ArcSwap::from_pointee(Regime::default().succeed(policy, clock.time())),
            retired: Mutex::default(),
            memory: MemoryStore::new(settings.max_memory.max(1 << 20), clock.clone()),
            secret: Secret::random(),
            overrides: Overrides::default(),
            stats: None,
            sharing: None,
            settings,
            clock,
            lines: Lines::default(),
            lease_ids: lease::Ids::new(),
            hold_times: HoldTimes::default(),
            stray_reports: AtomicU64::new(0),
        }
    }

    /// Judges and charges all the limits of a call as one step. It never waits: a hit that must
    /// wait its turn says so in [`Decision::hold`], and a full concurrency limit refuses.
    pub fn decide(&self, call: &Call) -> Result<Decision, InvalidCall> {
        Ok(self.begin(call, None, Stage::Final)?.decided())
    }

    /// Frees a [`Decision::lease`], and says whether it was open. Any other text frees nothing.
    pub fn release(&self, lease: impl AsRef<[u8]>) -> bool {
        let Some(mut ops) = lease::release_ops(lease.as_ref(), &self.secret) else {
            return false;
        };
        self.memory.apply(&mut ops);
        self.announce_release(&ops)
    }

    /// Wakes those who wait for these released leases, and says whether any was open.
    fn announce_release(&self, ops: &[Op]) -> bool {
        for op in ops.iter().filter(|op| !op.outcome.over) {
            if let Shape::Leases(shape) = op.shape {
                self.hold_times.record(shape.id, op.outcome.turn_in);
            }
            self.lines.wake(op.key);
        }
        ops.iter().any(|op| !op.outcome.over)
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
        match self.regime.load().controller(domain.as_bytes(), controller.as_bytes()) {
            Some(controller) => {
                controller.report(reporter, load, self.clock.time()).map(|()| controller.rate())
            }
            None => {
                let clip = |name: &str| String::from_utf8_lossy(text::clip(name.as_bytes())).into();
                Err(InvalidReport::UnknownController {
                    domain: clip(domain),
                    controller: clip(controller),
                })
            }
        }
    }

    /// Lets the controllers act on their reports, and returns how soon to call it again.
    pub fn tick(&self) -> Duration {
        let now = self.clock.time();
        let due =
            self.regime.load().controllers.iter().map(|controller| controller.tick(now)).min();
        due.map_or(Period::SECOND, |due| due.since(self.clock.time())).into()
    }

    /// Where each controller stands.
    pub fn controllers(&self) -> Vec<ControllerStatus> {
        self.regime.load().controllers.iter().map(|controller| controller.status()).collect()
    }

    /// How many `weir.report` descriptors have named an unknown controller.
    pub fn stray_reports(&self) -> u64 {
        self.stray_reports.load(Relaxed)
    }

    /// Puts another policy in force. Counters keep what was used, and controllers their rates. A limit
    /// with another algorithm or window starts afresh, which is logged through `tracing`.
    pub fn set_policy(&self, policy: Policy) {
        self.stats.iter().for_each(|stats| stats.follow(&policy));
        let retired = self.install(|regime| regime.succeed(policy, self.clock.time()));
        log_restarts(&retired.policy, &self.regime.load_full().policy);
        *self.retired.lock() = Some(retired);
    }

    /// Drops the idle counters in one of [`SWEEP_PARTS`](Self::SWEEP_PARTS) parts. New keys push
    /// out idle ones anyway; sweeping returns memory after traffic has fallen.
    pub fn sweep(&self, part: usize) {
        self.memory.sweep(part);
        if part == 0 {
            self.retired.lock().take();
            self.drop_expired_overrides();
            self.stats.iter().for_each(|stats| stats.sweep(self.clock.time()));
        }
    }

    /// What the counters amount to.
    pub fn memory_use(&self) -> MemoryUse {
        self.memory.usage()
    }

    /// Makes the engine count its decisions.
    pub(crate) fn with_stats(self, stats: Stats) -> Self {
        Self { stats: Some(stats), ..self }
    }

    pub(crate) fn stats(&self) -> Option<&Stats> {
        self.stats.as_ref()
    }

    pub(crate) fn now(&self) -> UnixTime {
        self.clock.time()
    }

    pub(crate) fn with_policy<T>(&self, read: impl FnOnce(&Policy) -> T) -> T {
        read(&self.regime.load().policy)
    }

    /// Checks a new call, runs its errands, and makes the first attempt.
    #[inline(always)]
    pub(crate) fn begin(
        &self,
        call: &Call,
        preview: Option<&Matches>,
        stage: Stage,
    ) -> Result<Attempt, InvalidCall> {
        call.check()?;
        for errand in call.descriptors.iter().filter_map(Descriptor::errand) {
            match errand {
                Errand::Release(_) if self.sharing.is_some() => {}
                Errand::Release(lease) => _ = self.release(lease),
                Errand::Report { controller, sample } => {
                    match self.regime.load().controller(call.domain, controller) {
                        Some(controller) => controller.sample(sample),
                        None => _ = self.stray_reports.fetch_add(1, Relaxed),
                    }
                }
            }
        }
        Ok(match preview {
            _ if self.sharing.is_some() => Attempt::Unsent,
            Some(matches) => self.attempt_matched(call, matches, stage),
            None => self.attempt(call, stage),
        })
    }

    fn attempt(&self, call: &Call, stage: Stage) -> Attempt {
        self.attempt_matched(call, &Matches::of(call, &self.regime.load(), &self.secret), stage)
    }

    fn attempt_matched(&self, call: &Call, matches: &Matches, stage: Stage) -> Attempt {
        let requested = plan::requested_limits(call, matches);
        let mut plan = Plan::new(matches);
        plan.list_ops(call, &requested, &self.settings, &*self.clock);
        let tentative = plan.prepare_leases(call, stage, &self.lines, &self.lease_ids);
        self.memory.apply(&mut plan.ops);
        self.conclude(&mut plan, call, tentative)
            .unwrap_or_else(|| self.attempt_matched(call, matches, Stage::Final))
    }

    /// Reads an applied plan. A tentative one that is refused has charged nothing, so if it is not to
    /// wait after all, there is no result yet: the call is owed a final attempt.
    #[inline]
    fn conclude(&self, plan: &mut Plan, call: &Call, tentative: bool) -> Option<Attempt> {
        if tentative && store::refused(&plan.ops) {
            return plan.blocked().map(Attempt::Blocked);
        }
        plan.expect_releases(&self.hold_times);
        plan.count_demand(call);
        let decision = Decision::of(plan, &self.settings, &self.secret);
        if let Some(stats) = &self.stats {
            plan.record(call, &decision, &self.settings, stats);
        }
        Some(Attempt::Decided(decision))
    }
}

fn log_restarts(old: &Policy, new: &Policy) {
    // More lines at once would overflow the log's buffer.
    const MOST: usize = 1_000;
    let restarts = new.restarts(old);
    for Restart { domain, rule, limit, former } in restarts.iter().take(MOST) {
        tracing::warn!(
            domain = %text::Escaped(domain.as_bytes()),
            rule = %text::Escaped(rule.path.redacted().as_bytes()),
            limit = %text::Escaped(limit.to_string().as_bytes()),
            former = %text::Escaped(former.to_string().as_bytes()),
            "the new policy restarts this limit's counters"
        );
    }
    if restarts.len() > MOST {
        tracing::warn!(count = restarts.len() - MOST, "it restarts the counters of further limits");
    }
}

impl Attempt {
    /// The decision of a final attempt, which is never blocked.
    fn decided(self) -> Decision {
        match self {
            Self::Decided(decision) => decision,
            Self::Blocked(_) | Self::Unsent => Decision::default(),
        }
    }
}
