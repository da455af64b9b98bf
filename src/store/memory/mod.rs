//! Counters in this process's memory.
//!
//! The shards are plain tables under locks, not a `DashMap`: a call locks several in order, and
//! sweeping, eviction and snapshots each walk one, which that map allows only in unsafe code.

mod budget;
mod counter;
mod eviction;
mod leases;
mod ledger;
mod meter;
mod mirror;
#[cfg(all(test, feature = "server"))]
mod naive;
mod shard;
mod slot;
mod snapshot;
mod table;

#[cfg(all(test, feature = "server"))]
pub(crate) use naive::NaiveStore;
pub(crate) use snapshot::SavedCounter;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use prefetch_index::prefetch_index;
use smallvec::SmallVec;

use self::{budget::Budget, counter::Counter, shard::Shard, slot::Slot};
use super::{Action, Key, Op, Owner, Shape, refused};
use crate::time::{Clock, ClockExt, UnixTime};

/// Many shards keep each rehash and each sweep short.
const SHARD_BITS: u32 = 10;
pub(crate) const SHARDS: usize = 1 << SHARD_BITS;
const LEAST_BYTES: usize = 1 << 20;
/// A small budget gets fewer shards, since each has a block that is only partly filled.
const LEAST_SHARD_BYTES: usize = 32 << 10;

pub(crate) struct MemoryStore {
    shards: Box<[Locked]>,
    budget: Budget,
    reclaiming: Mutex<()>,
    /// Since the last save began.
    changed: AtomicBool,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct MemoryUse {
    /// How many are held.
    pub counters: usize,
    /// What they take.
    pub bytes: usize,
    /// How many were dropped while still in use, for want of memory.
    pub evictions: u64,
    /// How often a long log had its entries merged, for want of memory.
    pub log_merges: u64,
}

impl MemoryStore {
    pub fn new(max_bytes: usize, clock: Arc<dyn Clock>) -> Self {
        let max_bytes = max_bytes.max(LEAST_BYTES);
        let shards = 1 << (max_bytes / LEAST_SHARD_BYTES).clamp(1, SHARDS).ilog2();
        Self {
            shards: (0..shards).map(|_| Locked::default()).collect(),
            budget: Budget::new(max_bytes),
            reclaiming: Mutex::default(),
            changed: false.into(),
            clock,
        }
    }

    /// Judges and charges a call's operations as one step, and fills in their outcomes.
    ///
    /// The clock is read under the locks, so that no counter sees time run backwards.
    pub fn apply_now<P>(&self, ops: &mut [Op<P>]) {
        match ops {
            [] => {}
            [op] => self.change(op.key, op.owner, &{ op.shape }, |mut counter| {
                counter.judge(op, 0);
                counter.settle(op, 0, refused(std::slice::from_ref(op)));
                Slot::pack(counter.state)
            }),
            _ => self.apply_with(ops, refused),
        }
    }

    #[inline(always)]
    fn change(&self, key: Key, owner: Owner, shape: &Shape, change: impl FnOnce(Counter) -> Slot) {
        let place = self.shard_of(key);
        let mut shard = self.shards[place].lock();
        let now = self.clock.time();
        let (counter, taken) = shard.take(key, shape, now);
        self.note_change();
        if shard.put(key, owner, change(counter), taken, &self.budget) {
            shard.make_room(now, &self.budget);
            drop(shard);
            self.stay_in_budget(place);
        }
    }

