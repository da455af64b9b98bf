//! A shard's keys and slots: a dense list, and a hash index into it.
//!
//! A hash table of whole entries can only double, and would then be more than half empty.

use hashbrown::HashTable;

use super::slot::Slot;
use crate::store::Key;

const ENTRY_BYTES: usize = size_of::<(Key, Slot)>();
/// A place in the list, and the index's control byte.
const BUCKET_BYTES: usize = size_of::<u32>() + 1;

#[derive(Default)]
pub(super) struct Table {
    entries: Vec<(Key, Slot)>,
    index: HashTable<u32>,
}

impl Table {
    /// The most keys that fit in so many bytes. An index has a power of two of buckets, and is at
    /// most 7/8 full.
    pub fn capacity_within(bytes: usize) -> usize {
        let buckets = 1 << (bytes / (ENTRY_BYTES / 8 * 7 + BUCKET_BYTES)).max(16).ilog2();
        let with_twice = bytes.saturating_sub(2 * buckets * BUCKET_BYTES) / ENTRY_BYTES;
        with_twice.clamp(buckets / 8 * 7, buckets / 4 * 7).min(u32::MAX as usize)
    }

    pub fn entries(&self) -> &[(Key, Slot)] {
        &self.entries
    }

    pub fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    pub fn bytes(&self) -> usize {
        self.capacity() * ENTRY_BYTES + self.index.allocation_size()
    }

    #[inline]
    pub fn place_of(&self, key: Key) -> Option<usize> {
        let found = self.index.find(hash(key), |&place| self.entries[place as usize].0 == key);
        found.map(|&place| place as usize)
    }

    /// The slot of `key`, which was last seen at `place`.
    #[inline]
    pub fn slot(&mut self, key: Key, place: Option<usize>) -> Option<&mut Slot> {
        let unmoved = place.filter(|&place| self.entries.get(place).is_some_and(|it| it.0 == key));
        let place = unmoved.or_else(|| self.place_of(key))?;
        Some(&mut self.entries[place].1)
    }

    /// Adds a key that it lacks.
    pub fn push(&mut self, key: Key, slot: Slot) {
        self.entries.push((key, slot));
        self.index_from(self.entries.len() - 1);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Key, &mut Slot) -> bool) {
        self.entries.retain_mut(|(key, slot)| keep(key, slot));
        if self.entries.len() < self.index.len() {
            self.index.clear();
            self.index_from(0);
        }
    }

    /// `capacity` is at least its length.
    pub fn resize(&mut self, capacity: usize) {
        self.entries.reserve_exact(capacity - self.entries.len());
        self.entries.shrink_to(capacity);
        if !(capacity..=2 * capacity).contains(&self.index.capacity()) {
            self.index = HashTable::with_capacity(capacity);
            self.index_from(0);
        }
    }

    fn index_from(&mut self, first: usize) {
        let hash_at = |&place: &u32| hash(self.entries[place as usize].0);
        for place in first as u32..self.entries.len() as u32 {
            self.index.insert_unique(hash_at(&place), place, hash_at);
        }
    }
}

/// A key is a hash already. Its other half chose the shard.
fn hash(key: Key) -> u64 {
    key.0[1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_the_stated_capacity_fits_its_bytes_and_nearly_fills_them() {
        for bytes in (1_000..400_000).step_by(997) {
            let mut table = Table::default();
            table.resize(Table::capacity_within(bytes));
            // The index repeats its first 16 control bytes.
            assert!((bytes * 8 / 10..=bytes + 16).contains(&table.bytes()), "{bytes}");
        }
    }
}
