//! Sets the limit from what rounds and probes find.
//!
//! By Little's law, a backend without a queue holds its throughput times its base latency. That is the
//! need, and the limit is some way above it. A round may raise the limit. Only a probe lowers it far,
//! because a queue and a slow dependency look alike until one has tried a cut.

use super::probe::{Cause, Finding, Probe};
use super::round::Reading;

/// While it sheds, the limit is this many times the need, and a little more for small numbers.
const GAIN: f64 = 1.55;
const LEAST_GAIN: f64 = 1.3;
/// While it hardly does, there is room for bursts.
const LOOSE_GAIN: f64 = 2.8;
const LOOSE_SLACK: f64 = 14.0;
/// That room is gone when it sheds this part.
const HEAVY_SHEDDING: f64 = 0.12;
/// Latency within this factor of the base shows no queue, and the limit then grows by `GROWTH` more.
const NO_QUEUE: f64 = 1.2;
const GROWTH: f64 = 1.15;
/// Latency above this factor is trouble, and so is a limit that should fall to `TOO_HIGH` of itself.
const SLOW: f64 = 4.0;
const TOO_HIGH: f64 = 0.5;
/// So is this part of the requests being abandoned, beyond twice the usual.
const ABANDONED: f64 = 0.1;
/// A probe holds this part of the need, but between these parts of what was in flight.
const HOLD: f64 = 0.9;
const DEEPEST_HOLD: f64 = 0.3;
const MILDEST_HOLD: f64 = 0.6;
/// Scheduled probes are at least this many typical latencies apart.
const PROBE_INTERVAL: f64 = 32.0;
/// How far a probe that may have had no others beside it raises the base.
const DOUBTFUL_RISE: f64 = 1.2;
/// The part of the way that the base follows a round's latency: down, and up while nothing is shed.
const BASE_FALL: f64 = 0.2;
const BASE_RISE: f64 = 0.03;

const SLOWER: f64 = 1.15;
const USUAL: f64 = 0.2;
const NO_GAIN: f64 = 1.15;
const TROUBLE_HOLD: f64 = 0.7;
const SCHEDULED_RISE: f64 = 3.0;
const PROVEN_RISE: f64 = 2.0;
const HELD_NEED: f64 = 0.7;
const BY_ROUND: f64 = 0.55;
const MOST_JUMP: f64 = 2.5;
const UNDO: f64 = 0.8;
const STILL: f64 = 0.1;
const DEEPEST_SCHEDULED: f64 = 4.0;

#[derive(Default)]
pub struct Law {
    pub limit: f64,
    /// The mean latency without a queue.
    pub base: f64,
    /// The latency to keep under, if the policy states one.
    pub target: Option<f64>,
    source: Source,
    /// The last two bases that scheduled probes have found.
    proven: [f64; 2],
    throughput: f64,
    shed: f64,
    /// The part of the requests that is abandoned whatever the load.
    usually_abandoned: f64,
    /// What the last probe held and got done, until the next round has been compared with it.
    probed: Option<(f64, f64)>,
    rounds: f64,
    had_trouble: bool,
    /// The next scheduled probe, and its time.
    pub scheduled: Option<(f64, Probe)>,
}

/// Where the base comes from.
#[derive(Clone, Copy, Default, PartialEq)]
enum Source {
    #[default]
    Startup,
    CalmRounds,
    Probe,
}

/// What follows a round or a probe.
pub enum Next {
    Measure,
    /// The limit has jumped, so measuring waits for this many typical latencies.
    Settle(f64),
    Probe(Probe),
}

impl Law {
    pub fn estimate(&mut self, base: f64, throughput: f64) {
        (self.base, self.throughput, self.proven) = (base, throughput, [f64::INFINITY; 2]);
        self.limit = loose_limit(base * throughput);
    }

