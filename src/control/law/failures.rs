//! Bounds the rate of a backend that rejects excess work.
//!
//! Each cut is a test. One that takes away about as many successes as failures is undone, and the
//! failures that led to it are tolerated from then on.

use super::{Span, mean::Mean};

/// A round lasts for at least so many requests, and for one latency.
const ROUND_REQUESTS: f64 = 25.0;
/// Failures must exceed what is tolerated by so many standard errors.
const SIGNIFICANCE: f64 = 3.0;
/// A cut leaves between these parts of what was admitted.
const CUTS: (f64, f64) = (0.5, 0.9);
/// A cut helps if this part of the requests that it took away would have failed, roughly.
const HELPFUL: f64 = 0.7;
/// What is left of a tolerance after each round, so that it is tested again.
const TOLERANCE_KEPT: f64 = 0.995;
/// Growth in the round after a cut, at least. It doubles each round.
const FIRST_GROWTH: f64 = 0.02;

pub struct Failures {
    target: f64,
    rates: (f64, f64),
    bound: f64,
    growth: f64,
    /// The part that fails whatever the rate.
    unrelated: f64,
    latency: f64,
    /// How much later still its readings may come.
    pub lag: f64,
    /// Seconds until readings describe the present bound.
    settling: f64,
    admitted: Mean,
    failed: Mean,
    /// The round before a cut that has not been judged.
    before_cut: Option<Round>,
}

struct Round {
    bound: f64,
    admitted: f64,
    failed: f64,
    standard_error: f64,
}

impl Failures {
    pub fn new(target: f64, bound: f64, rates: (f64, f64)) -> Self {
        Self {
            target,
            rates,
            bound,
            growth: FIRST_GROWTH,
            unrelated: 0.0,
            latency: 0.0,
            lag: 0.0,
            settling: 0.0,
            admitted: Mean::default(),
            failed: Mean::default(),
            before_cut: None,
        }
    }

    pub fn is_well(&self) -> bool {
        self.before_cut.is_none()
    }

    /// The bound, once the part `failed` of so many requests has failed.
    pub fn next(&mut self, span: Span, requests: f64, failed: f64, latency: f64) -> f64 {
        self.latency += 0.2 * (latency - self.latency);
        // A latency that is short beside the span spoils little of it.
        if self.settling > span.seconds / 4.0 {
            self.settling -= span.seconds;
            return self.bound;
        }
        self.admitted.add(span.admitted, span.seconds);
        self.failed.add(requests * failed, requests);
        if self.failed.weight >= ROUND_REQUESTS && self.admitted.weight >= self.latency {
            self.bound = self.end_round().clamp(self.rates.0, self.rates.1);
        }
        self.bound
    }

    fn end_round(&mut self) -> f64 {
        let (requests, failed) = (self.failed.weight, std::mem::take(&mut self.failed).value());
        let standard_error = (failed * (1.0 - failed) / requests).max(0.0).sqrt();
        let admitted = std::mem::take(&mut self.admitted).value();
        let round = Round { bound: self.bound, admitted, failed, standard_error };
        if let Some(before) = self.before_cut.take().filter(|it| !self.has_helped(it, &round)) {
            (self.unrelated, self.settling) = (before.failed.max(failed), self.latency + self.lag);
            return before.bound;
        }
        let noise = SIGNIFICANCE * standard_error;
        let has_passed = failed + 2.0 * noise + self.target < self.unrelated;
        self.unrelated *= if has_passed { 0.0 } else { TOLERANCE_KEPT };
        if failed - noise > self.unrelated + self.target && admitted > 0.0 {
            // The fewer requests a round has, the likelier a needless cut, so the sooner it must fade.
            self.growth = FIRST_GROWTH.max(0.5 / requests.sqrt());
            (self.before_cut, self.settling) = (Some(round), self.latency + self.lag);
            return admitted * ((1.0 - failed) / (1.0 - self.target)).clamp(CUTS.0, CUTS.1);
        }
        // More is about to be admitted, and the next round must not pair that with older failures.
        if admitted > 0.7 * self.bound {
            self.settling = self.lag;
        }
        let grown = self.bound * (1.0 + self.growth);
        self.growth = (2.0 * self.growth).min(1.0);
        grown
    }

    fn has_helped(&self, before: &Round, after: &Round) -> bool {
        // A reporter has measured its rate over requests of its own, so ours tell nothing of its error.
        let failed = after.failed + if self.lag > 0.0 { 0.0 } else { after.standard_error };
        let cut = (before.admitted / after.admitted).max(1.05);
        failed < self.target || 1.0 - failed > (1.0 - before.failed) * cut.powf(HELPFUL)
    }
}
