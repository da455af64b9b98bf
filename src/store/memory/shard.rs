use hashbrown::HashTable;

use super::{counter::Counter, slot::Slot};
use crate::store::{Key, Shape};
use crate::time::Micros;

/// The counters under one lock.
#[derive(Default)]
pub(super) struct Shard {
    table: HashTable<(Key, Slot)>,
}

impl Shard {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Runs `change` on a counter. A new one is kept only if it then holds something.
    pub fn update(
        &mut self,
        key: Key,
        shape: Shape,
        now: Micros,
        change: impl FnOnce(&mut Counter),
    ) {
        let mut fresh = Slot::Empty;
        let found = self.table.find_mut(place(key), |(other, _)| *other == key);
        found.map_or(&mut fresh, |(_, slot)| slot).update(shape, now, change);
        if !matches!(fresh, Slot::Empty) {
            self.make_room(now);
            self.table.insert_unique(place(key), (key, fresh), rehash);
        }
    }

    /// Drops idle counters, and gives back the memory of a table that is mostly empty.
    pub fn sweep(&mut self, now: Micros) {
        self.table.retain(|(_, slot)| slot.expires() > now);
        if self.table.len() < self.table.capacity() / 4 {
            self.table.shrink_to(self.table.len() * 2, rehash);
        }
    }

    /// Sweeps before the table grows, so that memory follows the live keys even if nobody else does.
    fn make_room(&mut self, now: Micros) {
        if self.table.len() == self.table.capacity() {
            self.sweep(now);
            // A sweep that freed little would otherwise be repeated for every few keys.
            self.table.reserve(self.table.len() / 4, rehash);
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
