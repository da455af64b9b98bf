//! Admits requests while fewer than the law's limit are in flight, and runs its rounds and probes.

use super::base::Source;
use super::bursts::{Bursts, DRAINED};
use super::cohort::Cohort;
use super::law::{Law, Next};
use super::probe::Probe;
use super::requests::Requests;
use super::round::Round;
use super::startup::{FIRST_COHORT, Startup};
use super::tiers::{Tiers, raised};
use crate::control::{Outcome, Priority};

/// Outside deep probes, a higher tier has these places more for its bursts.
const BURST: f64 = 32.0;
/// A cohort wants about this many requests that are no cache hits, or fewer if latencies hardly vary.
const COHORT: f64 = 20.0;
const LARGEST_COHORT: f64 = 256.0;

pub struct Window {
    pub law: Law,
    pub requests: Requests,
    phase: Phase,
    round: Round,
    bursts: Bursts,
    tiers: Tiers,
    cohort_size: f64,
    updated: f64,
    last_admission: f64,
    last_answer: f64,
}

enum Phase {
    Starting(Startup),
    Settling { until: f64 },
    Measuring,
    Probing(Probe),
}

/// A request that asks to be admitted.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub priority: Priority,
    /// From -1 for a key that has had much more than its share, to 1 for one that has had much less.
    pub favour: f64,
    /// It is admitted whatever the limit.
    pub is_exempt: bool,
}

impl Window {
    pub fn new(now: f64, first_number: u64) -> Self {
        let (mut law, mut requests) = (Law::default(), Requests::numbered_from(first_number));
        (law.limit, requests.cohort) = (f64::INFINITY, Cohort::new(FIRST_COHORT));
        Self {
            law,
            requests,
            phase: Phase::Starting(Startup::default()),
            round: Round::new(now),
            bursts: Bursts::default(),
            tiers: Tiers::default(),
            cohort_size: COHORT,
            updated: now,
            last_admission: now,
            last_answer: now,
        }
    }

    /// Returns the request's number, unless it is refused.
    pub fn admit(&mut self, arrival: Arrival, now: f64) -> Option<u64> {
        let now = self.advance(now);
        let (count, typical) = (self.requests.count(), self.requests.typical.get());
        let joins = match &mut self.phase {
            Phase::Starting(_) => true,
            Phase::Probing(_) if self.requests.cohort.has_begun() => true,
            Phase::Probing(probe) => {
                probe.has_drained(count, raised(probe.hold, 1.0), now, typical)
            }
            Phase::Settling { .. } | Phase::Measuring => false,
        };
        // Only an answer shows that the backend has got past the others, so some request must be out.
        let pause = typical.max((now - self.last_answer) / 4.0);
        let is_scout = self.requests.awaited() == 0.0 || now - self.last_admission > pause;
        let rank = self.tiers.rank(arrival.priority, now, typical);
        let admitted = arrival.is_exempt
            || rank.is_some_and(|rank| is_scout || count < self.bound(rank, arrival.favour));
        self.tiers.note(arrival.priority, admitted, now);
        self.round.note_arrival(admitted);
        if !admitted {
            rank?;
            if let Phase::Starting(startup) = &mut self.phase {
                startup.note_refusal();
            }
            self.bursts.note_refusal(now, typical);
            return None;
        }
        let number = self.requests.add(now);
        self.last_admission = now;
        if joins {
            self.requests.cohort.join(number, now);
            if let Phase::Probing(probe) = &mut self.phase {
                probe.note_admission(count + 1.0);
            }
        }
        Some(number)
    }

    /// Says whether the request was under way.
    pub fn end(&mut self, number: u64, outcome: Outcome, now: f64) -> bool {
        let now = self.advance(now);
        let Some((outcome, latency)) =
            self.requests.end(number, outcome, now, self.law.base.seconds)
        else {
            return false;
        };
        match outcome {
            Outcome::Ok => self.last_answer = now,
            Outcome::Abandoned => self.bursts.note_overload(),
            Outcome::Failed => {}
        }

        if outcome != Outcome::Failed {
            self.round.note_end(outcome, latency, self.requests.typical.get());
            if let Some(next) = self.finish_phase(outcome, latency, now) {
                self.begin(next, now);
            }
        }
        true
    }

