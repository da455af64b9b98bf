//! Bounds the rate of a backend that says how busy it is.
//!
//! A fast backend's readings are precise, but may be late or averaged, and each second of excess does
//! harm: [`Models`] suit it. A slow one's depend on a few requests, and only an [`Average`] of them
//! means anything.

mod average;
mod models;

use self::{average::Average, models::Models};
use super::Span;

/// The models take over above the second of these capacities, and give way below the first.
const FAST: (f64, f64) = (25.0, 40.0);

pub struct Utilization {
    target: f64,
    rates: (f64, f64),
    average: Average,
    models: Option<Models>,
    /// The highest rate so far. New models know too little to go far beyond it at once.
    highest: f64,
}

impl Utilization {
    pub fn new(target: f64, rate: f64, rates: (f64, f64)) -> Self {
        let models = (rate > FAST.1).then(|| Models::new(target, rates.0.max(1.0), rates.1));
        Self { target, rates, average: Average::new(target, rate), models, highest: rate }
    }

    pub fn is_well(&self) -> bool {
        !self.average.is_saturated()
    }

    /// Lets a second pass, in which `admitted` hits went to the backend.
    pub fn advance(&mut self, admitted: f64) {
        self.models.iter_mut().for_each(|models| models.advance(admitted));
    }

    pub fn next(&mut self, span: Span, busy: f64) -> f64 {
        let by_average = self.average.next(span, busy);
        let capacity = self.average.capacity();
        self.models.take_if(|_| capacity < FAST.0);
        let advice = self.models.as_mut().map_or(by_average, |models| models.observe(busy));
        let may_be_fast =
            capacity.min(self.rates.1) > FAST.1 && span.admitted > FAST.0 * span.seconds;
        if self.models.is_none() && may_be_fast && self.is_well() {
            self.models = Some(Models::new(self.target, self.rates.0.max(1.0), self.rates.1));
        }
        let rate = advice.min(2.0 * self.highest).min(self.rates.1);
        self.highest = self.highest.max(rate);
        rate
    }
}
