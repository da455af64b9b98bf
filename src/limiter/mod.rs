//! The core over a store. Every caller's plans are applied here, whichever the store is.

mod admin;
mod prefetch;
#[cfg(feature = "tokio")]
mod replicas;
mod state;
#[cfg(feature = "tokio")]
mod upkeep;
#[cfg(feature = "tokio")]
mod waiting;

pub use admin::AdminError;
pub use state::BadState;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::call::{Call, InvalidCall};
use crate::control::Outcome;
use crate::engine::{Conclusion, Core, Decision, Ending, Matches, Plan, Settings, Stage};
use crate::policy::Policy;
use crate::store::{AnyStore, Failure, MemoryStore, MemoryUse, Op, Store};
use crate::time::Clock;

pub(crate) struct Limiter<S = AnyStore> {
    pub core: Core,
    pub store: S,
    #[cfg(feature = "tokio")]
    replica: replicas::Replica,
}

/// What became of a lease that was given back.
pub(crate) struct Released {
    pub was_open: bool,
    /// The shared store did not answer. It will be told when it is back.
    #[cfg_attr(not(feature = "tokio"), expect(dead_code))]
    pub is_pending: bool,
}

/// One try at deciding a call.
#[derive(Clone, Copy)]
struct Attempt {
    stage: Stage,
    /// Since the call arrived.
    waited: Duration,
    /// For the store.
    timeout: Option<Duration>,
}

impl Attempt {
    /// That of a call that does not wait.
    const ONLY: Self = Self { stage: Stage::Final, waited: Duration::ZERO, timeout: None };
}

/// A plan that a store is applying. If its caller leaves, nobody will learn of its leases.
struct InFlight<'a, 'p, S: Store>(&'a S, &'a mut Plan<'p>);

impl<S: Store> Limiter<S> {
    pub fn new(policy: Policy, settings: Settings, clock: Arc<dyn Clock>, store: S) -> Self {
        Self {
            core: Core::new(policy, settings, clock, store.peers().is_some()),
            store,
            #[cfg(feature = "tokio")]
            replica: replicas::Replica::default(),
        }
    }

    /// Fills in the decision on a call, without waiting for a lease or a turn.
    #[inline(always)]
    pub async fn decide(
        &self,
        call: &Call<'_>,
        matches: &Matches<'_>,
        decision: &mut Decision,
    ) -> Result<(), InvalidCall> {
        self.receive(call, None).await?;
        self.attempt(call, matches, Attempt::ONLY, decision).await;
        Ok(())
    }

    /// The same on a store that answers at once.
    #[inline(always)]
    pub fn decide_now(
        &self,
        call: &Call,
        matches: &Matches,
        decision: &mut Decision,
    ) -> Result<(), InvalidCall> {
        now(self.decide(call, matches, decision)).unwrap_or(Ok(()))
    }

    pub async fn release(
        &self,
        lease: &[u8],
        outcome: Outcome,
        timeout: Option<Duration>,
    ) -> Released {
        let (mut releases, was_under_way) = self.core.end_lease(lease, Some(outcome));
        let was_open = !releases.is_empty() && self.apply_releases(&mut releases, timeout).await
            || was_under_way;
        Released { was_open, is_pending: releases.iter().any(|op| op.outcome.in_doubt) }
    }

    /// Frees a lease with nobody waiting for it.
    pub fn release_detached(&self, lease: &[u8], ending: Ending) {
        let (mut releases, _) = self.core.end_lease(lease, ending);
        self.store.apply_detached(&mut releases);
        self.core.assume_released(&releases);
    }

    /// Drops the idle counters of one shard, and with the first all else that has run out.
    pub fn sweep(&self, shard: usize) {
        self.store.memory().inspect(|memory| memory.sweep(shard));
        if shard == 0 {
            self.core.sweep();
        }
    }

    pub fn memory_use(&self) -> MemoryUse {
        self.store.memory().map(MemoryStore::usage).unwrap_or_default()
    }

    /// Checks a new call, and acts on its control descriptors. Says whether that took the store.
    #[inline(always)]
    async fn receive(
        &self,
        call: &Call<'_>,
        timeout: Option<Duration>,
    ) -> Result<bool, InvalidCall> {
        call.check()?;
        if call.descriptors.iter().all(|descriptor| descriptor.control().is_none()) {
            return Ok(false);
        }
        let mut releases = self.core.read_controls(call);
        if !releases.is_empty() {
            self.apply_releases(&mut releases, timeout).await;
        }
        Ok(!releases.is_empty())
    }

    /// Plans a call, applies the plan, and reads it.
    #[inline(always)]
    async fn attempt(
        &self,
        call: &Call<'_>,
        matches: &Matches<'_>,
        Attempt { stage, waited, timeout }: Attempt,
        decision: &mut Decision,
    ) -> Conclusion {
        let mut plan = Plan::new(matches);
        self.core.plan(&mut plan, call, stage, waited);
        if self.apply(&mut plan, timeout).await.is_err() {
            *decision = Decision::turned_away(call);
            return Conclusion::Decided;
        }
        if plan.is_bounded {
            let undoing = self.core.ask_controllers(&mut plan, call);
            if !undoing.is_empty() {
                Box::pin(self.undo(undoing, timeout)).await;
            }
        }
        self.core.conclude(&mut plan, call, decision)
    }

    /// The store gets a short time for it, as the first step may have used up nearly all.
    async fn undo(&self, mut ops: Vec<Op<'_>>, timeout: Option<Duration>) {
        let mut releases = Vec::from_iter(ops.iter().filter_map(Op::as_release));
        self.store.apply_detached(&mut releases);
        self.core.assume_released(&releases);
        ops.retain(|op| op.as_release().is_none());
        let _ = self.store.apply(&mut ops, timeout.map(|it| it / 5)).await;
    }

    #[inline(always)]
    async fn apply(&self, plan: &mut Plan<'_>, timeout: Option<Duration>) -> Result<(), Failure> {
        let in_flight = InFlight(&self.store, plan);
        let applied = self.store.apply(&mut in_flight.1.ops, timeout).await;
        std::mem::forget(in_flight);
        applied
    }

    async fn apply_releases(
        &self,
        releases: &mut [Op<'static>],
        timeout: Option<Duration>,
    ) -> bool {
        self.store.apply(releases, timeout).await.is_ok() && self.core.conclude_releases(releases)
    }
}

impl<S: Store> Drop for InFlight<'_, '_, S> {
    #[cold]
    fn drop(&mut self) {
        self.0.apply_detached(&mut Vec::from_iter(self.1.ops.iter().filter_map(Op::cancellation)));
    }
}

/// The result of work that does not wait.
#[inline(always)]
pub(crate) fn now<T>(work: impl Future<Output = T>) -> Option<T> {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}
