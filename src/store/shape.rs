use crate::time::{Calendar, Micros};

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
    pub fade: Micros,
}

/// A ledger whose entries can be released one by one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeaseShape {
    pub capacity: u64,
    pub lifetime: Micros,
    /// The entry to open or release.
    pub id: u64,
}

/// A level that drains by `drain` hits every `per`, added to while it fits the capacity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MeterShape {
    pub capacity: u64,
    pub drain: u64,
    pub per: Micros,
    /// A cost fits only if the level before it drains within this time.
    pub max_wait: Option<Micros>,
}

/// When a count expires. It is a rule and not an instant, because the store has the clock.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expiry<'a> {
    /// This long after it was added.
    After(Micros),
    /// With the counts already there, else this long after it was added.
    WithOpenEntry(Micros),
    /// One `period` after the start of its slice. Periods are counted from the Unix epoch.
    Aligned { period: Micros, slices: u64 },
    /// At the end of the calendar's current window.
    Calendar(&'a Calendar),
}

impl Shape<'_> {
    pub fn capacity(&self) -> u64 {
        match self {
            Self::Ledger(ledger) => ledger.capacity,
            Self::Leases(leases) => leases.capacity,
            Self::Meter(meter) => meter.capacity,
        }
    }
}

impl Expiry<'_> {
    /// When a count that is added `now` expires; `open` is the expiry of the newest one there.
    pub fn resolve(self, now: Micros, open: Option<Micros>) -> Micros {
        match self {
            Self::After(lifetime) => now + lifetime,
            Self::WithOpenEntry(lifetime) => open.unwrap_or(now + lifetime),
            Self::Aligned { period, slices: 1 } => now - now % period + period,
            Self::Aligned { period, slices } => {
                let elapsed = now % period;
                let slice = elapsed * slices / period;
                now - elapsed + (slice * period).div_ceil(slices) + period
            }
            Self::Calendar(calendar) => calendar.end_of_window(now),
        }
    }
}
