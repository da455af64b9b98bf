//! Redis, with memory behind it for when it fails.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dashmap::DashMap;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::redis::{Failure, RedisStore};
use super::{Action, Expiry, Key, LedgerShape, MemoryStore, Op, Outcome, Secret, Shape, refused};
use crate::time::{Period, UnixTime};

/// No call waits longer for Redis, whatever its deadline.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// The most keys whose arrears are kept.
const MAX_ARREARS: usize = 100_000;

/// What a limit answers while Redis does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OnStoreFailure {
    /// Keep limiting from memory, from what this replica last knew
    #[default]
    Local,
    /// Admit
    Allow,
    /// Refuse
    Deny,
}

pub(crate) struct SharedStore {
    pub redis: RedisStore,
    /// Keys in Redis are the same for everyone. In memory they are hashed again, so that callers
    /// cannot crowd one table.
    local_secret: Secret,
    /// What was admitted from memory and never sent, and until when it matters. A key's next
    /// operation carries it to Redis, so an outage does not hand out a second allowance.
    arrears: DashMap<Key, (u64, UnixTime)>,
    in_arrears: AtomicBool,
    pub fallbacks: AtomicU64,
}

impl SharedStore {
    pub fn new(redis: RedisStore) -> Self {
        Self {
            redis,
            local_secret: Secret::random(),
            arrears: DashMap::new(),
            in_arrears: false.into(),
            fallbacks: 0.into(),
        }
    }

    /// Applies a call's operations in Redis if it answers in time.
    pub async fn try_apply(
        &self,
        ops: &mut [Op<'_>],
        memory: &MemoryStore,
        patience: Option<Duration>,
    ) -> Result<(), Failure> {
        if self.in_arrears.load(Relaxed) {
            ops.iter_mut().for_each(|op| op.arrears = self.take_arrears(op, memory));
        }
        let applied = self
            .redis
            .apply(ops, Instant::now() + patience.map_or(MAX_WAIT, |it| it.min(MAX_WAIT)))
            .await;
        match applied {
            Ok(()) => ops.iter().for_each(|op| memory.mirror(op.key.rekey(&self.local_secret), op)),
            Err(Failure::NotApplied) => ops
                .iter()
                .for_each(|op| self.owe(op.key, op.arrears, memory.now() + Period::SECOND)),
            Err(_) => {}
        }
        applied
    }

    /// Answers in place of Redis, each operation as its `rule` says.
    pub fn fall_back(
        &self,
        ops: &mut [Op],
        failure: Failure,
        memory: &MemoryStore,
        rule: impl Fn(usize) -> OnStoreFailure,
    ) {
        self.fallbacks.fetch_add(1, Relaxed);
        let stand_in = |(index, op): (usize, &Op<'_>)| {
            // A counter that is always empty, and that a cost of 1 never fits.
            let void = Shape::Ledger(LedgerShape {
                capacity: 0,
                expiry: Expiry::After(Period::SECOND),
                fade: Period::ZERO,
            });
            let fixed = |cost| Op {
                descriptor: op.descriptor,
                vote: op.vote,
                ..Op::new(Key([0, index as u64]), void, Action::Charge, cost)
            };
            match rule(index) {
                OnStoreFailure::Local => None,
                OnStoreFailure::Allow => Some(fixed(0)),
                OnStoreFailure::Deny => {
                    Some(fixed(matches!(op.action, Action::Charge | Action::Look).into()))
                }
            }
        };
        let local = |(index, op)| {
            stand_in((index, op)).unwrap_or(Op {
                key: op.key.rekey(&self.local_secret),
                outcome: Outcome::default(),
                ..*op
            })
        };
        let mut local: SmallVec<Op, 4> = ops.iter().enumerate().map(local).collect();
        memory.apply(&mut local);
        let refused = refused(&local);
        for (index, local) in local.iter().enumerate() {
            let counted = rule(index) == OnStoreFailure::Local
                && local.charged(refused, || local.outcome.used.saturating_sub(local.cost));
            if counted && failure == Failure::NotApplied && !matches!(local.shape, Shape::Leases(_))
            {
                self.owe(ops[index].key, local.cost, memory.now() + local.outcome.reset_in);
            }
        }
        // What `deny` refuses may pass as soon as Redis is back.
        let outcome = |(index, op): (usize, Op)| match rule(index) {
            OnStoreFailure::Deny => Outcome { ready_in: Period::SECOND, ..op.outcome },
            _ => op.outcome,
        };
        let outcomes: SmallVec<_, 4> = local.into_iter().enumerate().map(outcome).collect();
        ops.iter_mut().zip(outcomes).for_each(|(op, outcome)| op.outcome = outcome);
    }

    pub fn forget_old_arrears(&self, now: UnixTime) {
        if self.in_arrears.swap(false, Relaxed) {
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
    fn take_arrears(&self, op: &Op, memory: &MemoryStore) -> u64 {
        let Some((_, (owed, _))) = self.arrears.remove(&op.key) else { return 0 };
        let mut look = [Op::new(op.key.rekey(&self.local_secret), op.shape, Action::Charge, 0)];
        memory.apply(&mut look);
        owed.min(look[0].outcome.used)
    }
}