    pub fn after_round(&mut self, round: Reading, now: f64, typical: f64) -> Next {
        let earlier_need = self.throughput * self.base;
        self.learn(&round, typical);
        let no_queue = round.latency.min(1.2 * round.sampled) < NO_QUEUE * self.base;
        let need = self.base
            * if no_queue { self.throughput.max(round.throughput) } else { self.throughput };
        let need = if no_queue { need.max(HELD_NEED * round.held) } else { need };
        let looseness = (1.0 - self.shed / HEAVY_SHEDDING).max(0.0);
        let wanted =
            self.tight_limit(need) + looseness * (loose_limit(need) - self.tight_limit(need));
        let held = round.held.min(self.limit);
        let hold = (TROUBLE_HOLD * need).clamp(DEEPEST_HOLD * held, MILDEST_HOLD * held);
        let (sheds, probed) = (round.shed > 0.0, self.probed.take());
        let had_trouble = std::mem::take(&mut self.had_trouble);
        self.scheduled = (self.source == Source::Probe && sheds && !no_queue && looseness < 0.9)
            .then(|| self.schedule(round, now, typical));

        if self.clients_give_up(&round) && (sheds || round.held > 1.3 * earlier_need) {
            return self.note_trouble(had_trouble, hold, round);
        } else if !sheds {
            // A limit that demand does not reach proves nothing, but it is kept for the next peak.
            self.limit = self.limit.clamp(wanted, 10.0 * wanted);
            if looseness > 0.9 && (self.source == Source::Probe || self.rounds > 10.0) {
                self.source = Source::CalmRounds;
            }
        } else if let Some((held, throughput)) = probed
            && held > 1.5
            && round.held > 1.4 * held
            && round.sampled > SLOWER * self.base && round.throughput < NO_GAIN * throughput
        {
            return Next::Probe(Probe::new(Cause::NoGain, 0.55 * held, round, self.limit));
        } else if no_queue {
            self.limit = self.limit.max(GROWTH * wanted);
            if self.limit > 1.25 * round.held {
                return Next::Settle(0.5);
            }
        } else if probed.is_some() && wanted < self.limit {
            self.limit = wanted;
        } else if looseness > 0.3 && round.held < 0.8 * self.limit {
            // Only bursts reach the limit.
            self.limit = self.limit.max(wanted);
        } else if round.sampled < SLOWER * self.base { self.limit = self.limit.max(wanted); } else if self.source != Source::Probe
            || wanted < TOO_HIGH * self.limit
            || round.sampled > SLOW * self.base && round.held > 8.0
        {
            let throughput = round.throughput.max(self.throughput);
            return self.note_trouble(had_trouble, hold, Reading { throughput, ..round });
        } else {
            self.limit += (wanted - self.limit).max(0.0) / 2.0;
        }
        Next::Measure
    }

    pub fn after_probe(&mut self, probe: &Probe, found: &Finding) -> Next {
        let (before, latency) = (probe.before, found.latency);
        let helped = latency < 0.8 * before.latency;
        let throughput = before.throughput.max(found.throughput());
        let still_give_up =
            found.abandoned > STILL + 1.5 * self.usually_abandoned && (helped || probe.depth < 2);
        let still_queues = probe.cause != Cause::Schedule
            && found.throughput() > 0.85 * before.throughput
            && latency < 0.65 * before.latency
            && (latency > 1.4 * self.base || self.source == Source::Startup);
        if (still_give_up || still_queues) && probe.hold > 2.0 {
            self.limit = probe.hold;
            let latency = if still_give_up { before.latency } else { latency };
            return Next::Probe(probe.deeper(Reading { latency, throughput, ..before }));
        }

        let is_confirmed = (latency / self.base).ln().abs() < found.noise;
        self.rebase(
            probe.cause,
            if is_confirmed && self.source == Source::Probe {
                (self.base * latency).sqrt()
            } else {
                latency
            },
        );
        self.throughput = before.throughput.max(found.held / latency.max(self.base));
        self.probed = (probe.cause != Cause::Schedule || !is_confirmed)
            .then_some((found.held, found.throughput()));
        self.usually_abandoned = if is_confirmed && found.abandoned == 0.0 { self.usually_abandoned.max(USUAL * before.abandoned) } else { found.abandoned.min(if helped { self.usually_abandoned } else { before.abandoned }) };
        (self.source, self.scheduled, self.had_trouble) = (Source::Probe, None, false);
        self.limit = self.tight_limit(self.throughput * self.base);
        if !helped && probe.cause == Cause::Trouble {
            self.limit = self.limit.max(UNDO * probe.limit_before);
        }
        self.limit = self.limit.min(MOST_JUMP * probe.limit_before);
        Next::Settle(1.0)
    }

