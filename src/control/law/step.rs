//! Moves the rate by a fixed step at a fixed interval. It is easy to predict, and slow.

use crate::control::report::Reading;
use crate::time::Period;

pub struct Step {
    size: f64,
    interval: Period,
    target: f64,
    /// Time that has not yet made a whole interval.
    carried: Period,
}

impl Step {
    pub fn new(size: f64, interval: Period, target: f64) -> Self {
        Self { size, interval, target, carried: Period::ZERO }
    }

    pub fn next(&mut self, rate: f64, elapsed: Period, reading: Option<Reading>) -> f64 {
        let time = self.carried + elapsed;
        self.carried = time % self.interval;
        let distance = self.size * (time / self.interval) as f64;
        match reading {
            Some(reading) if reading.value > if reading.is_load { rate } else { self.target } => {
                rate - distance
            }
            Some(_) => rate + distance,
            None => rate,
        }
    }
}
