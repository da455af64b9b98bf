//! A short, deep cut, during which a cohort measures the latency without a queue.

use super::cohort::Cohort;
use super::round::Reading;
use super::typical::SHORTEST;

/// A drain has gone as far as it will when the count has not fallen for this many typical latencies.
const DRAIN_PAUSE: f64 = 1.3;
/// A deeper probe holds this part of the last.
const DEEPER: f64 = 0.35;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// Latency has risen, or clients give up.
    Trouble,
    /// The limit was raised after a probe, and throughput did not follow.
    NoGain,
    Schedule,
}

#[derive(Clone, Copy)]
pub struct Probe {
    /// How many requests it leaves in flight.
    pub hold: f64,
    pub cause: Cause,
    /// The round that led to it, and the limit then.
    pub before: Reading,
    pub limit_before: f64,
    /// How many probes have led straight to it.
    pub depth: u32,
    /// The latency at the last of those, or else in the round.
    pub last_latency: f64,
    /// The higher tiers alone keep the count far above `hold`, so they are cut too.
    pub cuts_all: bool,
    /// The lowest count so far, and when it was reached.
    lowest: (f64, f64),
    /// The sum of the counts at admission since the cohort began, and how many there were.
    held: (f64, f64),
}

/// What a probe found.
#[derive(Clone, Copy)]
pub struct Finding {
    pub held: f64,
    pub latency: f64,
    /// The part of the cohort that was abandoned, if there were enough to tell.
    pub abandoned: f64,
    /// How far chance may have moved the logarithm of the latency.
    pub noise: f64,
}

impl Probe {
    pub fn new(cause: Cause, hold: f64, before: Reading, limit_before: f64) -> Self {
        let (hold, lowest, held) = (hold.max(1.0), (f64::INFINITY, 0.0), (0.0, 0.0));
        Self {
            hold,
            cause,
            before,
            limit_before,
            depth: 0,
            last_latency: before.latency,
            cuts_all: false,
            lowest,
            held,
        }
    }

    pub fn deeper(&self, before: Reading, last_latency: f64) -> Self {
        let cause = if self.cause == Cause::Schedule { Cause::Trouble } else { self.cause };
        Self {
            depth: self.depth + 1,
            last_latency,
            ..Self::new(cause, DEEPER * self.hold, before, self.limit_before)
        }
    }

    /// Follows the drain, and says whether it has gone far enough for the cohort to begin. `higher` is
    /// the count that the higher tiers may keep up.
    pub fn has_drained(&mut self, count: f64, higher: f64, now: f64, typical: f64) -> bool {
        if count < self.lowest.0 && !self.cuts_all {
            self.lowest = (count, now);
        }
        let has_stopped = now > self.lowest.1 + DRAIN_PAUSE * typical;
        self.cuts_all |= has_stopped && count > higher;
        count < self.hold || has_stopped && count < higher
    }

    pub fn note_admission(&mut self, count: f64) {
        self.held = (self.held.0 + count, self.held.1 + 1.0);
    }

    /// There is none if nearly all of the cohort failed.
    pub fn finding(&self, cohort: &Cohort, now: f64) -> Option<Finding> {
        (cohort.ended >= 3.0).then(|| Finding {
            held: self.hold.max(self.held.0 / self.held.1),
            latency: cohort.latency(now).max(SHORTEST),
            abandoned: if cohort.abandoned >= 3.0 { cohort.abandoned / cohort.ended } else { 0.0 },
            noise: 0.15 + 1.5 * (cohort.spread().min(1.0) / cohort.ended).sqrt(),
        })
    }
}

impl Finding {
    pub fn throughput(&self) -> f64 {
        self.held / self.latency
    }

    /// Whether many more in flight got no more done, so that there was a queue during the probe too.
    pub fn gained_nothing_in(&self, round: &Reading) -> bool {
        self.held > 1.5
            && round.held > 1.4 * self.held
            && round.throughput < 1.15 * self.throughput()
    }
}
