//! A shared store, with memory behind it for when it fails.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dashmap::DashMap;
use smallvec::SmallVec;

use super::outbox::{Outbox, RESEND_PERIOD};
use super::{Action, Failure, Key, MemoryStore, OnStoreFailure, Op, Outcome, Peers, Secret, Shape};
use super::{RemoteStore, Store, StoreStatus, refused};
use crate::time::{Period, UnixTime, regularly};

/// The most keys whose arrears are kept.
const MAX_ARREARS: usize = 100_000;
const FORGET_PERIOD: Duration = Duration::from_secs(5);

pub(crate) struct Fallback<S> {
    shared: S,
    /// What the shared store last said, and what has been counted without it since.
    local: MemoryStore,
    /// Shared keys are the same for everyone. In memory they are hashed again, so that callers
    /// cannot crowd one table.
    local_secret: Secret,
    /// What was admitted from memory and never sent, and until when it matters. A key's next
    /// operation carries it to the shared store, so an outage does not hand out a second allowance.
    arrears: DashMap<Key, (u64, UnixTime)>,
    in_arrears: AtomicBool,
    outbox: Outbox,
    fallbacks: AtomicU64,
}

impl<S: RemoteStore> Store for Fallback<S> {
    async fn apply<P: Copy + Send + Sync>(
        &self,
        ops: &mut [Op<'_, P>],
        timeout: Option<Duration>,
    ) -> Result<(), Failure> {
        if self.in_arrears.load(Relaxed) {
            ops.iter_mut().for_each(|op| op.arrears = self.take_arrears(op));
        }
        let Err(failure) = self.shared.apply(ops, timeout).await else {
            ops.iter().for_each(|op| self.local.mirror(self.local_key(op.key), op));
            return Ok(());
        };
        if failure == Failure::NotApplied {
            ops.iter()
                .for_each(|op| self.owe(op.key, op.arrears, self.local.now() + Period::SECOND));
        }
        if ops.iter().any(|op| op.on_failure.is_none()) {
            return Err(failure);
        }
        self.answer_locally(ops, failure);
        for op in ops {
            if let Some(release) = op.as_release() {
                op.outcome.in_doubt = true;
                self.send(release);
            } else if failure != Failure::NotApplied {
                match op.cancellation() {
                    // The shared store may yet grant a lease that the caller does not get, and so cannot release.
                    Some(cancel) if op.outcome.expires.is_none() => self.send(cancel),
                    Some(_) => {}
                    None => op.outcome.in_doubt = op.action == Action::Charge && op.cost > 0,
                }
            }
        }
        Ok(())
    }

    fn apply_detached(&self, ops: &mut [Op<'static>]) {
        for op in ops {
            self.send(*op);
            self.local.apply_now(&mut [self.local_op(op)]);
        }
    }

    fn memory(&self) -> Option<&MemoryStore> {
        Some(&self.local)
    }

    fn peers(&self) -> Option<&dyn Peers> {
        self.shared.peers()
    }

    fn status(&self) -> Option<StoreStatus> {
        Some(StoreStatus { fallbacks: self.fallbacks.load(Relaxed), ..self.shared.status()? })
    }

    async fn maintain(&self) {
        let forget = regularly(FORGET_PERIOD, || async { self.forget_old_arrears() });
        let resend = regularly(RESEND_PERIOD, || async {
            self.outbox.resend(&self.shared, self.local.now())
        });
        tokio::join!(self.shared.maintain(), forget, resend);
    }
}

impl<S: RemoteStore> Fallback<S> {
    pub fn new(shared: S, local: MemoryStore) -> Self {
        Self {
            shared,
            local,
            local_secret: Secret::random(),
            arrears: DashMap::new(),
            in_arrears: false.into(),
            outbox: Outbox::default(),
            fallbacks: 0.into(),
        }
    }

    /// Answers each operation as its `on_failure` says.
    fn answer_locally<P: Copy>(&self, ops: &mut [Op<'_, P>], failure: Failure) {
        self.fallbacks.fetch_add(1, Relaxed);
        let (mut places, mut local) = (SmallVec::<_, 4>::new(), SmallVec::<_, 4>::new());
        for (place, op) in ops.iter_mut().enumerate() {
            op.outcome = Outcome::default();
            match op.on_failure {
                Some(OnStoreFailure::Allow) => {}
                // What it refuses may pass as soon as the store is back.
                Some(OnStoreFailure::Deny) => {
                    op.outcome.over = matches!(op.action, Action::Charge | Action::Look);
                    op.outcome.ready_in = Period::SECOND;
                }
                Some(OnStoreFailure::Local) | None => {
                    places.push(place);
                    local.push(self.local_op(op));
                }
            }
        }
        let mut copy_outcomes = |local: &[Op<'_, P>]| {
            places.iter().zip(local).for_each(|(place, op)| ops[*place].outcome = op.outcome);
            refused(ops)
        };
        self.local.apply_with(&mut local, &mut copy_outcomes);
        let refused = copy_outcomes(&local);
        for op in places.iter().map(|place| &ops[*place]) {
            let counted = op.charged(refused, || op.outcome.used.saturating_sub(op.cost));
            if counted && failure == Failure::NotApplied && !matches!(op.shape, Shape::Leases(_)) {
                self.owe(op.key, op.cost, self.local.now() + op.outcome.reset_in);
            }
        }
    }

    fn send(&self, op: Op<'static>) {
        self.outbox.send(&self.shared, op, self.local.now());
    }

    fn local_key(&self, key: Key) -> Key {
        key.rekey(&self.local_secret)
    }

    fn local_op<'a, P: Copy>(&self, op: &Op<'a, P>) -> Op<'a, P> {
        Op { key: self.local_key(op.key), ..*op }
    }

    fn forget_old_arrears(&self) {
        if self.in_arrears.swap(false, Relaxed) {
            let now = self.local.now();
            self.arrears.retain(|_, (_, until)| *until > now);
            self.arrears.shrink_to_fit();
            self.in_arrears.fetch_or(!self.arrears.is_empty(), Relaxed);
        }
    }

    fn owe(&self, key: Key, count: u64, until: UnixTime) {
        if count > 0 && (self.arrears.contains_key(&key) || self.arrears.len() < MAX_ARREARS) {
            let mut owed = self.arrears.entry(key).or_default();
            *owed = (owed.0.saturating_add(count), owed.1.max(until));
            self.in_arrears.store(true, Relaxed);
        }
    }

    /// What has expired or drained in memory meanwhile is not owed any more.
    fn take_arrears<P>(&self, op: &Op<'_, P>) -> u64 {
        let Some((_, (owed, _))) = self.arrears.remove(&op.key) else { return 0 };
        let mut look = [Op::new(self.local_key(op.key), op.shape, Action::Charge, 0)];
        self.local.apply_now(&mut look);
        owed.min(look[0].outcome.used)
    }
}
