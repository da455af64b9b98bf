//! Finds a backend's capacity as the hits that it was given, over the time that they kept it busy.

use crate::control::law::{Span, mean::Mean};

/// The past counts for the time of so many hits, within these bounds in seconds.
const HITS_AVERAGED: f64 = 60.0;
const SECONDS_AVERAGED: (f64, f64) = (10.0, 120.0);
/// Fewer hits say nothing of capacity.
const LEAST_HITS: f64 = 6.0;
/// A reading above this may hide a queue.
const SATURATED: f64 = 0.97;
/// Chance alone saturates a backend for many requests. The rate is halved once that has lasted for so
/// many, and for so many seconds.
const PATIENCE: (f64, f64) = (100.0, 1.5);
const DEEPEST_CUT: f64 = 0.05;
/// How much a reading below the target adds, to make up for the cuts.
const CATCHING_UP: f64 = 0.6;

pub struct Average {
    target: f64,
    rate: f64,
    /// Hits for each busy second.
    work: Mean,
    busy: Mean,
    /// Since saturation began: the hits that the backend should have served, and the seconds.
    saturated: (f64, f64),
}

impl Average {
    pub fn new(target: f64, rate: f64) -> Self {
        Self { target, rate, work: Mean::default(), busy: Mean::default(), saturated: (0.0, 0.0) }
    }

    pub fn is_saturated(&self) -> bool {
        self.saturated.1 > 0.0
    }

    /// It is infinite while it is unknown.
    pub fn capacity(&self) -> f64 {
        if self.work.sum < LEAST_HITS { f64::INFINITY } else { self.work.value() }
    }

    pub fn next(&mut self, span: Span, busy: f64) -> f64 {
        // All that a queue holds is served before it ends, so none of that time may be forgotten.
        let is_saturated = busy > SATURATED.max((1.0 + self.target) / 2.0);
        if !is_saturated {
            let seconds = HITS_AVERAGED / self.work.value().max(1e-9);
            self.work.shorten(seconds.clamp(SECONDS_AVERAGED.0, SECONDS_AVERAGED.1));
        }
        self.work.add(span.admitted, busy * span.seconds);
        self.busy.shorten(SECONDS_AVERAGED.0);
        self.busy.add(busy * span.seconds, span.seconds);
        let capacity = self.capacity();
        let (hits, seconds) = self.saturated;
        self.saturated = match is_saturated {
            true => (hits + self.work.value() * span.seconds, seconds + span.seconds),
            false => (0.0, 0.0),
        };
        if capacity.is_finite() {
            let overdue = (self.saturated.0 / PATIENCE.0).min(self.saturated.1 / PATIENCE.1);
            let cut = (1.0 / (1.0 + overdue * overdue)).max(DEEPEST_CUT);
            let spare = 1.0 + CATCHING_UP * (self.target - busy).max(0.0);
            let rate = self.target * capacity * spare * cut;
            // A backend that is far from full may be busy with other things than our hits.
            let is_far_from_full = self.busy.value() < self.target / 2.0;
            self.rate = if is_far_from_full { rate.max(self.rate) } else { rate };
        }
        self.rate
    }
}
