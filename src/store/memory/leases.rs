use std::collections::BTreeMap;

use crate::time::Micros;

/// A ledger whose entries have ids, so that any one of them can be taken out.
#[derive(Clone, Debug, Default)]
pub(super) struct Leases {
    /// Counts by expiry and id.
    open: BTreeMap<(Micros, u64), u64>,
    sum: u64,
    /// The expiry of the entry that stands for leases known only by their number.
    unknown: Micros,
}

impl Leases {
    pub fn used(&self) -> u64 {
        self.sum
    }

    /// The memory that it takes in a box, with its tree's nodes half full.
    pub fn bytes(&self) -> usize {
        352 + 48 * self.open.len()
    }

    /// Expiries, ids and counts.
    pub fn iter(&self) -> impl Iterator<Item = (Micros, u64, u64)> {
        self.open.iter().map(|(&(expires, id), &count)| (expires, id, count))
    }

    pub fn expires(&self) -> Option<Micros> {
        self.open.last_key_value().map(|((expires, _), _)| *expires)
    }

    pub fn drop_expired(&mut self, now: Micros) {
        while let Some(oldest) = self.open.first_entry().filter(|entry| entry.key().0 <= now) {
            self.sum -= oldest.remove();
        }
    }

    pub fn add(&mut self, expires: Micros, id: u64, count: u64) {
        *self.open.entry((expires, id)).or_default() += count;
        self.sum += count;
    }

    /// Whether the lease was open.
    pub fn release(&mut self, expires: Micros, id: u64) -> bool {
        self.open.remove(&(expires, id)).inspect(|count| self.sum -= count).is_some()
    }

    /// Makes the sum `total`, by dropping the oldest leases or with one entry for those not known.
    pub fn make_up(&mut self, total: u64, expires: Micros) {
        self.release(self.unknown, 0);
        while let Some(oldest) = self.open.first_entry().filter(|_| self.sum > total) {
            self.sum -= oldest.remove();
        }
        if self.sum < total {
            self.unknown = expires;
            self.add(expires, 0, total - self.sum);
        }
    }

    /// When at most `room` is left open, if nothing is released before.
    pub fn down_to(&self, room: u64) -> Option<Micros> {
        let mut left = self.sum;
        let needed = self.open.iter().take_while(|(_, count)| {
            let over = left > room;
            left -= **count;
            over
        });
        needed.last().map(|((expires, _), _)| *expires)
    }
}
