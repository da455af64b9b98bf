//! Counters in this process's memory.
//!
//! The shards are plain tables under locks, not a `DashMap`: a call locks several in order, and
//! sweeping, eviction and snapshots each walk one, which that map allows only in unsafe code.

mod budget;
mod counter;
mod leases;
mod ledger;
mod meter;
mod mirror;
mod shard;
mod slot;
mod snapshot;

pub(crate) use snapshot::SavedCounter;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use self::{budget::Budget, shard::Shard, slot::Slot};
use super::{Action, Key, Op, refused};
use crate::time::{Clock, Micros};

/// Many shards keep each rehash and each sweep short.
const SHARD_BITS: u32 = 10;
pub(crate) const SHARDS: usize = 1 << SHARD_BITS;

pub(crate) struct MemoryStore {
    shards: Box<[Locked]>,
    budget: Budget,
    clock: Arc<dyn Clock>,
}

/// A shard with its lock, on one cache line.
#[derive(Default)]
#[repr(align(64))]
struct Locked(Mutex<Shard>);

impl Locked {
    fn lock(&self) -> MutexGuard<'_, Shard> {
        self.0.lock()
    }
}

/// What the counters in memory amount to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct MemoryUse {
    /// How many are held.
    pub counters: usize,
    /// What they take.
    pub bytes: usize,
    /// How many were dropped while still in use, for want of memory.
    pub evictions: u64,
}

impl MemoryStore {
    pub fn new(max_bytes: usize, clock: Arc<dyn Clock>) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Locked::default()).collect(),
            budget: Budget::new(max_bytes),
            clock,
        }
    }

    /// Judges and charges a call's operations as one step, and fills in their outcomes.
    ///
    /// The clock is read under the locks, so that no counter sees time run backwards.
    pub fn apply(&self, ops: &mut [Op]) {
        match ops {
            [] => {}
            [op] => {
                let mut shard = self.shards[shard_of(op.key)].lock();
                let now = self.clock.now();
                let (mut counter, held) = shard.take(op.key, &op.shape, now);
                counter.judge(op, 0);
                counter.settle(op, 0, refused(std::slice::from_ref(op)));
                shard.put(
                    op.key,
                    Slot::pack(counter.state, counter.worth),
                    held,
                    now,
                    &self.budget,
                );
            }
            _ => self.apply_many(ops),
        }
    }

    fn apply_many(&self, ops: &mut [Op]) {
        // Sorting by key brings the operations on one counter together, and puts the locks in an
        // order that all calls share.
        let mut order = SmallVec::<[(Key, bool, usize); 4]>::new();
        for (index, op) in ops.iter().enumerate() {
            order.push((op.key, op.action == Action::Charge, index));
            self.touch_lock(op.key);
        }
        order.sort_unstable();
        let mut shards = SmallVec::<[MutexGuard<Shard>; 4]>::new();
        let mut groups = SmallVec::<[(usize, &[_]); 4]>::new();
        for run in order.chunk_by(|a, b| shard_of(a.0) == shard_of(b.0)) {
            run.chunk_by(|a, b| a.0 == b.0).for_each(|twins| groups.push((shards.len(), twins)));
            shards.push(self.shards[shard_of(run[0].0)].lock());
        }
        groups.iter().for_each(|&(shard, twins)| shards[shard].touch(twins[0].0));
        let now = self.clock.now();

        let mut counters = SmallVec::<[_; 4]>::new();
        for &(shard, twins) in &groups {
            let (mut counter, held) = shards[shard].take(twins[0].0, &ops[twins[0].2].shape, now);
            in_turn(ops, twins, |op, ahead| counter.judge(op, ahead));
            counters.push((counter, held));
        }
        let refused = refused(ops);
        for (&(shard, twins), (mut counter, held)) in groups.iter().zip(counters.drain(..)) {
            in_turn(ops, twins, |op, ahead| counter.settle(op, ahead, refused));
            shards[shard].put(
                twins[0].0,
                Slot::pack(counter.state, counter.worth),
                held,
                now,
                &self.budget,
            );
        }
    }

    /// Brings counters into the processor's cache, all at once. It waits for no lock.
    pub fn fetch(&self, keys: impl Iterator<Item = Key>) {
        let mut wanted = SmallVec::<[Key; 64]>::new();
        keys.for_each(|key| {
            self.touch_lock(key);
            wanted.push(key);
        });
        let mut held = SmallVec::<[_; 64]>::new();
        for &key in &wanted {
            if let Some(shard) = self.shards[shard_of(key)].0.try_lock() {
                held.push((shard, key));
            }
        }
        held.iter().for_each(|(shard, key)| shard.touch(*key));
    }

    /// Taking a lock waits for every earlier load, but plain loads overlap.
    fn touch_lock(&self, key: Key) {
        std::hint::black_box(self.shards[shard_of(key)].0.is_locked());
    }

    /// Drops the idle counters of one shard.
    pub fn sweep(&self, shard: usize) {
        self.shards[shard % SHARDS].lock().sweep(self.clock.now(), &self.budget);
    }

    pub fn now(&self) -> Micros {
        self.clock.now()
    }

    pub fn bytes(&self) -> usize {
        self.budget.used()
    }

    pub fn usage(&self) -> MemoryUse {
        let counters = self.shards.iter().map(|shard| shard.lock().len()).sum();
        MemoryUse { counters, bytes: self.bytes(), evictions: self.budget.evictions.load(Relaxed) }
    }
}

/// Visits the operations on one counter, each with what those before it ask.
fn in_turn(ops: &mut [Op], twins: &[(Key, bool, usize)], mut visit: impl FnMut(&mut Op, u64)) {
    let mut ahead = 0u64;
    for &(_, _, index) in twins {
        let op = &mut ops[index];
        visit(op, ahead);
        if op.charged(false, || 0) {
            ahead = ahead.saturating_add(op.cost);
        }
    }
}

fn shard_of(key: Key) -> usize {
    (key.0[0] >> (u64::BITS - SHARD_BITS)) as usize
}
