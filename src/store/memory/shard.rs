//! The counters under one lock.
//!
//! They lie side by side in small blocks, and a hash table holds only their places. A table of the
//! counters themselves would be half empty after each doubling.

use prefetch_index::prefetch_index;

use super::{budget::Budget, counter::Counter, slot::Slot, table::Table};
use crate::store::{Key, Owner, Shape};
use crate::time::UnixTime;

/// So many records fill one of the allocator's sizes, 1,280 bytes.
const BLOCK: usize = 31;
/// A smaller table would be swept for nearly every new key.
const LEAST_KEYS: usize = 12;
/// What a record takes with its usual part of the table.
const RECORD_BYTES: usize = size_of::<Record>() + 9;

#[derive(Default)]
pub(super) struct Shard {
    places: Table,
    blocks: Blocks,
    len: u32,
}

#[derive(Default)]
#[expect(clippy::vec_box, reason = "one vector would have to double")]
struct Blocks(Vec<Box<[Record; BLOCK]>>);

/// Its fields are bytes, so that it needs no padding.
#[derive(Default)]
#[repr(C)]
pub(super) struct Record {
    key: [[u8; 8]; 2],
    pub slot: Slot,
    owner: [u8; 2],
}

const _: () = assert!(size_of::<Record>() == 41);

/// Where a counter was taken from, and the memory that it held outside its record.
#[derive(Clone, Copy)]
pub(super) struct Taken {
    place: Option<u32>,
    heap_bytes: usize,
}