    fn learn(&mut self, round: &Reading, typical: f64) {
        self.rounds += 1.0;
        let latency = round.latency.max(round.sampled);
        if latency < self.base {
            self.base = (self.base + BASE_FALL * (latency - self.base)).min(1.6 * latency);
        } else if round.shed == 0.0 {
            if latency < 1.3 * self.base {
                let most = if self.source == Source::Startup { 1.0 } else { 0.002 };
                self.usually_abandoned +=
                    ((round.abandoned - self.usually_abandoned) / 5.0).min(most);
            }
            self.proven = [self.base; 2];
            self.base +=
                BASE_RISE.max(0.5 / self.rounds) * (round.latency.min(2.0 * self.base) - self.base);
        }
        self.usually_abandoned += (round.abandoned - self.usually_abandoned).min(0.0) / 20.0;
self.shed += 0.3 * (round.shed - self.shed);
        let weight = (round.held * round.seconds / typical / 80.0).clamp(0.3, 1.0);
        self.throughput += weight * (round.throughput - self.throughput);
    }

    fn clients_give_up(&self, round: &Reading) -> bool {
        let is_slow = round.shed > 0.0 || round.latency > 1.5 * self.base;
        is_slow && round.abandoned > ABANDONED + 2.0 * self.usually_abandoned
            || round.abandoned > 0.5 + self.usually_abandoned / 2.0
    }

    /// One bad round may be a pause that has passed.
    fn note_trouble(&mut self, had_trouble: bool, hold: f64, round: Reading) -> Next {
        self.had_trouble = true;
let probe = Probe::new(Cause::Trouble, hold, round, self.limit);
self.scheduled = self.scheduled.map(|(at, _)| (at, probe));
        if had_trouble || self.source == Source::Startup {
            Next::Probe(probe)
        } else {
            Next::Measure
        }
    }

    /// A limiter that probes alone, beside others, finds their queue and takes it for the base. So
    /// scheduled probes fall on multiples of a power of two seconds, where all limiters meet, and go as
    /// deep as the base that was last found there.
    fn schedule(&self, round: Reading, now: f64, typical: f64) -> (f64, Probe) {
        let proven =
            self.proven[0].min(self.proven[1]).clamp(self.base / DEEPEST_SCHEDULED, self.base);
        let unit = typical.max(BY_ROUND * round.seconds) * proven / self.base;
        let interval = (PROBE_INTERVAL * unit).log2().ceil().exp2();
        let hold = (HOLD * self.throughput * proven).min(MILDEST_HOLD * round.held.min(self.limit));
        let before = Reading { throughput: self.throughput, ..round };
        ((now / interval).ceil() * interval, Probe::new(Cause::Schedule, hold, before, self.limit))
    }

    fn rebase(&mut self, cause: Cause, found: f64) {
        self.base = match cause {
            Cause::Trouble => found,
            Cause::NoGain => found.min(DOUBTFUL_RISE * self.base),
            Cause::Schedule => found.min(SCHEDULED_RISE * self.base.max(self.proven[0])),
        };
        self.proven = match cause {
            Cause::Schedule => [found.min(PROVEN_RISE * self.proven[0]), self.proven[0]],
            _ => self.proven.map(|it| it.min(DOUBTFUL_RISE * self.base)),
        };
    }

    fn tight_limit(&self, need: f64) -> f64 {
        let gain = self.target.map_or(GAIN, |it| (it / self.base).clamp(LEAST_GAIN, GAIN));
        gain * need + need.sqrt() + 1.0
    }
}

fn loose_limit(need: f64) -> f64 {
    LOOSE_GAIN * need + LOOSE_SLACK
}
