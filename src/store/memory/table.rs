//! Finds a record's place from its key's hash, usually in one cache line.
//!
//! It is a table with linear probing, and with no removal: a sweep moves the records, and so fills it
//! again. Hashes are keyed, so callers cannot build long runs.

use prefetch_index::prefetch_index;

const EMPTY: u32 = 0;

/// A power of two of entries, at most three quarters full. An entry holds a place plus one in the
/// bits that number the entries, and a part of the hash above them.
#[derive(Default)]
pub(super) struct Table(Box<[u32]>);

impl Table {
    /// Empties it, and makes room for so many places. It keeps its memory if that is about right: freed
    /// tables would leave the allocator with cold blocks to hand to calls.
    pub fn reset(&mut self, places: usize) {
        if (places..4 * places).contains(&self.capacity()) {
            self.0.fill(EMPTY);
        } else {
            *self = Self::with_capacity(places);
        }
    }

    fn with_capacity(places: usize) -> Self {
        let entries = if places == 0 { 0 } else { (places * 4).div_ceil(3).next_power_of_two() };
        Self(vec![EMPTY; entries].into())
    }

    pub fn capacity(&self) -> usize {
        self.0.len() / 4 * 3
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        prefetch_index(&self.0, self.start(hash));
    }

    /// The first place that was inserted with a hash like this one, and that `is_wanted`.
    #[inline]
    pub fn find(&self, hash: u64, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        let (mask, mut at) = (self.mask(), self.start(hash));
        loop {
            let entry = *self.0.get(at).filter(|entry| **entry != EMPTY)?;
            if entry & !mask == self.tag(hash) && is_wanted((entry & mask) - 1) {
                return Some((entry & mask) - 1);
            }
            at = (at + 1) & mask as usize;
        }
    }

    /// Places are inserted in order from 0, and stay below the capacity.
    #[inline]
    pub fn insert(&mut self, hash: u64, place: u32) {
        let mut at = self.start(hash);
        while self.0[at] != EMPTY {
            at = (at + 1) & self.mask() as usize;
        }
        self.0[at] = self.tag(hash) | (place + 1);
    }

    fn mask(&self) -> u32 {
        self.0.len().saturating_sub(1) as u32
    }

    fn start(&self, hash: u64) -> usize {
        (hash as u32 & self.mask()) as usize
    }

    fn tag(&self, hash: u64) -> u32 {
        (hash >> 32) as u32 & !self.mask()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_each_place_when_full_even_if_hashes_collide() {
        let mut random = fastrand::Rng::with_seed(1);
        for (capacity, bits) in
            [(0, u64::MAX), (14, 0), (14, 0xff), (3_000, 0xf0f), (3_000, u64::MAX)]
        {
            let mut table = Table::with_capacity(capacity);
            assert!(table.capacity() >= capacity);
            let hashes = Vec::from_iter((0..table.capacity()).map(|_| !(random.u64(..) & bits)));
            (0..).zip(&hashes).for_each(|(place, hash)| table.insert(*hash, place));
            for (place, hash) in (0..).zip(&hashes) {
                assert_eq!(table.find(*hash, |found| found == place), Some(place));
            }
            assert_eq!(table.find(u64::MAX, |_| false), None);
        }
    }
}
