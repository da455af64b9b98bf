//! The core, which does no I/O. It plans the operations that a call asks of a store, and concludes a
//! decision from their outcomes.
//!
//! Plans and decisions are filled in where they lie, and steps that hand on other large values are
//! `inline(always)`: copying those took 6% of a decision.

mod active;
pub(crate) mod admin;
mod charging;
mod decision;
mod ends;
mod hold_times;
mod lease;
mod matches;
mod overrides;
mod owners;
mod plan;
mod queues;
mod record;

pub(crate) use active::ActivePolicy;
pub use charging::{RefusedCalls, Settings};
pub(crate) use decision::Window;
pub use decision::{Decision, Standing, Status};
pub(crate) use ends::Ending;
pub(crate) use lease::{Releases, Signer};
pub(crate) use matches::Matches;
pub use overrides::{BadOverride, Override, OverrideTarget, TextEntry};
pub(crate) use plan::{Blocked, Plan, Stage};
pub(crate) use queues::Ticket;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use self::{admin::Overrides, ends::UnsentEnds, hold_times::HoldTimes, queues::WaitQueues};
use crate::call::{Call, ControlDescriptor, Descriptor};
use crate::control::{ControllerStatus, InvalidReport, Load, Outcome, Sample};
use crate::policy::{Policy, Restart};
use crate::stats::Stats;
use crate::store::{self, Action, Key, Op, Secret, Shape};
use crate::text;
use crate::time::{Clock, ClockExt, Period, UnixTime};

/// All that decides a call, but its counters.
pub(crate) struct Core {
    active: ArcSwap<ActivePolicy>,
    /// The policy before, kept until a sweep so that no call has to free it.
    retired: Mutex<Option<Arc<ActivePolicy>>>,
    /// Counters' keys mean nothing without it.
    pub secret: Secret,
    pub signer: Signer,
    /// Tells this process from other replicas, and from its own past.
    pub replica: u64,
    /// There are none without other replicas.
    unsent_ends: Option<UnsentEnds>,
    pub overrides: Overrides,
    /// With it, decisions are counted.
    pub stats: Option<Stats>,
    settings: Settings,
    clock: Arc<dyn Clock>,
    queues: WaitQueues,
    lease_ids: lease::Ids,
    hold_times: HoldTimes,
    /// Envoy's reports that named no controller.
    stray_reports: AtomicU64,
}

/// What an applied plan comes to.
pub(crate) enum Conclusion {
    /// The decision has been filled in.
    Decided,
    /// It was charged nothing, and may wait for a lease.
    Blocked(Blocked),
    /// It was charged nothing in case it would wait, but waiting cannot help. It needs a final plan.
    Unfinished,
}

impl Core {
    pub fn new(policy: Policy, settings: Settings, clock: Arc<dyn Clock>, has_peers: bool) -> Self {
        // All replicas must name a counter alike, even one that starts while their store is down.
        let secret = if has_peers { Secret::NONE } else { Secret::random() };
        Self {
            active: ArcSwap::from_pointee(ActivePolicy::default().reload(policy, clock.time())),
            retired: Mutex::default(),
            secret,
            signer: Signer::new(secret, has_peers),
            replica: u64::from_le_bytes(store::random_bytes()),
            unsent_ends: has_peers.then(UnsentEnds::default),
            overrides: Overrides::default(),
            stats: None,
            settings,
            clock,
            queues: WaitQueues::default(),
            lease_ids: lease::Ids::new(),
            hold_times: HoldTimes::default(),
            stray_reports: AtomicU64::new(0),
        }
    }

    pub fn now(&self) -> UnixTime {
        self.clock.time()
    }

    /// The policy in force. To keep it across a wait, use [`Guard::into_inner`].
    #[inline]
    pub fn active(&self) -> Guard<Arc<ActivePolicy>> {
        self.active.load()
    }

    pub fn with_policy<T>(&self, read: impl FnOnce(&Policy) -> T) -> T {
        read(&self.active().policy)
    }

    /// Takes in a call's load reports, and returns what frees the leases that it gives back.
    pub fn read_controls(&self, call: &Call) -> Releases {
        let (controls, mut releases) =
            (|| call.descriptors.iter().filter_map(Descriptor::control), Releases::new());
        // Reports come first, since they know how a request ended.
        for control in controls() {
            let ControlDescriptor::Report { controller, sample: entries } = control else {
                continue;
            };
            let sample = Sample::parse(entries);
            match self.active().controller(call.domain, controller) {
                Some(controller) => controller.sample(sample.as_ref()),
                None => _ = self.stray_reports.fetch_add(1, Relaxed),
            }
            if let Some(lease) = entries.iter().find(|entry| entry.key == b"lease") {
                let ending = sample.map_or(Some(Outcome::Ok), |it| it.outcome());
                releases.extend(self.end_lease(lease.value, ending).0);
            }
        }
        for control in controls() {
            if let ControlDescriptor::Release(lease) = control {
                releases.extend(self.end_lease(lease, Some(Outcome::Ok)).0);
            }
        }
        releases
    }

