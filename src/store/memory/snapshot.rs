//! Counters as a state file holds them. These types are the file's format, so they never change.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::{MemoryStore, counter::State, leases::Leases, ledger::Entry};
use super::{meter::Level, shard::Record, slot::Slot};
use crate::store::{Key, MAX_COUNT, Owner};
use crate::time::{ClockExt, MAX_WINDOW, Period, UnixTime};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedCounter {
    key: [u8; 16],
    /// For eviction: 0 marks what a flood has left, and anything else is to be spared.
    rank: u8,
    state: SavedState,
}

/// Times are counted from the moment of saving, which keeps them short.
#[derive(Debug, Serialize, Deserialize)]
enum SavedState {
    /// Expiries with their counts, oldest first.
    Ledger(smallvec::SmallVec<(Period, u64), 2>),
    /// Expiries with their ids and counts.
    Leases(Vec<(Period, u64, u64)>),
    Meter {
        level: u128,
        age: i64,
        expires: Period,
    },
}

impl MemoryStore {
    /// Whether any counter was touched since the last save began.
    pub fn changed(&self) -> bool {
        self.changed.load(Relaxed)
    }

    /// The counters that outlast `saved_at`, a shard at a time.
    pub fn save(&self, saved_at: UnixTime) -> impl Iterator<Item = Vec<SavedCounter>> {
        self.changed.store(false, Relaxed);
        self.shards.iter().map(move |shard| {
            let shard = shard.lock();
            let live = shard.iter().filter(|record| record.slot.expires() > saved_at);
            live.map(|record| {
                SavedCounter::of(record, saved_at, self.budget.has_overflowed(record.owner()))
            })
            .collect()
        })
    }

    /// Brings a counter back, unless its numbers are ones that no counter can have.
    pub fn restore(&self, saved: SavedCounter, saved_at: UnixTime) -> Option<()> {
        let at = |left: Period| (left <= MAX_WINDOW * 3).then_some(saved_at.checked_add(left)?);
        let mut sum = 0u64;
        let mut counted = |count: u64| {
            sum = sum.checked_add(count).filter(|sum| count > 0 && *sum <= MAX_COUNT)?;
            Some(count)
        };
        let slot = match saved.state {
            SavedState::Ledger(entries) => {
                entries.is_sorted_by_key(|(left, _)| *left).then_some(())?;
                let entries = entries.iter().map(|&(left, count)| {
                    Some(Entry { expires: at(left)?, count: counted(count)? })
                });
                Slot::pack(State::Ledger(entries.collect::<Option<_>>()?))
            }
            SavedState::Leases(entries) => {
                let mut leases = Box::<Leases>::default();
                for (left, id, count) in entries {
                    leases.add(at(left)?, id, counted(count)?);
                }
                Slot::pack(State::Leases(leases))
            }
            SavedState::Meter { level, age, expires } => {
                let updated = saved_at.as_micros().saturating_add_signed(age.checked_neg()?);
                let updated = UnixTime::from_micros(updated).min(at(expires)?);
                (level <= u128::from(MAX_COUNT) * MAX_WINDOW.as_wide_micros()).then_some(())?;
                Slot::of_level(Level { amount: level, updated, expires: at(expires)? })
            }
        };
        let key = Key::from_bytes(saved.key);
        let place = self.shard_of(key);
        if slot.expires() > self.clock.time() {
            let owner = if saved.rank == 0 { Owner::OVERFLOW } else { Owner::UNKNOWN };
            self.shards[place].lock().replace(key, owner, slot, &self.budget);
            self.stay_in_budget(place);
        }
        Some(())
    }
}

impl SavedCounter {
    fn of(record: &Record, saved_at: UnixTime, overflowed: bool) -> Self {
        let left = |expires: UnixTime| expires.since(saved_at);
        let entry = |entry: Entry| (left(entry.expires), entry.count);
        let state = match (&record.slot, record.slot.level()) {
            (_, Some(Level { amount, updated, expires })) => SavedState::Meter {
                level: amount,
                age: saved_at.as_micros() as i64 - updated.as_micros() as i64,
                expires: left(expires),
            },
            (Slot::Leases(leases), _) => SavedState::Leases(
                leases.iter().map(|(expires, id, count)| (left(expires), id, count)).collect(),
            ),
            (Slot::Ledger(ledger), _) => {
                SavedState::Ledger(ledger.entries().iter().copied().map(entry).collect())
            }
            (small, _) => SavedState::Ledger(small.small_entries().map(entry).collect()),
        };
        Self { key: record.key().to_bytes(), rank: if overflowed { 0 } else { u8::MAX }, state }
    }
}
