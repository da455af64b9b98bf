//! Sets the limit from what rounds and probes find.
//!
//! By Little's law, a backend without a queue holds its throughput times its base latency. That is the
//! need, and the limit is some way above it. A round may raise the limit. Only a probe lowers it far,
//! because a queue and a slow dependency look alike until one has tried a cut.

use super::base::{Base, Source};
use super::patience::Patience;
use super::probe::{Cause, Finding, Probe};
use super::round::Reading;
use crate::control::Outcome;

/// While it sheds, the limit is this many times the need, and a little more for small numbers.
const GAIN: f64 = 1.55;
const LEAST_GAIN: f64 = 1.3;
/// While it hardly does, there is more room. That is gone when it sheds `HEAVY_SHEDDING`.
const LOOSE_GAIN: f64 = 2.6;
const LOOSE_SLACK: f64 = 16.0;
const HEAVY_SHEDDING: f64 = 0.12;
/// Latency within this factor of the base shows no queue, and the limit then grows by `GROWTH` more.
const NO_QUEUE: f64 = 1.17;
const PLAIN_QUEUE: f64 = 1.35;
const GROWTH: f64 = 1.15;
/// Latency above this factor is trouble, and so is a limit that should fall to `TOO_HIGH` of itself.
const SLOW: f64 = 5.0;
const TOO_HIGH: f64 = 0.5;
/// A probe holds these parts of the need, but no more than `MILDEST_HOLD` of what was in flight.
const TROUBLE_HOLD: f64 = 0.7;
const SCHEDULED_HOLD: f64 = 0.9;
const MILDEST_HOLD: f64 = 0.6;
/// In trouble the need may be far off, so a probe then holds this part at least.
const DEEPEST_HOLD: f64 = 0.27;
/// Scheduled probes are at least this many typical latencies apart.
const PROBE_INTERVAL: f64 = 32.0;

#[derive(Default)]
pub struct Law {
    pub limit: f64,
    pub base: Base,
    /// The latency to keep under, if the policy states one.
    pub target: Option<f64>,
    /// The next scheduled probe, and its time.
    pub scheduled: Option<(f64, Probe)>,
    patience: Patience,
    throughput: f64,
    shed: f64,
    /// What the last probe found, until the next round has been compared with it.
    probed: Option<Finding>,
    had_trouble: bool,
    has_tightened: bool,
}

/// What follows a round or a probe.
pub enum Next {
    Measure,
    /// The limit has jumped, so measuring waits for this many typical latencies, and an answer.
    Settle(f64),
    Probe(Probe),
}

impl Law {
    pub fn start_from(&mut self, base: f64, throughput: f64) {
        (self.base, self.throughput) = (Base::guess(base), throughput);
        self.limit = self.wanted(self.need());
    }

    /// Takes in a request's end. If clients give up one after another, it tightens the limit and says so.
    pub fn tighten(&mut self, outcome: Outcome, latency: f64, in_flight: f64) -> bool {
        let is_due = self.patience.note_end(outcome, latency, in_flight) && !self.has_tightened;
        if is_due {
            (self.shed, self.has_tightened) = (self.shed.max(HEAVY_SHEDDING), true);
            (self.scheduled, self.had_trouble) = (None, true);
            self.limit = self.limit.min(self.wanted(self.need()));
        }
        is_due
    }

    pub fn after_round(&mut self, round: Reading, now: f64, typical: f64) -> Next {
        let has_grown = round.held > 1.3 * self.need();
        self.learn(&round, typical);
        let (base, sheds, probed) = (self.base.seconds, round.shed > 0.0, self.probed.take());
        // Until a probe has shown a queue, the answers have to show one plainly.
        let doubt = if self.base.source == Source::Probe { NO_QUEUE } else { PLAIN_QUEUE };
        let no_queue = round.latency.min(1.05 * round.sampled) < doubt * base;
        // Without a queue, what was in flight was needed, and the mean of throughputs is behind.
        let need =
            self.need().max(f64::from(no_queue) * (base * round.throughput).max(0.75 * round.held));
        let (wanted, is_calm) = (self.wanted(need), self.looseness() > 0.9);
        let is_overloaded = self.base.source == Source::Probe && sheds && !no_queue && !is_calm;
        self.scheduled = is_overloaded.then(|| self.schedule(round, now, typical));
        let had_trouble = std::mem::take(&mut self.had_trouble);
        self.has_tightened &= round.abandoned > 0.0;

        if self.patience.is_lost_in_round(&round, &self.base) && (sheds || has_grown) {
            return self.note_trouble(had_trouble, need, round);
        } else if !sheds {
            // A limit that demand does not reach proves nothing, but it is kept for the next peak.
            self.limit = self.limit.clamp(wanted, 10.0 * wanted);
            is_calm.then(|| self.base.note_calm());
        } else if let Some(found) = probed.filter(|it| !no_queue && it.gained_nothing_in(&round)) {
            return Next::Probe(Probe::new(Cause::NoGain, 0.55 * found.held, round, self.limit));
        } else if no_queue {
            self.limit = self.limit.max(GROWTH * wanted);
            if self.limit > 1.25 * round.held {
                return Next::Settle(0.5);
            }
        } else if probed.is_some() && wanted < self.limit {
            self.limit = wanted;
        } else if self.looseness() > 0.3 && round.held < 0.8 * self.limit {
            // Only chance clusters reach the limit.
            self.limit = self.limit.max(wanted);
        } else if self.base.source != Source::Probe
            || wanted < TOO_HIGH * self.limit
            || round.sampled > SLOW * base && round.held > 8.0
        {
            let throughput = round.throughput.max(self.throughput);
            return self.note_trouble(had_trouble, need, Reading { throughput, ..round });
        } else {
            self.limit += (wanted - self.limit).max(0.0) / 2.0;
        }
        Next::Measure
    }

