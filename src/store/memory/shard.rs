use std::sync::atomic::Ordering::Relaxed;

use super::{budget::Budget, counter::Counter, slot::Slot, table::Table};
use crate::store::{Key, Shape};
use crate::time::Micros;

/// A smaller table would be swept for nearly every new key.
const LEAST_KEYS: usize = 14;

/// The counters under one lock.
#[derive(Default)]
pub(super) struct Shard {
    table: Table,
    /// What the table and its slots take, as the budget knows it.
    bytes: usize,
    /// Since the last snapshot.
    pub changed: bool,
}

/// Where a slot was when it was taken out, and the memory that it held outside its table.
#[derive(Clone, Copy)]
pub(super) struct Held {
    place: Option<usize>,
    bytes: usize,
}

impl Shard {
    pub fn entries(&self) -> &[(Key, Slot)] {
        self.table.entries()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.table.place_of(key).is_some()
    }

    /// Takes a counter out, until [`put`](Self::put) brings it back.
    #[inline]
    pub fn take(&mut self, key: Key, shape: &Shape, now: Micros) -> (Counter, Held) {
        let (place, mut absent) = (self.table.place_of(key), Slot::Empty);
        let slot = place.and_then(|_| self.table.slot(key, place)).unwrap_or(&mut absent);
        let held = Held { place, bytes: slot.heap_bytes() };
        (slot.open(shape, now), held)
    }

    /// Stores a counter. A new one is kept only if it holds something.
    #[inline]
    pub fn put(&mut self, key: Key, slot: Slot, held: Held, now: Micros, budget: &Budget) {
        let (before, after) = (held.bytes, slot.heap_bytes());
        self.changed = true;
        match self.table.slot(key, held.place) {
            Some(found) => *found = slot,
            None if matches!(slot, Slot::Empty) => {}
            None => {
                if self.len() == self.table.capacity() {
                    self.make_room(now, budget);
                }
                self.table.push(key, slot);
            }
        }
        if after != before {
            self.account(self.bytes - before + after, budget);
            if after > before && budget.overdrawn_by(self.bytes) {
                self.relieve(now, budget);
            }
        }
    }

    pub fn insert(&mut self, key: Key, slot: Slot, now: Micros, budget: &Budget) {
        let bytes = self.table.slot(key, None).map_or(0, |slot| slot.heap_bytes());
        self.put(key, slot, Held { place: None, bytes }, now, budget);
    }

    /// Drops idle counters, and gives back memory that is spare or that others need.
    pub fn sweep(&mut self, now: Micros, budget: &Budget) {
        self.retain(budget, |_, slot| slot.expires() > now);
        if budget.overdrawn_by(self.bytes) {
            self.relieve(now, budget);
        }
        if self.len() <= self.table.capacity() / 3 {
            self.resize(self.len() + self.len() / 2, budget);
        }
    }

    fn len(&self) -> usize {
        self.entries().len()
    }

    /// Makes room in a full table, by sweeping, else growing by a quarter, else evicting an eighth.
    #[cold]
    fn make_room(&mut self, now: Micros, budget: &Budget) {
        let capacity = self.table.capacity();
        let most = budget.per_table().map_or(capacity, Table::capacity_within).max(LEAST_KEYS);
        self.retain(budget, |_, slot| slot.expires() > now);
        if capacity >= most {
            self.evict(self.len().saturating_sub(most - most.div_ceil(8)), now, budget);
        }
        self.resize((self.len() + self.len() / 4).clamp(LEAST_KEYS, most), budget);
    }

    /// Shrinks what the slots hold by an eighth. Long ledgers lose precision before any key is lost.
    #[cold]
    fn relieve(&mut self, now: Micros, budget: &Budget) {
        let goal = self.bytes - (self.bytes - self.table.bytes()).div_ceil(8);
        self.retain(budget, |_, slot| {
            if let Slot::Ledger(_, ledger) = slot {
                ledger.coarsen();
            }
            slot.expires() > now
        });
        while self.bytes > goal && budget.overdrawn_by(self.bytes) && self.len() > 0 {
            self.evict(self.len().div_ceil(8), now, budget);
        }
    }

    /// Drops the `count` counters that are worth least, and of those the ones that expire first.
    fn evict(&mut self, count: usize, now: Micros, budget: &Budget) {
        let Some(last) = count.checked_sub(1) else { return };
        // Ties are broken anew each time, so that no key is always the one to go.
        let salt = (now ^ budget.evictions.fetch_add(count as u64, Relaxed)) << 1 | 1;
        let rank = |key: &Key, slot: &Slot| {
            (slot.worth(), slot.expires(), key.0[1].wrapping_mul(salt), *key)
        };
        let mut ranks: Vec<_> = self.entries().iter().map(|(key, slot)| rank(key, slot)).collect();
        let highest_evicted = *ranks.select_nth_unstable(last).1;
        self.retain(budget, |key, slot| rank(key, slot) > highest_evicted);
    }

    fn retain(&mut self, budget: &Budget, mut keep: impl FnMut(&Key, &mut Slot) -> bool) {
        let mut bytes = self.bytes;
        self.table.retain(|key, slot| {
            bytes -= slot.heap_bytes();
            let kept = keep(key, slot);
            bytes += if kept { slot.heap_bytes() } else { 0 };
            kept
        });
        self.account(bytes, budget);
    }

    fn resize(&mut self, capacity: usize, budget: &Budget) {
        let outside = self.bytes - self.table.bytes();
        self.table.resize(capacity);
        self.account(outside + self.table.bytes(), budget);
    }

    fn account(&mut self, bytes: usize, budget: &Budget) {
        if bytes != self.bytes {
            budget.change(std::mem::replace(&mut self.bytes, bytes), bytes);
        }
    }
}
