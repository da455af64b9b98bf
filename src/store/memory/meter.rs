use crate::store::{MAX_COUNT, MeterShape};
use crate::time::{MAX_WINDOW, Period, UnixTime};

/// A level that would take longer than this to drain is forgotten then.
const LONGEST_DRAIN: Period = MAX_WINDOW.saturating_mul(2);

/// A meter as it is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Level {
    /// Hits times the shape's `per`. In this unit a microsecond drains exactly the shape's `drain`,
    /// so no fraction of a hit is ever lost.
    pub amount: u128,
    pub updated: UnixTime,
    /// When the level is gone, at the rate last seen.
    pub expires: UnixTime,
}

/// A level that drains at a rate.
pub(super) struct Meter {
    level: Level,
    /// The whole of a level that is more than a window behind, after a cut or a large debt. A higher
    /// limit may come back, or be in force on another replica, so it stays until a hit is admitted.
    whole: Option<Level>,
}

impl Meter {
    /// Brings a level up to `now`, at a rate that may have changed.
    #[inline]
    pub fn drained(stored: Level, shape: &MeterShape, now: UnixTime) -> Self {
        let Level { amount, updated, expires } = stored;
        let left = stored.left(shape, now);
        // A lowered limit must not turn what the old one allowed into ages of debt: the meter is at
        // most a window behind, or as long as it was going to be anyway.
        let window_behind = level(shape, shape.capacity + shape.drain);
        if now >= expires || amount <= window_behind.max(drained_in(shape, expires.since(updated)))
        {
            return Self {
                level: Level::of(if now < expires { left } else { 0 }, shape, now),
                whole: None,
            };
        }
        let expires = expires.max(updated + time_to_drain(shape, window_behind));
        Self::partial(Level { expires, ..stored }, shape, now)
    }

    /// Shows as much of `whole` as drains before it expires.
    fn partial(whole: Level, shape: &MeterShape, now: UnixTime) -> Self {
        let most =
            if shape.drain == 0 { u128::MAX } else { drained_in(shape, whole.expires - now) };
        let amount = whole.left(shape, now).min(most);
        Self { level: Level { amount, updated: now, ..whole }, whole: Some(whole) }
    }

    #[inline]
    pub fn stored(&self) -> Level {
        self.whole.unwrap_or(self.level)
    }

    pub fn whole_hits(&self, shape: &MeterShape) -> u64 {
        (self.level.amount / shape.per.as_wide_micros()) as u64
    }

    pub fn used(&self, shape: &MeterShape) -> u64 {
        divide_up(self.level.amount, shape.per.as_micros())
    }

    pub fn empty_in(&self) -> Period {
        self.level.expires - self.level.updated
    }

    pub fn fits(&self, shape: &MeterShape, ahead: u64, cost: u64) -> bool {
        highest_level(shape, ahead, cost).is_some_and(|highest| self.level.amount <= highest)
    }

    pub fn add(&mut self, shape: &MeterShape, cost: u64) {
        if cost > 0 {
            let amount = raised(self.level.amount, shape, cost, MAX_COUNT);
            *self = Self { level: Level::of(amount, shape, self.level.updated), whole: None };
        }
    }

    /// Adds a cost that does not fit. Only the part up to `ceiling` is waited for, but all of it is
    /// stored, or its refund would take other hits with it.
    pub fn add_debt(&mut self, shape: &MeterShape, cost: u64, ceiling: u64) {
        let (stored, now) = (self.stored(), self.level.updated);
        let seen = raised(self.level.amount, shape, cost, ceiling.min(MAX_COUNT));
        let expires = now + time_to_drain(shape, seen);
        let amount = raised(stored.amount, shape, cost, MAX_COUNT);
        *self = Self::partial(Level { amount, expires, ..stored }, shape, now);
    }

    /// Whether it holds more than it shows.
    pub fn is_partial(&self) -> bool {
        self.whole.is_some()
    }

    pub fn refund(&mut self, shape: &MeterShape, hits: u64) {
        let stored = self.stored();
        let amount = stored.amount.saturating_sub(level(shape, hits));
        *self = Self::drained(Level { amount, ..stored }, shape, self.level.updated);
    }

    /// How long until `cost` fits.
    pub fn ready_in(&self, shape: &MeterShape, ahead: u64, cost: u64) -> Period {
        highest_level(shape, ahead, cost).map_or(Period::NEVER, |highest| {
            time_to_drain(shape, self.level.amount.saturating_sub(highest))
        })
    }
}

impl Level {
    fn of(amount: u128, shape: &MeterShape, now: UnixTime) -> Self {
        Self { amount, updated: now, expires: now + time_to_drain(shape, amount) }
    }

    fn left(&self, shape: &MeterShape, now: UnixTime) -> u128 {
        self.amount.saturating_sub(drained_in(shape, now.since(self.updated)))
    }
}

fn drained_in(shape: &MeterShape, time: Period) -> u128 {
    time.as_wide_micros() * u128::from(shape.drain)
}

fn raised(amount: u128, shape: &MeterShape, cost: u64, most: u64) -> u128 {
    (amount + level(shape, cost)).min(level(shape, most))
}

fn level(shape: &MeterShape, hits: u64) -> u128 {
    u128::from(hits) * shape.per.as_wide_micros()
}

/// The highest level at which `cost` fits behind `ahead`, if there is one.
fn highest_level(shape: &MeterShape, ahead: u64, cost: u64) -> Option<u128> {
    let room = level(shape, shape.capacity.checked_sub(cost)?);
    let in_time = match shape.max_wait {
        Some(wait) if cost > 0 => drained_in(shape, wait),
        _ => u128::MAX,
    };
    room.min(in_time).checked_sub(level(shape, ahead))
}

fn time_to_drain(shape: &MeterShape, level: u128) -> Period {
    match (level, shape.drain) {
        (0, _) => Period::ZERO,
        (_, 0) => LONGEST_DRAIN,
        _ => Period::from_micros(divide_up(level, shape.drain)).min(LONGEST_DRAIN),
    }
}

/// Levels nearly always fit in 64 bits, where division is several times faster.
fn divide_up(level: u128, by: u64) -> u64 {
    match u64::try_from(level) {
        Ok(level) => level.div_ceil(by),
        Err(_) => level.div_ceil(by.into()).try_into().unwrap_or(u64::MAX),
    }
}
