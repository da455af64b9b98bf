use crate::time::{Calendar, Period, UnixTime};

/// The kind of state that a counter has, and how it ages.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape<'a> {
    Ledger(LedgerShape<'a>),
    Leases(LeaseShape),
    Meter(MeterShape),
}

/// Counts that expire, added to while their sum fits the capacity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LedgerShape<'a> {
    pub capacity: u64,
    pub expiry: Expiry<'a>,
    /// How long a count lingers after its expiry, losing its weight evenly.
    pub fade: Period,
}

/// A ledger whose entries can be released one by one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeaseShape {
    pub capacity: u64,
    pub lifetime: Period,
    /// The entry to open or release.
    pub id: u64,
    /// Others are queued for any room that there is, so no cost fits.
    pub behind_waiters: bool,
}

impl LeaseShape {
    /// The capacity that this call may use.
    pub fn room(&self) -> u64 {
        if self.behind_waiters { 0 } else { self.capacity }
    }
}

/// A level that drains by `drain` hits every `per`, added to while it fits the capacity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MeterShape {
    pub capacity: u64,
    pub drain: u64,
    pub per: Period,
    /// A cost fits only if the level before it drains within this time.
    pub max_wait: Option<Period>,
}

/// When a count expires. It is a rule and not an instant, because the store has the clock.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expiry<'a> {
    /// This long after it was added.
    After(Period),
    /// With the counts already there, else this long after it was added.
    WithOpenEntry(Period),
    /// One `period` after the start of its slice. Periods are counted from the Unix epoch.
    Aligned { period: Period, slices: u64 },
    /// At the end of the calendar's current window.
    Calendar(&'a Calendar),
}

impl Shape<'_> {
    pub fn capacity(&self) -> u64 {
        match self {
            Self::Ledger(ledger) => ledger.capacity,
            Self::Leases(leases) => leases.room(),
            Self::Meter(meter) => meter.capacity,
        }
    }
}

impl Expiry<'_> {
    /// When a count that is added `now` expires; `open` is the expiry of the newest one there.
    pub fn resolve(self, now: UnixTime, open: Option<UnixTime>) -> UnixTime {
        match self {
            Self::After(lifetime) => now + lifetime,
            Self::WithOpenEntry(lifetime) => open.unwrap_or(now + lifetime),
            Self::Aligned { period, slices: 1 } => now - now % period + period,
            Self::Aligned { period, slices } => {
                let elapsed = now % period;
                let slice = elapsed * slices / period;
                let start = (period * slice).as_micros().div_ceil(slices);
                now - elapsed + Period::from_micros(start) + period
            }
            Self::Calendar(calendar) => calendar.end_of_window(now),
        }
    }
}
