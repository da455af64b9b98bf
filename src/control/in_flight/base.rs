//! The base: the backend's mean latency without a queue.

use super::probe::{Cause, Finding, Probe};
use super::round::Reading;

/// The part of the way that it follows a round's latency: down, and up while nothing is shed.
const FALL: f64 = 0.25;
const RISE: f64 = 0.03;
/// A limiter that probes while others fill the backend takes their queue for the base. So a probe raises
/// it freely only in answer to trouble, which all see at once, and otherwise by these factors.
const LONE_RISE: f64 = 1.2;
const SCHEDULED_RISE: f64 = 3.0;
const PROVEN_RISE: f64 = 2.0;

#[derive(Default)]
pub struct Base {
    pub seconds: f64,
    pub source: Source,
    /// What the last two scheduled probes found. All limiters took part in one of them at least.
    proven: [f64; 2],
    rounds: f64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Source {
    #[default]
    Startup,
    CalmRounds,
    Probe,
}

impl Base {
    pub fn guess(seconds: f64) -> Self {
        Self { seconds, proven: [f64::INFINITY; 2], ..Self::default() }
    }

    /// The part of it that other limiters' queues cannot explain.
    pub fn proven_part(&self) -> f64 {
        (self.proven[0].min(self.proven[1]) / self.seconds).clamp(0.25, 1.0)
    }

    pub fn is_confirmed_by(&self, found: &Finding) -> bool {
        (found.latency / self.seconds).ln().abs() < found.noise
    }

    pub fn note_round(&mut self, round: &Reading) {
        self.rounds += 1.0;
        let (base, latency) = (self.seconds, round.latency.max(round.sampled));
        if latency < base {
            self.seconds = (base + FALL * (latency - base)).min(1.6 * latency);
        } else if round.shed == 0.0 {
            self.proven = [base; 2];
            self.seconds += RISE.max(0.5 / self.rounds) * (round.latency.min(2.0 * base) - base);
        }
    }

    pub fn note_calm(&mut self) {
        if self.source == Source::Probe || self.rounds > 10.0 {
            self.source = Source::CalmRounds;
        }
    }

    pub fn note_probe(&mut self, probe: &Probe, found: &Finding) {
        let is_repeat = self.source == Source::Probe && self.is_confirmed_by(found);
        let latency = if is_repeat { (self.seconds * found.latency).sqrt() } else { found.latency };
        self.source = Source::Probe;
        self.seconds = match probe.cause {
            Cause::Trouble => latency,
            Cause::NoGain => latency.min(LONE_RISE * self.seconds),
            Cause::Schedule => latency.min(SCHEDULED_RISE * self.seconds.max(self.proven[0])),
        };
        self.proven = match probe.cause {
            // Latency falls this far only if no other limiter keeps the backend full.
            _ if found.latency < 0.7 * probe.before.latency => [self.seconds; 2],
            Cause::Schedule => [latency.min(PROVEN_RISE * self.proven[0]), self.proven[0]],
            _ => self.proven.map(|it| it.min(LONE_RISE * self.seconds)),
        };
    }
}
