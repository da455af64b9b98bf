//! Gives memory back when it is short, at the cost of the limits that have grown most.

use std::sync::atomic::Ordering::Relaxed;

use super::{Locked, MemoryStore, budget::Debtors, shard::Record};
use crate::time::{ClockExt, UnixTime};

/// One step ranks about so many counters, which is enough to keep the important ones out of the
/// lowest eighth, and looks at no more than so many others, which keeps it short.
const RANKED: usize = 256;
const SEEN: usize = 8_192;

/// What a step found of the debtors' counters, in so many shards.
#[derive(Default)]
struct Sample {
    shards: usize,
    ranks: Vec<(u64, u64)>,
    bytes: usize,
    long_log_bytes: usize,
}

impl MemoryStore {
    /// Call it with no shard locked, after the shard `grown` has grown.
    #[inline]
    pub(super) fn stay_in_budget(&self, grown: usize) {
        if self.budget.is_short() {
            self.reclaim(grown);
        }
    }

    /// A call takes one step if no other is doing so, and waits only when the limit is passed.
    #[cold]
    fn reclaim(&self, mut first: usize) {
        let must_wait = || self.budget.is_exceeded().then(|| self.reclaiming.lock());
        let Some(_alone) = self.reclaiming.try_lock().or_else(must_wait) else { return };
        let mut wanted = self.budget.is_short();
        while wanted {
            first += self.step(first);
            wanted = self.budget.is_exceeded();
        }
    }

    /// Sweeps some shards, else merges in their long logs, else evicts. Returns how many they were.
    fn step(&self, first: usize) -> usize {
        let (now, debtors) = (self.clock.time(), self.budget.debtors());
        // Ties are broken anew each time, so that no key is always the one to go.
        let salt = (now.as_micros() ^ self.budget.evictions.load(Relaxed)) << 1 | 1;
        let rank = |it: &Record| (it.slot.loss(now).to_bits(), it.key().0[1].wrapping_mul(salt));
        let Sample { shards, mut ranks, bytes, long_log_bytes } =
            self.sample(first, now, &debtors, rank);
        let retain = |keep: &dyn Fn(&mut Record) -> bool| {
            for shard in self.shards_from(first).take(shards) {
                shard.lock().retain(&self.budget, |it| !debtors.include(it.owner()) || keep(it));
            }
        };
        let count =
            if self.budget.is_exceeded() { ranks.len().div_ceil(8) } else { ranks.len() / 8 };
        if !self.budget.is_short() {
            // Sweeping was enough.
        } else if long_log_bytes > bytes / 8 {
            retain(&|record| {
                self.budget.merges.fetch_add(record.slot.coarsen().into(), Relaxed);
                true
            });
        } else if count > 0 {
            let highest_evicted = *ranks.select_nth_unstable(count - 1).1;
            retain(&|record| {
                let evicted = rank(record) <= highest_evicted;
                evicted.then(|| self.budget.note_eviction(record.owner()));
                !evicted
            });
        }
        shards
    }

    fn sample(
        &self,
        first: usize,
        now: UnixTime,
        debtors: &Debtors,
        rank: impl Fn(&Record) -> (u64, u64),
    ) -> Sample {
        let (mut sample, mut seen) = (Sample::default(), 0);
        for shard in self.shards_from(first) {
            let mut shard = shard.lock();
            shard.sweep(now, &self.budget);
            for record in shard.iter().filter(|it| debtors.include(it.owner())) {
                sample.ranks.push(rank(record));
                sample.bytes += record.bytes();
                sample.long_log_bytes += if record.slot.is_long_log() { record.bytes() } else { 0 };
            }
            (sample.shards, seen) = (sample.shards + 1, seen + shard.len());
            if sample.ranks.len() >= RANKED || seen >= SEEN {
                break;
            }
        }
        sample
    }

    fn shards_from(&self, first: usize) -> impl Iterator<Item = &Locked> {
        let (before, after) = self.shards.split_at(first % self.shards.len());
        after.iter().chain(before)
    }
}