    #[inline]
    pub fn matches<'a>(&self, call: &Call, active: &'a ActivePolicy) -> Matches<'a> {
        Matches::of(call, active, &self.secret)
    }

    /// Lists the operations of a call that has already waited for so long.
    #[inline(always)]
    pub fn plan(&self, plan: &mut Plan, call: &Call, stage: Stage, waited: Duration) {
        let max_hold = call.max_hold.map(|it| it.saturating_sub(waited));
        plan.list_ops(call, max_hold, &self.settings, &*self.clock);
        match stage {
            Stage::Inspect(action) => plan.only(action),
            _ => plan.prepare_leases(stage, max_hold, &self.queues, &self.lease_ids),
        }
    }

    /// Asks the controllers that bound the requests in flight, once a store has applied the plan.
    /// Returns what takes its charges back, if they refuse the call.
    pub fn ask_controllers<'a>(&self, plan: &mut Plan<'a>, call: &Call) -> Vec<Op<'a>> {
        plan.ask_controllers(call, self.replica, self.now())
    }

    /// Reads a plan that a store has applied.
    #[inline]
    pub fn conclude(&self, plan: &mut Plan, call: &Call, decision: &mut Decision) -> Conclusion {
        // Another attempt would charge the call twice, if the store has admitted this one too late.
        let in_doubt = || plan.ops.iter().any(|op| op.outcome.in_doubt);
        if plan.tentative && store::refused(&plan.ops) && !in_doubt() {
            return plan.blocked().map_or(Conclusion::Unfinished, Conclusion::Blocked);
        }
        plan.expect_releases(&self.hold_times);
        plan.count_demand(call);
        decision.read(plan, &self.settings, &self.signer);
        if let Some(stats) = &self.stats {
            record::record(plan, call, decision, &self.settings, stats);
        }
        Conclusion::Decided
    }

    /// Joins those who wait for this counter's leases.
    pub fn join_queue(&self, counter: Key) -> Ticket<'_> {
        self.queues.join(counter)
    }

    /// Ends a lease's requests. Returns the operations that free the rest of it, and whether any
    /// request was under way. Any other text has neither.
    pub fn end_lease(&self, text: &[u8], ending: Ending) -> (Releases, bool) {
        let lease = self.signer.read(text).unwrap_or_default();
        let ended = lease.requests.iter().filter(|it| self.end_request(**it, ending)).count();
        (lease.releases, ended > 0)
    }

    /// Wakes those who wait for these leases, and says whether any was open.
    pub fn conclude_releases(&self, releases: &[Op]) -> bool {
        let open = releases.iter().filter(|op| !op.outcome.over);
        open.map(|op| self.note_release(op, op.outcome.turn_in)).count() > 0
    }

    /// The same for releases whose outcomes nobody waits for.
    pub fn assume_released(&self, releases: &[Op]) {
        for op in releases {
            if let Action::Release { expires } = op.action {
                self.note_release(op, expires.since(self.now()));
            }
        }
    }

    fn note_release(&self, release: &Op, early: Period) {
        if let Shape::Leases(shape) = release.shape {
            self.hold_times.record(shape.id, early);
        }
        self.queues.wake(release.key);
    }

    pub fn report(
        &self,
        domain: &str,
        controller: &str,
        reporter: &str,
        load: &Load,
    ) -> Result<f64, InvalidReport> {
        match self.active().controller(domain.as_bytes(), controller.as_bytes()) {
            Some(controller) => {
                controller.report(reporter, load, self.now()).map(|()| controller.rate())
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
        let now = self.now();
        let due = self.active().controllers.iter().map(|controller| controller.tick(now)).min();
        due.map_or(Period::SECOND, |due| due.since(self.now())).into()
    }

    pub fn controllers(&self) -> Vec<ControllerStatus> {
        self.active().controllers.iter().map(|controller| controller.status()).collect()
    }

    pub fn stray_reports(&self) -> u64 {
        self.stray_reports.load(Relaxed)
    }

    pub fn set_policy(&self, policy: Policy) {
        self.stats.iter().for_each(|stats| stats.follow(&policy));
        let retired = self.install(|active| active.reload(policy, self.now()));
        log_restarts(&retired.policy, &self.active.load_full().policy);
        *self.retired.lock() = Some(retired);
    }

    /// Frees what has run out.
    pub fn sweep(&self) {
        self.retired.lock().take();
        self.drop_expired_overrides();
        self.stats.iter().for_each(|stats| stats.sweep(self.now()));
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
