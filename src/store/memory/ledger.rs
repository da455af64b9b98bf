use smallvec::SmallVec;

use crate::store::{LedgerShape, MAX_COUNT};
use crate::time::{Period, UnixTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    /// When the count is gone, fading included.
    pub expires: UnixTime,
    pub count: u64,
}

/// Counts that expire, oldest first, with their running sum.
#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    entries: SmallVec<Entry, 3>,
    /// How many entries at the front are gone. They are removed in bulk, which keeps each call's
    /// share of that work constant.
    gone: usize,
    sum: u64,
}

impl Ledger {
    pub fn entries(&self) -> &[Entry] {
        &self.entries[self.gone..]
    }

    /// When the last count is gone.
    pub fn expires(&self) -> Option<UnixTime> {
        self.entries().last().map(|newest| newest.expires)
    }

    /// The memory that it takes in a box.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + if self.entries.spilled() { self.entries.capacity() * size_of::<Entry>() } else { 0 }
    }

    pub fn sum(&self) -> u64 {
        self.sum
    }

    pub fn is_long(&self) -> bool {
        self.entries.spilled()
    }

    /// Halves it by joining neighbours. Counts then expire late, but never early.
    pub fn coarsen(&mut self) {
        let join = |pair: &[Entry]| Entry {
            expires: pair[pair.len() - 1].expires,
            count: pair.iter().map(|it| it.count).sum(),
        };
        *self = self.entries().chunks(2).map(join).collect();
        self.entries.shrink_to_fit();
    }

    /// Appends an entry that expires no sooner than the others.
    fn push(&mut self, entry: Entry) {
        self.sum += entry.count;
        self.entries.push(entry);
    }

    pub fn drop_expired(&mut self, now: UnixTime) {
        while let Some(oldest) = self.entries().first().filter(|entry| entry.expires <= now) {
            self.sum -= oldest.count;
            self.gone += 1;
        }
        if self.gone > self.entries().len() {
            self.entries.drain(..std::mem::take(&mut self.gone));
            if self.entries.spilled() && self.entries.len() < self.entries.capacity() / 8 {
                self.entries.shrink_to_fit();
            }
        }
    }

    pub fn used(&self, shape: &LedgerShape, now: UnixTime) -> u64 {
        match self.entries().first() {
            Some(oldest) if oldest.expires - now <= shape.fade => {
                self.sum - oldest.count
                    + scale(fading(oldest, shape), oldest.expires - now, shape.fade)
            }
            _ => self.sum,
        }
    }

    pub fn fits(&self, shape: &LedgerShape, now: UnixTime, cost: u64) -> bool {
        self.used(shape, now).saturating_add(cost) <= shape.capacity
    }

    pub fn add(&mut self, shape: &LedgerShape, now: UnixTime, cost: u64) {
        let count = cost.min(MAX_COUNT - self.sum);
        if count == 0 {
            return;
        }
        let expires = shape.expiry.resolve(now, self.expires()) + shape.fade;
        match self.entries[self.gone..].last_mut() {
            Some(newest) if newest.expires >= expires => {
                newest.count += count;
                self.sum += count;
            }
            _ => self.push(Entry { expires, count }),
        }
    }

    /// Takes back the newest counts first.
    pub fn refund(&mut self, mut amount: u64) {
        while let Some(newest) = self.entries[self.gone..].last_mut() {
            let taken = amount.min(newest.count);
            newest.count -= taken;
            self.sum -= taken;
            amount -= taken;
            if newest.count > 0 {
                return;
            }
            self.entries.pop();
        }
    }

    pub fn reset_in(&self, shape: &LedgerShape, now: UnixTime) -> Period {
        let newest = self.expires().map(|end| end.saturating_sub(shape.fade));
        newest.filter(|&end| end > now).unwrap_or_else(|| shape.expiry.resolve(now, None)) - now
    }

    /// How long until `cost` fits.
    pub fn ready_in(&self, shape: &LedgerShape, now: UnixTime, cost: u64) -> Period {
        let Some(room) = shape.capacity.checked_sub(cost) else { return Period::NEVER };
        let (mut newer, mut ready) = (self.sum, now);
        for entry in self.entries() {
            if newer <= room {
                break;
            }
            newer -= entry.count;
            // A fading count weighs little enough some time before it is gone.
            let early = room.checked_sub(newer).map_or(Period::ZERO, |weight| {
                let bound = u128::from(weight + 1) * shape.fade.as_wide_micros();
                let early = bound.saturating_sub(1) / u128::from(fading(entry, shape).max(1));
                Period::from_micros(early as u64)
            });
            ready = entry.expires.saturating_sub(early);
        }
        ready.since(now)
    }
}

impl FromIterator<Entry> for Ledger {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut ledger = Self::default();
        entries.into_iter().for_each(|entry| ledger.push(entry));
        ledger
    }
}

/// What a count fades from. A larger one would outweigh the limit for all of the next window.
fn fading(entry: &Entry, shape: &LedgerShape) -> u64 {
    entry.count.min(2 * shape.capacity)
}

/// `count × part / whole`, rounded down, for a `part` up to `whole`.
fn scale(count: u64, part: Period, whole: Period) -> u64 {
    (u128::from(count) * part.as_wide_micros() / whole.as_wide_micros()) as u64
}