impl Shard {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.blocks.0.iter().flat_map(|block| block.iter()).take(self.len())
    }

    /// Starts to load what says where a key is.
    #[inline]
    pub fn prefetch_place(&self, key: Key) {
        self.places.prefetch(hash(key));
        prefetch_index(&self.blocks.0, 0);
    }

    /// Starts to load both ends of the record that is probably the key's, or that it would get.
    #[inline]
    pub fn prefetch_record(&self, key: Key) {
        let place = self.places.find(hash(key), |_| true).unwrap_or(self.len) as usize;
        if let Some(block) = self.blocks.0.get(place / BLOCK) {
            let record = &block[place % BLOCK];
            prefetch_index(record.key.as_slice(), 0);
            prefetch_index(record.owner.as_slice(), 1);
        }
    }

    /// Takes a counter out, until [`put`](Self::put) brings it back. Nothing may be swept meanwhile.
    #[inline(always)]
    pub fn take(&mut self, key: Key, shape: &Shape, now: UnixTime) -> (Counter, Taken) {
        let (place, mut absent) = (self.find(key), Slot::Empty);
        let slot = place.map_or(&mut absent, |place| &mut self.blocks.get_mut(place).slot);
        let heap_bytes = slot.heap_bytes();
        (slot.open(shape, now), Taken { place, heap_bytes })
    }

    /// Stores a counter, and says whether the shard has grown. A new one is kept only if it holds
    /// something.
    #[inline]
    pub fn put(
        &mut self,
        key: Key,
        owner: Owner,
        slot: Slot,
        taken: Taken,
        budget: &Budget,
    ) -> bool {
        let Some(place) = taken.place else {
            return !matches!(slot, Slot::Empty) && self.push(key, owner, slot, budget);
        };
        let (record, before, after) =
            (self.blocks.get_mut(place), taken.heap_bytes, slot.heap_bytes());
        record.slot = slot;
        if after != before {
            budget.hold(record.owner(), before, after);
            budget.resize(before, after);
        }
        if owner != record.owner() && owner != Owner::UNKNOWN {
            budget.transfer(record.owner(), owner, record.bytes());
            record.owner = owner.0.to_ne_bytes();
        }
        after > before
    }

    /// Stores a counter in place of whatever has its key.
    pub fn replace(&mut self, key: Key, owner: Owner, slot: Slot, budget: &Budget) {
        let place = self.find(key);
        let heap_bytes = place.map_or(0, |place| self.blocks.get(place).slot.heap_bytes());
        self.put(key, owner, slot, Taken { place, heap_bytes }, budget);
    }

    /// Lets new keys push out idle ones before the table doubles.
    pub fn make_room(&mut self, now: UnixTime, budget: &Budget) {
        if self.len() == self.places.capacity() {
            self.sweep(now, budget);
        }
    }

    pub fn sweep(&mut self, now: UnixTime, budget: &Budget) {
        self.retain(budget, |record| record.slot.expires() > now);
    }

    /// Drops the records that `keep` does not, and gives their memory back. It may shrink the others.
    pub fn retain(&mut self, budget: &Budget, mut keep: impl FnMut(&mut Record) -> bool) {
        let (mut kept, mut before, mut after) = (0, self.own_bytes(), 0);
        for place in 0..self.len() as u32 {
            let record = self.blocks.get_mut(place);
            let (held, stays) = (record.bytes(), keep(record));
            let left = if stays { record.bytes() } else { 0 };
            if left != held {
                budget.hold(record.owner(), held, left);
                (before, after) =
                    (before + held - RECORD_BYTES, after + left.saturating_sub(RECORD_BYTES));
            }
            if !stays {
                *record = Record::default();
            } else if place != kept {
                *self.blocks.get_mut(kept) = std::mem::take(record);
            }
            kept += u32::from(stays);
        }
        if kept as usize != self.len() || self.len() == self.places.capacity() {
            self.reindex(kept, kept.div_ceil(7));
        }
        budget.resize(before, after + self.own_bytes());
    }

    #[inline]
    fn find(&self, key: Key) -> Option<u32> {
        self.prefetch_place(key);
        self.places.find(hash(key), |place| self.blocks.get(place).key() == key)
    }

    fn push(&mut self, key: Key, owner: Owner, slot: Slot, budget: &Budget) -> bool {
        let (place, before) = (self.len() as u32, self.own_bytes());
        if self.len() == self.places.capacity() {
            self.reindex(place, 1);
        }
        if self.len() == self.blocks.0.len() * BLOCK {
            self.blocks.0.push(std::array::from_fn(|_| Record::default()).into());
        }
        let record = self.blocks.get_mut(place);
        *record = Record { key: key.0.map(u64::to_ne_bytes), owner: owner.0.to_ne_bytes(), slot };
        budget.hold(owner, 0, record.bytes());
        let heap_bytes = record.slot.heap_bytes();
        self.places.insert(hash(key), place);
        self.len += 1;
        let after = self.own_bytes() + heap_bytes;
        if after != before {
            budget.resize(before, after);
        }
        after != before || self.len() == self.places.capacity()
    }

    /// Keeps the first `count` records, and makes room in the table for at least so many `more`.
    fn reindex(&mut self, count: u32, more: u32) {
        self.len = count;
        self.blocks.0.truncate(self.len().div_ceil(BLOCK));
        self.blocks.0.shrink_to(2 * self.blocks.0.len());
        let room = (count + more) as usize;
        self.places.reset(if room == 0 { 0 } else { room.max(LEAST_KEYS) });
        for place in 0..count {
            self.places.insert(hash(self.blocks.get(place).key()), place);
        }
    }

    /// Without what the slots hold.
    fn own_bytes(&self) -> usize {
        self.places.bytes() + self.blocks.0.len() * (size_of::<[Record; BLOCK]>() + 24)
    }
}

impl Blocks {
    #[inline]
    fn get(&self, place: u32) -> &Record {
        &self.0[place as usize / BLOCK][place as usize % BLOCK]
    }

    #[inline]
    fn get_mut(&mut self, place: u32) -> &mut Record {
        &mut self.0[place as usize / BLOCK][place as usize % BLOCK]
    }
}

impl Record {
    #[inline]
    pub fn key(&self) -> Key {
        Key(self.key.map(u64::from_ne_bytes))
    }

    #[inline]
    pub fn owner(&self) -> Owner {
        Owner(u16::from_ne_bytes(self.owner))
    }

    pub fn bytes(&self) -> usize {
        RECORD_BYTES + self.slot.heap_bytes()
    }
}

/// A key is a hash already. Its other half chose the shard.
fn hash(key: Key) -> u64 {
    key.0[1]
}
