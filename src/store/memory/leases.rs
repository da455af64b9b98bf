use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::time::UnixTime;

/// Most keys have no more leases than this, and need no tree.
const FEW: usize = 4;

/// A lease's expiry and id.
type Name = (UnixTime, u64);

/// A ledger whose entries have ids, so that any one of them can be taken out.
#[derive(Clone, Debug, Default)]
pub(super) struct Leases {
    /// The counts of the leases that expire last, in order.
    newest: SmallVec<(Name, u64), FEW>,
    /// Those that expire before all of `newest`.
    older: BTreeMap<Name, u64>,
    sum: u64,
    /// The expiry of the entry that stands for leases known only by their number.
    unknown: UnixTime,
}

impl Leases {
    pub fn used(&self) -> u64 {
        self.sum
    }

    /// The memory that it takes in a box, with its tree's nodes half full.
    pub fn bytes(&self) -> usize {
        160 + if self.older.is_empty() { 0 } else { 320 + 48 * self.older.len() }
    }

    /// Expiries, ids and counts, the oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (UnixTime, u64, u64)> {
        let older = self.older.iter().map(|(name, count)| (*name, *count));
        older.chain(self.newest.iter().copied()).map(|((expires, id), count)| (expires, id, count))
    }

    pub fn expires(&self) -> Option<UnixTime> {
        self.iter().next_back().map(|(expires, ..)| expires)
    }

    pub fn drop_expired(&mut self, now: UnixTime) {
        while let Some((expires, id)) = self.oldest().filter(|(expires, _)| *expires <= now) {
            self.release(expires, id);
        }
    }

    pub fn add(&mut self, expires: UnixTime, id: u64, count: u64) {
        let name = (expires, id);
        self.sum += count;
        let place = match self.newest.binary_search_by_key(&name, |(name, _)| *name) {
            Ok(place) => return self.newest[place].1 += count,
            Err(place) => place,
        };
        let is_full = self.newest.len() == FEW;
        if place == 0 && (is_full || self.older.last_key_value().is_some_and(|it| name <= *it.0)) {
            *self.older.entry(name).or_default() += count;
            return;
        }
        if is_full {
            self.older.extend([self.newest.remove(0)]);
        }
        self.newest.insert(place - usize::from(is_full), (name, count));
    }

    /// Whether the lease was open.
    pub fn release(&mut self, expires: UnixTime, id: u64) -> bool {
        let count = match self.newest.iter().position(|(name, _)| *name == (expires, id)) {
            Some(place) => Some(self.newest.remove(place).1),
            None => self.release_older((expires, id)),
        };
        count.inspect(|count| self.sum -= count).is_some()
    }

    /// Releases a lease whose expiry is not known. Such a lease is among the newest, if it is there.
    pub fn cancel(&mut self, id: u64) -> bool {
        let found = self.iter().rfind(|(_, other, _)| *other == id);
        found.is_some_and(|(expires, ..)| self.release(expires, id))
    }

    /// Makes the sum `total`, by dropping the oldest leases or with one entry for those not known.
    pub fn make_up(&mut self, total: u64, expires: UnixTime) {
        self.release(self.unknown, 0);
        while let Some((expires, id)) = self.oldest().filter(|_| self.sum > total) {
            self.release(expires, id);
        }
        if self.sum < total {
            self.unknown = expires;
            self.add(expires, 0, total - self.sum);
        }
    }

    /// When at most `room` is left open, if nothing is released before.
    pub fn down_to(&self, room: u64) -> Option<UnixTime> {
        let mut left = self.sum;
        let needed = self.iter().take_while(|(.., count)| {
            let over = left > room;
            left -= count;
            over
        });
        needed.last().map(|(expires, ..)| expires)
    }

    fn oldest(&self) -> Option<Name> {
        let older = self.older.first_key_value().map(|(name, _)| *name);
        older.or_else(|| Some(self.newest.first()?.0))
    }

    fn release_older(&mut self, name: Name) -> Option<u64> {
        let count = self.older.remove(&name);
        // An emptied tree keeps its root.
        if self.older.is_empty() {
            self.older.clear();
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_any_number_of_leases_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut leases, mut model) = (Leases::default(), BTreeMap::<Name, u64>::new());
        for step in 0..20_000 {
            let (expires, id) = (UnixTime::from_micros(random.u64(..6)), random.u64(..2));
            if random.u32(..100) < [15, 60][step / 100 % 2] {
                leases.add(expires, id, 2);
                *model.entry((expires, id)).or_default() += 2;
            } else {
                assert_eq!(leases.release(expires, id), model.remove(&(expires, id)).is_some());
            }
            assert!(leases.iter().eq(model.iter().map(|(name, count)| (name.0, name.1, *count))));
            assert_eq!(leases.used(), model.values().sum::<u64>());
        }
    }
}
