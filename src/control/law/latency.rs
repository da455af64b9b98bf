//! Bounds the rate of a backend that queues excess work.
//!
//! Latency stays flat until the backend is full, so the bound grows until a queue shows. Then the rate
//! is cut until the queue is gone. The backend was busy for all that time, so the mean of what it was
//! given is its capacity. If latency settles above the target instead, no queue caused it: the cut is
//! undone, and that latency is tolerated.
//!
//! Time is counted in round trips: the latency that is aimed at, and the second that a reading takes.

use super::{Span, mean::Mean};

/// Latency is averaged over the latest reading and so many earlier requests; fewer in a drain.
const REQUESTS_AVERAGED: f64 = 8.0;
const REQUESTS_AVERAGED_IN_DRAIN: f64 = 1.5;
/// The goal is the target, or this many times a latency that no cut lowered.
const TOLERANCE: f64 = 2.0;
/// The part of that tolerance that fades in each round trip while the bound refuses requests.
const TOLERANCE_FADING: f64 = 0.02;
/// An abandoned request counts for this many goals more, or cache hits would hide a stuck queue.
const ABANDONED_GOALS: f64 = 4.0;
/// A drain starts once requests have been late by so many goals in all: sooner if the bound refuses
/// requests, since the backend is then known to be near full.
const EXCESS: f64 = 48.0;
const EXCESS_AT_BOUND: f64 = 36.0;
/// Nor does one start for less than this part of a goal for each request of a round trip: a lower bound
/// mends that.
const MILD: f64 = 0.4;
/// The most that one request adds to that, so that a few long polls start none.
const MOST_EXCESS_EACH: f64 = 3.0;
/// The most admitted hits that one ended request stands for.
const MOST_SPOKEN_FOR: f64 = 8.0;
/// Growth in a round trip, with no latency at all: where it starts, and how it accelerates.
const FIRST_GROWTH: f64 = 0.1;
const ACCELERATION: f64 = 1.25;
/// The round trips over which the admitted rate is averaged, and over which a queue is drained.
const ROUND_TRIPS: f64 = 2.5;
/// A drain admits at most this part of the capacity.
const DRAINING: f64 = 0.7;
/// It needs samples, so it admits so many requests in a round trip, within these parts of the capacity.
const TRICKLE: f64 = 8.0;
const LEAST: (f64, f64) = (0.04, 0.2);
/// It ends at this part of the target.
const DRAINED: f64 = 0.75;
/// The backend idles a little before that shows, so the mean is too low by about this factor.
const IDLING: f64 = 1.05;
/// A drain is watched in batches of at least so many requests and latencies.
const BATCH_REQUESTS: f64 = 4.0;
const BATCH_LATENCIES: f64 = 1.6;
/// Figures that are within this factor of each other count as the same.
const SIMILAR: f64 = 1.45;
/// Latency is never tolerated with a larger part abandoned, or above so many targets.
const MOST_ABANDONED: f64 = 0.15;
const MOST_TARGETS: f64 = 20.0;

/// A reporter's latency may stand still at its timeout. So many deeper cuts come before it is believed.
const DOUBTS: i32 = 2;

pub struct Latency {
    /// Readings do not say whether requests were abandoned.
    pub may_be_capped: bool,
    target: f64,
    rates: (f64, f64),
    bound: f64,
    growth: f64,
    /// A latency that no cut lowered.
    unrelated: f64,
    latency: Mean,
    admitted: Mean,
    excess: f64,
    drain: Option<Drain>,
}

struct Drain {
    seconds: f64,
    /// Since the queue began.
    admitted: Mean,
    capacity: f64,
    peak: f64,
    batch: Batch,
    /// The latency of the batch before.
    previous: f64,
    /// How often the cut was halved, since latency stood still.
    doubts: i32,
}

#[derive(Default)]
struct Batch {
    seconds: f64,
    admitted: f64,
    abandoned: f64,
    latency: Mean,
}

impl Latency {
    pub fn new(target: f64, bound: f64, rates: (f64, f64)) -> Self {
        Self {
            may_be_capped: false,
            target,
            rates,
            bound,
            growth: FIRST_GROWTH,
            unrelated: 0.0,
            latency: Mean::default(),
            admitted: Mean::default(),
            excess: 0.0,
            drain: None,
        }
    }

    pub fn is_well(&self) -> bool {
        self.drain.is_none() && self.excess == 0.0
    }

    /// The bound, once so many requests have had this mean latency, and a part of them was abandoned.
    pub fn next(&mut self, span: Span, requests: f64, latency: f64, abandoned: f64) -> f64 {
        let goal = self.goal();
        let weighted = latency + ABANDONED_GOALS * goal * abandoned;
        let is_draining = self.drain.is_some();
        self.latency.shorten(if is_draining {
            REQUESTS_AVERAGED_IN_DRAIN
        } else {
            REQUESTS_AVERAGED
        });
        self.latency.add(requests * weighted, requests);
        if let Some(drain) = &mut self.drain {
            drain.add(span, requests, latency, abandoned);
            self.watch_drain();
        } else {
            // In a flood few requests end, and each speaks for many that have joined the queue.
            let speaks_for = span.admitted.clamp(requests, MOST_SPOKEN_FOR * requests);
            let late = speaks_for * (weighted / goal - 1.0).min(MOST_EXCESS_EACH);
            self.excess = (self.excess + late).max(0.0);
            self.grow_or_start_drain(span);
        }
        self.bound = self.bound.clamp(self.rates.0, self.rates.1);
        self.rate(abandoned)
    }

