//! Counters as a state file holds them. These types are the file's format, so they never change.

use serde::{Deserialize, Serialize};

use super::counter::{State, Worth};
use super::{MemoryStore, leases::Leases, ledger::Entry, meter::Meter, shard_of, slot::Slot};
use crate::store::{Key, MAX_COUNT};
use crate::time::{MAX_WINDOW, Micros};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedCounter {
    key: [u8; 16],
    worth: u8,
    state: SavedState,
}

/// Times are counted from the moment of saving, which keeps them short.
#[derive(Debug, Serialize, Deserialize)]
enum SavedState {
    /// Expiries with their counts, oldest first.
    Ledger(smallvec::SmallVec<[(Micros, u64); 2]>),
    /// Expiries with their ids and counts.
    Leases(Vec<(Micros, u64, u64)>),
    Meter {
        level: u128,
        age: i64,
        expires: Micros,
    },
}

impl MemoryStore {
    /// Whether any counter was touched since its shard was last saved.
    pub fn changed(&self) -> bool {
        self.shards.iter().any(|shard| shard.lock().changed)
    }

    /// The counters of one shard that outlast `saved_at`.
    pub fn save(&self, shard: usize, saved_at: Micros) -> Vec<SavedCounter> {
        let mut shard = self.shards[shard].lock();
        shard.changed = false;
        let left = |expires: Micros| expires.saturating_sub(saved_at);
        let entry = |entry: Entry| (left(entry.expires), entry.count);
        let save = |(key, slot): &(Key, Slot)| {
            let state = match (slot, slot.meter()) {
                (_, Some(Meter { level, updated, expires })) => SavedState::Meter {
                    level,
                    age: saved_at as i64 - updated as i64,
                    expires: left(expires),
                },
                (Slot::Leases(leases), _) => SavedState::Leases(
                    leases.iter().map(|(expires, id, count)| (left(expires), id, count)).collect(),
                ),
                (Slot::Ledger(_, ledger), _) => {
                    SavedState::Ledger(ledger.entries().iter().copied().map(entry).collect())
                }
                _ => SavedState::Ledger(slot.small_entries().map(entry).collect()),
            };
            SavedCounter { key: key.to_bytes(), worth: slot.worth().0, state }
        };
        shard.iter().filter(|(_, slot)| slot.expires() > saved_at).map(save).collect()
    }

    /// Brings a counter back, unless its numbers are ones that no counter can have.
    pub fn restore(&self, saved: SavedCounter, saved_at: Micros) -> Option<()> {
        let at = |left: Micros| (left <= 3 * MAX_WINDOW).then_some(saved_at.checked_add(left)?);
        let mut sum = 0u64;
        let mut counted = |count: u64| {
            sum = sum.checked_add(count).filter(|sum| count > 0 && *sum <= MAX_COUNT)?;
            Some(count)
        };
        let state = match saved.state {
            SavedState::Ledger(entries) => {
                entries.is_sorted_by_key(|(left, _)| *left).then_some(())?;
                let entries = entries.iter().map(|&(left, count)| {
                    Some(Entry { expires: at(left)?, count: counted(count)? })
                });
                State::Ledger(entries.collect::<Option<_>>()?)
            }
            SavedState::Leases(entries) => {
                let mut leases = Box::<Leases>::default();
                for (left, id, count) in entries {
                    leases.add(at(left)?, id, counted(count)?);
                }
                State::Leases(leases)
            }
            SavedState::Meter { level, age, expires } => {
                let updated = saved_at.saturating_add_signed(age.checked_neg()?).min(at(expires)?);
                (level <= u128::from(MAX_COUNT) * u128::from(MAX_WINDOW)).then_some(())?;
                State::Meter(Meter { level, updated, expires: at(expires)? })
            }
        };
        let (key, slot, now) =
            (Key::from_bytes(saved.key), Slot::pack(state, Worth(saved.worth)), self.clock.now());
        if slot.expires() > now {
            self.shards[shard_of(key)].lock().insert(key, slot, now, &self.budget);
        }
        Some(())
    }
}
