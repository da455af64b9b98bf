//! Moves the rate by a fixed step at a fixed interval. It is easy to predict, and slow.

use crate::control::report::Reading;
use crate::time::Micros;

pub struct Step {
    size: f64,
    interval: Micros,
    target: f64,
    /// Time that has not yet made a whole interval.
    carried: Micros,
}

impl Step {
    pub fn new(size: f64, interval: Micros, target: f64) -> Self {
        Self { size, interval, target, carried: 0 }
    }

    pub fn next(&mut self, rate: f64, elapsed: Micros, reading: Option<Reading>) -> f64 {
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