    fn goal(&self) -> f64 {
        self.target.max(TOLERANCE * self.unrelated)
    }

    /// The part of the goal that latency leaves free.
    fn room(&self) -> f64 {
        (1.0 - self.latency.value() / self.goal()).max(-0.5)
    }

    fn rate(&self, abandoned: f64) -> f64 {
        let (goal, round_trip) = (self.goal(), 1.0 + self.goal());
        let Some(drain) = &self.drain else {
            // Leaning against latency keeps a slow backend from swinging between idle and queued.
            let is_limiting = self.bound < self.rates.1;
            let lean = f64::from(is_limiting) * 0.3 * (self.room() - 0.3) * goal / round_trip;
            return self.bound * (1.0 + lean);
        };
        let queued = (self.latency.value() - goal).max(0.0) / (ROUND_TRIPS * round_trip);
        let least =
            (TRICKLE / round_trip).clamp(LEAST.0 * drain.capacity, LEAST.1 * drain.capacity);
        (DRAINING * drain.capacity * (-queued - 3.0 * abandoned).exp() / 2.0_f64.powi(drain.doubts))
            .max(least)
    }

    fn grow_or_start_drain(&mut self, span: Span) {
        let (latency, goal, room) = (self.latency.value(), self.goal(), self.room());
        self.admitted.shorten(ROUND_TRIPS * (1.0 + latency.max(goal)));
        self.admitted.add(span.admitted, span.seconds);
        let is_at_bound = self.admitted.value() * SIMILAR > self.bound;
        let by_chance = if is_at_bound { EXCESS_AT_BOUND } else { EXCESS };
        if self.excess >= by_chance.max(MILD * self.admitted.value() * (1.0 + goal)) {
            self.drain = Some(Drain {
                seconds: 0.0,
                admitted: self.admitted,
                capacity: self.admitted.value().min(self.bound),
                peak: latency,
                batch: Batch::default(),
                previous: latency,
                doubts: 0,
            });
            return;
        }
        let round_trips = (span.seconds / (1.0 + goal)).min(1.0);
        self.bound *= 1.0 + self.growth * room * round_trips;
        let faster = ACCELERATION.powf(round_trips * (room - 0.2));
        self.growth = (self.growth * faster).clamp(FIRST_GROWTH, 1.0);
        self.unrelated *=
            1.0 - f64::from(is_at_bound || self.may_be_capped) * TOLERANCE_FADING * round_trips;
    }

    fn watch_drain(&mut self) {
        let (latency, goal) = (self.latency.value(), self.goal());
        let Some(drain) = &mut self.drain else { return };
        drain.peak = drain.peak.max(latency);
        if latency > goal {
            drain.capacity = drain.admitted.value().min(self.bound);
        }
        if latency < DRAINED * self.target {
            (self.bound, self.unrelated) = (IDLING * drain.capacity, self.unrelated / 2.0);
        } else if let Some(settled) =
            drain.settled(latency).filter(|it| *it < MOST_TARGETS * self.target)
        {
            if self.may_be_capped && drain.doubts < DOUBTS {
                drain.doubts += 1;
                return;
            }
            self.unrelated = settled;
            if settled * SIMILAR < drain.peak {
                self.bound = IDLING * drain.capacity;
            }
        } else {
            return;
        }
        self.admitted = drain.admitted;
        self.admitted.shorten(1.0 + goal);
        (self.drain, self.excess, self.growth) = (None, 0.0, FIRST_GROWTH);
    }
}

impl Drain {
    fn add(&mut self, span: Span, requests: f64, latency: f64, abandoned: f64) {
        self.seconds += span.seconds;
        self.admitted.add(span.admitted, span.seconds);
        self.batch.seconds += span.seconds;
        self.batch.admitted += span.admitted;
        self.batch.abandoned += requests * abandoned;
        self.batch.latency.add(requests * latency, requests);
    }

    /// Ends a batch that is long enough. Returns its latency if that has settled, with no queue left.
    fn settled(&mut self, latency: f64) -> Option<f64> {
        let requests = self.batch.latency.weight;
        if requests < BATCH_REQUESTS || self.batch.seconds < BATCH_LATENCIES * (0.9 + latency) {
            return None;
        }
        let batch = std::mem::take(&mut self.batch);
        let latency = batch.latency.value();
        let previous = std::mem::replace(&mut self.previous, latency);
        let is_steady = latency.max(previous) < SIMILAR * latency.min(previous);
        let is_after_cut = self.seconds - batch.seconds > BATCH_LATENCIES * (1.0 + latency);
        // While a queue drains, more requests end than begin. But Envoy may also report requests that
        // no limit sees, so that counts only for as long as a queue can have lasted.
        let is_emptying =
            requests > SIMILAR * batch.admitted && self.seconds < MOST_TARGETS * (1.0 + self.peak);
        let is_served = batch.abandoned < MOST_ABANDONED * requests;
        (is_steady && is_after_cut && !is_emptying && is_served).then_some(latency.max(previous))
    }
}
