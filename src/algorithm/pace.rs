//! Holds hits to a rate that changes all the time, as a controller's does.
//!
//! The meter holds time and not hits: each hit adds the time that it is worth at the current rate.
//! A full meter therefore stays full when the rate rises, and drains as soon when the rate falls.

use crate::store::{MeterShape, Shape};
use crate::time::Period;

/// Picoseconds, so that a hit is worth a whole number of units at any rate.
const UNITS_PER_MICRO: u64 = 1_000_000;

/// The most time that one cost is worth.
const LONGEST: Period = Period::from_secs(100);

/// The meter and the cost in it for `hits` at `rate`, when hits may come `burst` ahead of time.
pub(crate) fn pace(hits: u64, rate: f64, burst: Period) -> (Shape<'static>, u64) {
    let worth = hits as f64 / rate * units(Period::SECOND) as f64;
    let cost = (worth as u64).min(units(LONGEST));
    // The cost widens the meter, or a large one would never fit.
    let capacity = units(burst) + cost;
    let (drain, per) = (UNITS_PER_MICRO, Period::MICROSECOND);
    (Shape::Meter(MeterShape { capacity, drain, per, max_wait: None }), cost)
}

fn units(time: Period) -> u64 {
    time.as_micros() * UNITS_PER_MICRO
}