    /// The limit in force.
    pub fn limit(&self) -> f64 {
        let limit = self.law.limit.max(self.bursts.room);
        match &self.phase {
            Phase::Starting(startup) => limit.min(startup.ceiling()),
            // The first probe after a calm is often a false alarm, so it does not wait for stragglers.
            Phase::Probing(probe)
                if probe.depth == 0
                    && self.law.base.source == Source::CalmRounds
                    && self.requests.cohort.is_mostly_done() =>
            {
                limit
            }
            Phase::Probing(probe) => probe.hold,
            _ => limit,
        }
    }

    fn bound(&self, rank: f64, favour: f64) -> f64 {
        let limit = self.limit();
        match &self.phase {
            _ if rank == 0.0 => limit + favour * limit.sqrt(),
            Phase::Probing(probe) if probe.cuts_all => raised(limit, rank),
            _ => raised(limit.max(self.law.limit), rank) + BURST,
        }
    }

    /// Returns the time, which never runs backwards here.
    fn advance(&mut self, now: f64) -> f64 {
        let now = now.max(self.updated);
        let seconds = now - std::mem::replace(&mut self.updated, now);
        self.round.pass(seconds, self.requests.awaited());
        if let Phase::Starting(startup) = &mut self.phase {
            startup.pass(seconds, now, &mut self.requests);
            self.law.base.seconds = startup.base;
            if startup.has_estimate {
                self.law.start_from(startup.base, startup.throughput);
            } else {
                self.law.limit = f64::INFINITY;
            }
        }
        if !matches!(self.phase, Phase::Probing(_)) {
            self.bursts.note_count(self.requests.count(), self.limit(), now);
        }
        if let Some((_, probe)) = self.law.scheduled.take_if(|(at, _)| now >= *at)
            && !matches!(self.phase, Phase::Probing(_))
        {
            self.begin(Next::Probe(probe), now);
        }
        now
    }

    /// Says what follows, if the end of a request has ended the phase.
    fn finish_phase(&mut self, outcome: Outcome, latency: f64, now: f64) -> Option<Next> {
        let Self { law, requests, round, .. } = self;
        let typical = requests.typical.get();
        let has_tightened = !matches!(self.phase, Phase::Probing(_))
            && law.tighten(outcome, latency, requests.count());
        let next = match &mut self.phase {
            // What the round has seen so far says little about the new limit.
            Phase::Settling { .. } | Phase::Measuring if has_tightened => {
                return Some(Next::Settle(0.0));
            }
            Phase::Starting(startup) => {
                let base = startup.note_end(outcome, latency, requests)?;
                law.start_from(base, startup.throughput);
                requests.trust_cohort(now);
                Next::Measure
            }
            Phase::Settling { until } => {
                return (now >= *until && outcome == Outcome::Ok).then_some(Next::Measure);
            }
            Phase::Measuring => {
                let mut reading = round.reading(now, typical)?;
                self.cohort_size = COHORT * (typical / reading.sampled).max(1.0);
                let limit = law.limit.max(self.bursts.room);
                if reading.held < DRAINED * limit && reading.abandoned == 0.0 {
                    // Only bursts were refused, which is no sign of overload.
                    reading.shed = 0.0;
                } else if reading.held > limit / 2.0 && reading.shed > 0.0 {
                    (law.limit, self.bursts.room) = (limit, 0.0);
                    self.bursts.note_overload();
                }
                law.after_round(reading, now, typical)
            }
            Phase::Probing(_) if !requests.cohort.is_done() => return None,
            Phase::Probing(probe) => {
                probe.finding(&requests.cohort, now).map_or(Next::Measure, |found| {
                    requests.trust_cohort(now);
                    law.after_probe(probe, found)
                })
            }
        };
        Some(next)
    }

    fn begin(&mut self, next: Next, now: f64) {
        self.round = Round::new(now);
        self.phase = match next {
            Next::Measure => Phase::Measuring,
            Next::Settle(latencies) => {
                Phase::Settling { until: now + latencies * self.requests.typical.get() }
            }
            Next::Probe(probe) => {
                self.bursts.room = 0.0;
                self.bursts.note_overload();
                let wanted =
                    self.cohort_size * (0.3 + 2.0 * self.requests.cohort.spread()).min(1.0);
                let size = wanted.clamp(probe.hold, 3.0 * probe.hold + 20.0);
                self.requests.cohort = Cohort::new(size.min(LARGEST_COHORT) as u64);
                Phase::Probing(probe)
            }
        };
    }
}
