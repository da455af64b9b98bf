//! What happens in one round: little more than a typical latency, or longer if that holds few requests.

use super::typical::SHORTEST;
use crate::control::Outcome;

/// In typical latencies.
const LENGTH: f64 = 1.4;
/// A round wants about this many requests that are no cache hits.
const REQUESTS: f64 = 20.0;
/// With fewer, it ends after this many typical latencies.
const LONGEST: f64 = 8.0;

#[derive(Default)]
pub struct Round {
    started: f64,
    /// The requests in flight, summed over time.
    area: f64,
    answered: f64,
    abandoned: f64,
    latencies: f64,
    refused: f64,
}

/// A finished round.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub seconds: f64,
    /// The mean number in flight.
    pub held: f64,
    /// Answers a second.
    pub throughput: f64,
    /// The mean latency by Little's law, which is ahead of the answers when latency changes.
    pub latency: f64,
    /// That of the requests that ended.
    pub sampled: f64,
    /// The part of those that were abandoned, if there were enough to tell.
    pub abandoned: f64,
    /// The part of the requests that were refused.
    pub shed: f64,
}

impl Round {
    pub fn new(now: f64) -> Self {
        Self { started: now, ..Self::default() }
    }

    pub fn pass(&mut self, seconds: f64, in_flight: f64) {
        self.area += seconds * in_flight;
    }

    pub fn note_arrival(&mut self, admitted: bool) {
        self.refused += f64::from(!admitted);
    }

    pub fn note_end(&mut self, outcome: Outcome, latency: f64, typical: f64) {
        self.answered += f64::from(outcome == Outcome::Ok);
        self.abandoned += f64::from(outcome == Outcome::Abandoned);
        self.latencies += latency.min(3.0 * typical);
    }

    /// What it came to, if it is over.
    pub fn reading(&self, now: f64, typical: f64) -> Option<Reading> {
        let (seconds, ended) = (now - self.started, self.answered + self.abandoned);
        let is_small = self.area < REQUESTS * typical && seconds < LONGEST * typical;
        // While the workers are stuck, a cache may go on answering.
        let is_stuck = self.latencies < 0.2 * self.area && seconds < 5.0 * LONGEST * typical;
        if self.answered == 0.0 || seconds < LENGTH * typical || is_small || is_stuck {
            return None;
        }
        let (sampled, refused) = ((self.latencies / ended).max(SHORTEST), self.refused);
        Some(Reading {
            seconds,
            held: self.area / seconds,
            throughput: self.answered / seconds,
            latency: (self.area / ended).clamp(0.8 * sampled, 3.0 * sampled),
            sampled,
            abandoned: if self.abandoned >= 3.0 { self.abandoned / ended } else { 0.0 },
            shed: refused / (refused + ended),
        })
    }
}
