use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashTable;

use super::{budget::Budget, counter::Counter, slot::Slot};
use crate::store::{Key, Shape};
use crate::time::Micros;

/// A key, its slot and the table's control byte.
const BUCKET_BYTES: usize = size_of::<(Key, Slot)>() + 1;

/// A smaller table would be swept for nearly every new key.
const LEAST_KEYS: usize = 14;

/// The counters under one lock.
#[derive(Default)]
pub(super) struct Shard {
    table: HashTable<(Key, Slot)>,
    /// What the table and its slots take, as the budget knows it.
    bytes: usize,
    /// Since the last snapshot.
    pub changed: bool,
}

/// The memory that a slot held outside its table when it was taken out.
#[derive(Clone, Copy)]
pub(super) struct Held(usize);

impl Shard {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Key, Slot)> {
        self.table.iter()
    }

    /// Reads a counter only so that it is cached. The waits of several in a row overlap.
    #[inline]
    pub fn touch(&self, key: Key) {
        let found = self.table.find(place(key), |(other, _)| *other == key);
        std::hint::black_box(found.map(|(_, slot)| slot.expires()));
    }

    /// Takes a counter out, until [`put`](Self::put) brings it back.
    #[inline(always)]
    pub fn take(&mut self, key: Key, shape: &Shape, now: Micros) -> (Counter, Held) {
        let mut absent = Slot::Empty;
        let slot = self.find(key).unwrap_or(&mut absent);
        let held = Held(slot.heap_bytes());
        (slot.open(shape, now), held)
    }

    /// Stores a counter. A new one is kept only if it holds something.
    #[inline]
    pub fn put(&mut self, key: Key, slot: Slot, Held(before): Held, now: Micros, budget: &Budget) {
        let after = slot.heap_bytes();
        self.changed = true;
        match self.find(key) {
            Some(found) => *found = slot,
            None if matches!(slot, Slot::Empty) => {}
            None => {
                if self.table.len() == self.table.capacity() {
                    self.make_room(now, budget);
                }
                self.table.insert_unique(place(key), (key, slot), rehash);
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
        let held = Held(self.find(key).map_or(0, |slot| slot.heap_bytes()));
        self.put(key, slot, held, now, budget);
    }

    /// Drops idle counters, and gives back memory that is spare or that others need.
    pub fn sweep(&mut self, now: Micros, budget: &Budget) {
        self.retain(budget, |_, slot| slot.expires() > now);
        if budget.overdrawn_by(self.bytes) {
            self.relieve(now, budget);
        }
        if self.table.len() < self.table.capacity() / 4 || self.table.is_empty() {
            self.rebuild(self.table.len() * 2, budget);
        }
    }

    fn find(&mut self, key: Key) -> Option<&mut Slot> {
        self.table.find_mut(place(key), |(other, _)| *other == key).map(|(_, slot)| slot)
    }

    /// Frees at least an eighth of a full table, by sweeping, else growing, else evicting.
    #[cold]
    fn make_room(&mut self, now: Micros, budget: &Budget) {
        let most = budget.keys_per_table(BUCKET_BYTES, self.table.allocation_size());
        self.retain(budget, |_, slot| slot.expires() > now);
        let surplus = self.table.len().saturating_sub(most - most.div_ceil(8));
        self.evict(surplus, now, budget);
        let wanted = (self.table.len() + self.table.len() / 7 + 1).max(LEAST_KEYS).min(most);
        if !(wanted..2 * wanted).contains(&self.table.capacity()) {
            self.rebuild(wanted, budget);
        }
    }

    /// Shrinks what the slots hold by an eighth. Long ledgers lose precision before any key is lost.
    #[cold]
    fn relieve(&mut self, now: Micros, budget: &Budget) {
        let goal = self.bytes - (self.bytes - self.table.allocation_size()).div_ceil(8);
        self.retain(budget, |_, slot| {
            if let Slot::Ledger(_, ledger) = slot {
                ledger.coarsen();
            }
            slot.expires() > now
        });
        while self.bytes > goal && budget.overdrawn_by(self.bytes) && !self.table.is_empty() {
            self.evict(self.table.len().div_ceil(8), now, budget);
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
        let mut ranks: Vec<_> = self.table.iter().map(|(key, slot)| rank(key, slot)).collect();
        let highest_evicted = *ranks.select_nth_unstable(last).1;
        self.retain(budget, |key, slot| rank(key, slot) > highest_evicted);
    }

    fn retain(&mut self, budget: &Budget, mut keep: impl FnMut(&Key, &mut Slot) -> bool) {
        let mut bytes = self.bytes;
        self.table.retain(|(key, slot)| {
            bytes -= slot.heap_bytes();
            let kept = keep(key, slot);
            bytes += if kept { slot.heap_bytes() } else { 0 };
            kept
        });
        self.account(bytes, budget);
    }

    /// Moves to a new table, since one that grew by itself would count removed keys as taken.
    fn rebuild(&mut self, capacity: usize, budget: &Budget) {
        let old = std::mem::replace(&mut self.table, HashTable::with_capacity(capacity));
        self.account(self.bytes - old.allocation_size() + self.table.allocation_size(), budget);
        for entry in old {
            self.table.insert_unique(rehash(&entry), entry, rehash);
        }
    }

    fn account(&mut self, bytes: usize, budget: &Budget) {
        if bytes != self.bytes {
            budget.change(std::mem::replace(&mut self.bytes, bytes), bytes);
        }
    }
}

/// A key is a hash already. Its other half chose the shard.
fn place(key: Key) -> u64 {
    key.0[1]
}

fn rehash((key, _): &(Key, Slot)) -> u64 {
    place(*key)
}
