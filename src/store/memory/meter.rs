use crate::store::{MAX_COUNT, MeterShape};
use crate::time::{MAX_WINDOW, Micros};

/// A level that would take longer than this to drain is forgotten then.
const LONGEST_DRAIN: Micros = 2 * MAX_WINDOW;

/// A level that drains at a rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Meter {
    /// Hits times the shape's `per`. In this unit a microsecond drains exactly the shape's `drain`,
    /// so no fraction of a hit is ever lost.
    pub level: u128,
    pub updated: Micros,
    /// When the level is gone, at the rate last seen.
    pub expires: Micros,
}

impl Meter {
    /// Brings the level up to `now`, at a rate that may have changed.
    pub fn drain(&mut self, shape: &MeterShape, now: Micros) {
        let drained_in = |time: Micros| u128::from(time) * u128::from(shape.drain);
        let level = if now < self.expires {
            // A lowered limit must not turn what the old one allowed into ages of debt: the meter
            // is at most a window behind, or as long as it was going to be anyway.
            let most =
                drained_in(self.expires - now).max(level(shape, shape.capacity + shape.drain));
            self.level.saturating_sub(drained_in(now.saturating_sub(self.updated))).min(most)
        } else {
            0
        };
        self.updated = now;
        self.set(shape, level);
    }

    pub fn whole_hits(&self, shape: &MeterShape) -> u64 {
        (self.level / u128::from(shape.per)) as u64
    }

    pub fn used(&self, shape: &MeterShape) -> u64 {
        divide_up(self.level, shape.per)
    }

    pub fn empty_in(&self) -> Micros {
        self.expires - self.updated
    }

    pub fn fits(&self, shape: &MeterShape, ahead: u64, cost: u64) -> bool {
        highest_level(shape, ahead, cost).is_some_and(|highest| self.level <= highest)
    }

    pub fn add(&mut self, shape: &MeterShape, cost: u64) {
        self.set(shape, (self.level + level(shape, cost)).min(level(shape, MAX_COUNT)));
    }

    pub fn refund(&mut self, shape: &MeterShape, amount: u64) {
        self.set(shape, self.level.saturating_sub(level(shape, amount)));
    }

    /// How long until `cost` fits. For one that never will, it is at least a window.
    pub fn ready_in(&self, shape: &MeterShape, ahead: u64, cost: u64) -> Micros {
        match highest_level(shape, ahead, cost) {
            Some(highest) => time_to_drain(shape, self.level.saturating_sub(highest)),
            None => self.empty_in().max(shape.per),
        }
    }

    fn set(&mut self, shape: &MeterShape, level: u128) {
        self.level = level;
        self.expires = self.updated + time_to_drain(shape, level);
    }
}

fn level(shape: &MeterShape, hits: u64) -> u128 {
    u128::from(hits) * u128::from(shape.per)
}

/// The highest level at which `cost` fits behind `ahead`, if there is one.
fn highest_level(shape: &MeterShape, ahead: u64, cost: u64) -> Option<u128> {
    let room = level(shape, shape.capacity.checked_sub(cost)?);
    let in_time = match shape.max_wait {
        Some(wait) if cost > 0 => u128::from(wait) * u128::from(shape.drain),
        _ => u128::MAX,
    };
    room.min(in_time).checked_sub(level(shape, ahead))
}

fn time_to_drain(shape: &MeterShape, level: u128) -> Micros {
    match (level, shape.drain) {
        (0, _) => 0,
        (_, 0) => LONGEST_DRAIN,
        _ => divide_up(level, shape.drain).min(LONGEST_DRAIN),
    }
}

/// Levels nearly always fit in 64 bits, where division is several times faster.
fn divide_up(level: u128, by: u64) -> u64 {
    match u64::try_from(level) {
        Ok(level) => level.div_ceil(by),
        Err(_) => level.div_ceil(by.into()).try_into().unwrap_or(u64::MAX),
    }
}