    /// Like [`apply_now`](Self::apply_now), but `refused` says what the judged operations come to.
    pub fn apply_with<'a, P>(
        &self,
        ops: &mut [Op<'a, P>],
        refused: impl FnOnce(&[Op<'a, P>]) -> bool,
    ) {
        // Sorting by key brings the operations on one counter together, and puts the locks in an
        // order that all calls share.
        let mut order = SmallVec::<(Key, bool, usize), 4>::new();
        for (index, op) in ops.iter().enumerate() {
            order.push((op.key, op.action == Action::Charge, index));
            self.prefetch_lock(op.key);
        }
        order.sort_unstable();
        let shard_of = |key| self.shard_of(key);
        let mut shards = SmallVec::<MutexGuard<Shard>, 4>::new();
        let mut groups = SmallVec::<(usize, &[_]), 4>::new();
        for run in order.chunk_by(|a, b| shard_of(a.0) == shard_of(b.0)) {
            run.chunk_by(|a, b| a.0 == b.0).for_each(|twins| groups.push((shards.len(), twins)));
            shards.push(self.shards[shard_of(run[0].0)].lock());
        }
        prefetch_all(groups.iter().map(|&(shard, twins)| (&*shards[shard], twins[0].0)));
        let now = self.clock.time();

        let mut counters = SmallVec::<_, 4>::new();
        for &(shard, twins) in &groups {
            let (mut counter, taken) = shards[shard].take(twins[0].0, &ops[twins[0].2].shape, now);
            in_turn(ops, twins, |op, ahead| counter.judge(op, ahead));
            counters.push((counter, taken));
        }
        let (refused, mut grown) = (refused(ops), SmallVec::<_, 4>::new());
        self.note_change();
        for (&(shard, twins), (mut counter, taken)) in groups.iter().zip(counters.drain(..)) {
            in_turn(ops, twins, |op, ahead| counter.settle(op, ahead, refused));
            let Op { key, owner, .. } = ops[twins[0].2];
            if shards[shard].put(key, owner, Slot::pack(counter.state), taken, &self.budget) {
                grown.push((shard, shard_of(key)));
            }
        }
        grown.iter().for_each(|&(shard, _)| shards[shard].make_room(now, &self.budget));
        drop(shards);
        grown.iter().for_each(|&(_, place)| self.stay_in_budget(place));
    }

    /// Threads would fight over a flag that each call writes.
    fn note_change(&self) {
        if !self.changed.load(Relaxed) {
            self.changed.store(true, Relaxed);
        }
    }

    /// Brings counters into the processor's cache, all at once. It waits for no lock.
    pub fn fetch(&self, keys: impl Iterator<Item = Key>) {
        let mut wanted = SmallVec::<Key, 64>::new();
        keys.for_each(|key| {
            self.prefetch_lock(key);
            wanted.push(key);
        });
        let mut held = SmallVec::<_, 64>::new();
        for &key in &wanted {
            if let Some(shard) = self.shards[self.shard_of(key)].0.try_lock() {
                held.push((shard, key));
            }
        }
        prefetch_all(held.iter().map(|(shard, key)| (&**shard, *key)));
    }

    /// Taking a lock waits for every earlier load, but prefetches overlap.
    fn prefetch_lock(&self, key: Key) {
        prefetch_index(&self.shards, self.shard_of(key));
    }

    /// Drops the idle counters of one shard.
    pub fn sweep(&self, shard: usize) {
        if let Some(shard) = self.shards.get(shard % SHARDS) {
            shard.lock().sweep(self.clock.time(), &self.budget);
        }
    }

    pub fn clock(&self) -> Arc<dyn Clock> {
        self.clock.clone()
    }

    pub fn now(&self) -> UnixTime {
        self.clock.time()
    }

    pub fn bytes(&self) -> usize {
        self.budget.used()
    }

    pub fn usage(&self) -> MemoryUse {
        let counters = self.shards.iter().map(|shard| shard.lock().len()).sum();
        let [evictions, log_merges] =
            [&self.budget.evictions, &self.budget.merges].map(|count| count.load(Relaxed));
        MemoryUse { counters, bytes: self.bytes(), evictions, log_merges }
    }

    /// It rises with the key, so sorted keys lock their shards in order.
    fn shard_of(&self, key: Key) -> usize {
        ((key.0[0] >> (u64::BITS - SHARD_BITS)) as usize * self.shards.len()) >> SHARD_BITS
    }
}

/// A record's address depends on its table, so all the tables are asked for before any record.
#[inline(always)]
fn prefetch_all<'a>(keys: impl Iterator<Item = (&'a Shard, Key)> + Clone) {
    keys.clone().for_each(|(shard, key)| shard.prefetch_place(key));
    keys.for_each(|(shard, key)| shard.prefetch_record(key));
}

/// Visits the operations on one counter, each with what those before it ask.
fn in_turn<P>(
    ops: &mut [Op<P>],
    twins: &[(Key, bool, usize)],
    mut visit: impl FnMut(&mut Op<P>, u64),
) {
    let mut ahead = 0u64;
    for &(_, _, index) in twins {
        let op = &mut ops[index];
        visit(op, ahead);
        if op.charged(false, || 0) {
            ahead = ahead.saturating_add(op.cost);
        }
    }
}
