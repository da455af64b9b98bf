//! The latency of the request that holds a typical place in flight. It is the law's unit of time.
//!
//! In this moving average each answer weighs as much as it was long, up to a point. So cache hits
//! hardly lower it, and a few long polls hardly raise it.

/// An answer counts as at most this many times the average.
const LONGEST: f64 = 2.5;
/// It remembers this many answers more than twice those in flight.
const MEMORY: f64 = 16.0;
/// Until it has seen this many, it may have seen only the quick part of the traffic.
const SETTLED: f64 = 3000.0;
/// A request of less than this is hardly a stream.
const BRIEF: f64 = 0.25;
/// The clock tells no shorter time.
pub const SHORTEST: f64 = 1e-6;

#[derive(Default)]
pub struct TypicalLatency {
    seconds: f64,
    answers: f64,
    all_answers: f64,
}

impl TypicalLatency {
    pub fn get(&self) -> f64 {
        self.seconds
    }

    /// How many times as long a latency is, or less while that is uncertain.
    pub fn lengths(&self, latency: f64) -> f64 {
        let certainty =
            if latency < BRIEF { (self.all_answers / SETTLED).clamp(0.08, 1.0) } else { 1.0 };
        latency / self.seconds * certainty
    }

    pub fn set(&mut self, seconds: f64) {
        self.seconds = seconds.max(SHORTEST);
    }

    pub fn note(&mut self, latency: f64, in_flight: f64) {
        self.all_answers += 1.0;
        self.answers += if self.answers < 2.0 * in_flight + MEMORY { 1.0 } else { -0.25 };
        if self.answers < 8.0 {
            self.set(self.seconds.max(latency));
        }
        let latency = latency.min(LONGEST * self.seconds);
        let weight = latency / self.seconds / self.answers.max(4.0);
        self.set(self.seconds + weight * (latency - self.seconds));
    }
}