    pub fn after_probe(&mut self, probe: &Probe, found: Finding) -> Next {
        let (before, helped) = (probe.before, found.latency < 0.8 * probe.before.latency);
        let still_give_up = self.patience.is_lost_in_probe(&found) && (helped || probe.depth < 2);
        // The cut cost no throughput, and the latency is not yet one that is known to be the base.
        let still_queues = probe.cause != Cause::Schedule
            && found.throughput() > 0.85 * before.throughput
            && found.latency < 0.65 * probe.last_latency
            && (found.latency > 1.4 * self.base.seconds || self.base.source == Source::Startup);
        if (still_give_up || still_queues) && probe.hold > 2.0 {
            self.limit = probe.hold;

            let throughput = before.throughput.max(found.throughput());
            return Next::Probe(probe.deeper(Reading { throughput, ..before }, found.latency));
        }

        let is_confirmed = self.base.is_confirmed_by(&found);
        self.base.note_probe(probe, &found);
        self.patience.note_probe(&before, &found, helped, is_confirmed);
        self.throughput = before.throughput.max(found.held / found.latency.max(self.base.seconds));
        self.probed = (probe.cause != Cause::Schedule || !is_confirmed).then_some(found);
        (self.scheduled, self.had_trouble) = (None, false);
        // A cut that did not help is undone.
        let least = if !helped && probe.cause == Cause::Trouble { 0.8 } else { 0.0 };
        self.limit = self
            .tight_limit(self.need())
            .clamp(least * probe.limit_before, 2.5 * probe.limit_before);
        Next::Settle(1.0)
    }

    fn need(&self) -> f64 {
        self.throughput * self.base.seconds
    }

    fn learn(&mut self, round: &Reading, typical: f64) {
        self.patience.note_round(round, &self.base);
        self.base.note_round(round);
        self.shed += 0.3 * (round.shed - self.shed);
        let requests = round.held * round.seconds / typical;
        self.throughput += (requests / 80.0).clamp(0.3, 1.0) * (round.throughput - self.throughput);
    }

    /// One bad round may be a pause that has passed, so it takes two.
    fn note_trouble(&mut self, had_trouble: bool, need: f64, round: Reading) -> Next {
        self.had_trouble = true;
        let held = round.held.min(self.limit);
        let hold = (TROUBLE_HOLD * need).clamp(DEEPEST_HOLD * held, MILDEST_HOLD * held);
        let probe = Probe::new(Cause::Trouble, hold, round, self.limit);
        self.scheduled = self.scheduled.map(|(at, _)| (at, probe));
        if had_trouble || self.base.source == Source::Startup {
            Next::Probe(probe)
        } else {
            Next::Measure
        }
    }

    /// Scheduled probes fall on multiples of a power of two seconds, where those of all limiters meet.
    fn schedule(&self, round: Reading, now: f64, typical: f64) -> (f64, Probe) {
        let proven = self.base.proven_part();
        let interval =
            (PROBE_INTERVAL * proven * typical.max(0.55 * round.seconds)).log2().ceil().exp2();
        let hold =
            (SCHEDULED_HOLD * proven * self.need()).min(MILDEST_HOLD * round.held.min(self.limit));
        let before = Reading { throughput: self.throughput, ..round };
        ((now / interval).ceil() * interval, Probe::new(Cause::Schedule, hold, before, self.limit))
    }

    fn looseness(&self) -> f64 {
        (1.0 - self.shed / HEAVY_SHEDDING).max(0.0)
    }

    fn wanted(&self, need: f64) -> f64 {
        let (tight, loose) = (self.tight_limit(need), LOOSE_GAIN * need + LOOSE_SLACK);
        tight + self.looseness() * (loose - tight)
    }

    fn tight_limit(&self, need: f64) -> f64 {
        let target =
            self.target.into_iter().chain(self.patience.target()).fold(f64::INFINITY, f64::min);
        let most = (target / self.base.seconds).max(LEAST_GAIN) * need + 1.0;
        most.min(GAIN * need + need.sqrt() + 1.0)
    }
}
