//! What happens in one round: a typical latency, or longer if that holds few requests.

use super::typical::SHORTEST;
use crate::control::{Outcome, Priority};

/// A round wants about this many requests that are no cache hits.
const REQUESTS: f64 = 20.0;
/// With fewer, it ends after this many typical latencies.
const LONGEST: f64 = 8.0;
/// A tier is being shed when this part of it is refused.
const SHED_TIER: f64 = 0.1;

const CLAMP: f64 = 3.0;
const SHORTEST_ROUND: f64 = 1.4;
#[derive(Default)]
pub struct Round {
    started: f64,
    /// The requests in flight, summed over time.
    area: f64,
    answered: f64,
    abandoned: f64,
    latencies: f64,
    /// By tier.
    arrived: [f64; Priority::COUNT],
    refused: [f64; Priority::COUNT],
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

    pub fn note_arrival(&mut self, priority: Priority, admitted: bool) {
        self.arrived[priority as usize] += 1.0;
        self.refused[priority as usize] += f64::from(!admitted);
    }

    pub fn note_end(&mut self, outcome: Outcome, latency: f64, typical: f64) {
        self.answered += f64::from(outcome == Outcome::Ok);
        self.abandoned += f64::from(outcome == Outcome::Abandoned);
        self.latencies += latency.min(3.0 * typical);
    }

    /// The highest tier that is being shed, or else the lowest that came.
    pub fn marginal_tier(&self) -> Option<usize> {
        let mut tiers = 0..Priority::COUNT;
        let shed = tiers.clone().rfind(|&tier| self.refused[tier] > SHED_TIER * self.arrived[tier]);
        shed.or_else(|| tiers.find(|&tier| self.arrived[tier] > 0.0))
    }

    /// What it came to, if it is over.
    pub fn reading(&self, now: f64, typical: f64) -> Option<Reading> {
        let (seconds, ended) = (now - self.started, self.answered + self.abandoned);
        let is_small = self.area < REQUESTS * typical && seconds < LONGEST * typical;
        // While the workers are stuck, a cache may go on answering.
        let is_stuck = self.latencies < 0.2 * self.area && seconds < 5.0 * LONGEST * typical;
        if self.answered == 0.0 || seconds < SHORTEST_ROUND * typical || is_small || is_stuck {
            return None;
        }
        let (sampled, refused) =
            ((self.latencies / ended).max(SHORTEST), self.refused.iter().sum::<f64>());
        Some(Reading {
            seconds,
            held: self.area / seconds,
            throughput: self.answered / seconds,
            latency: (self.area / ended).clamp(0.8 * sampled, CLAMP * sampled),
            sampled,
            abandoned: if self.abandoned >= 3.0 { self.abandoned / ended } else { 0.0 },
            shed: refused / (refused + ended),
        })
    }
}
