//! Draws a backend, its clients and what happens to them, all from one seed. Times are in seconds.

use std::ops::Range;

use fastrand::Rng;

/// A run lasts for at least this many service times.
const LEAST_SERVICE_TIMES: f64 = 400.0;
/// It also lasts for as long as the backend needs for this many requests.
const LEAST_REQUESTS: f64 = 8_000.0;
/// Laws that act once a second get at least this long.
const LEAST_SECONDS: f64 = 180.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discipline {
    Fifo,
    ProcessorSharing,
    /// Answers 503 when its workers and a queue of this part of their number are full.
    Rejecting(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tail {
    /// Within a fifth of the mean.
    Narrow,
    Exponential,
    /// With this standard deviation of the logarithm.
    LogNormal(f64),
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub seconds: f64,
    pub workers: f64,
    /// The mean of the requests that need a worker.
    pub service: f64,
    pub tail: Tail,
    pub discipline: Discipline,
    /// The part of the requests that a cache answers at once.
    pub cache_hits: f64,
    /// The part that then wait for 40 service times, without a worker. Their clients expect that.
    pub long_polls: f64,
    /// A later answer is wasted.
    pub patience: f64,
    /// Clients hang up when their patience ends, and the backend goes on with their work.
    pub hangs_up: bool,
    /// How often a client tries again at once, after a refusal, an error or hanging up.
    pub retries: u8,
    /// As a multiple of the capacity at the start.
    pub demand: f64,
    /// A further demand of critical requests, which alone always fit.
    pub critical: f64,
    pub changes: Vec<Change>,
    /// How many limiters stand in front of the backend, knowing nothing of each other.
    pub sidecars: usize,
    /// The part of the requests whose end no limiter hears of.
    pub lost_releases: f64,
    /// When the limiters restart.
    pub restart: Option<f64>,
}

/// Something that holds for a part of the run.
#[derive(Clone, Debug)]
pub struct Change {
    pub what: What,
    /// In parts of the run.
    pub during: Range<f64>,
    /// It grows evenly over this part of the run.
    pub ramp: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum What {
    DemandTimes(f64),
    WorkersTimes(f64),
    WorkTimes(f64),
    /// A dependency adds so many service times, which take no worker.
    Latency(f64),
    /// This part of the requests fails at once, whatever the load. At 1 it is an outage.
    Errors(f64),
    Stall,
}

/// What holds at one moment.
#[derive(Clone, Copy)]
pub struct Conditions {
    /// Requests a second, without the critical ones.
    pub demand: f64,
    pub workers: usize,
    pub work: f64,
    pub latency: f64,
    pub errors: f64,
    pub stalled: bool,
}

impl Scenario {
    /// One whose backend can do no more than `most_capacity` requests a second.
    pub fn draw(seed: u64, overloaded: bool, most_capacity: f64) -> Self {
        let random =
            &mut Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ u64::from(overloaded));
        let mut scenario = loop {
            let scenario = Self::backend_and_clients(seed, random);
            if scenario.capacity() <= most_capacity {
                break scenario;
            }
        };
        let least = if most_capacity.is_finite() {
            LEAST_SECONDS
        } else {
            LEAST_REQUESTS / scenario.capacity()
        };
        scenario.seconds = least.max(LEAST_SERVICE_TIMES * scenario.service);
        scenario.restart = scenario.restart.map(|part| part * scenario.seconds);
        if overloaded {
            scenario.overload(random)
        } else {
            scenario.stay_within_capacity(random)
        }
        scenario.disturb(random, overloaded);
        scenario
    }

    /// Requests a second, at the start.
    pub fn capacity(&self) -> f64 {
        self.workers / self.service / (1.0 - self.cache_hits)
    }

    pub fn conditions(&self, time: f64) -> Conditions {
        let part = time / self.seconds;
        let (mut demand, mut workers, mut work) = (self.demand, self.workers, self.service);
        let (mut latency, mut errors, mut stalled) = (0.0, 0.0_f64, false);
        for change in self.changes.iter().filter(|change| change.during.contains(&part)) {
            let grown = if change.ramp > 0.0 {
                ((part - change.during.start) / change.ramp).min(1.0)
            } else {
                1.0
            };
            let factor = |times: f64| 1.0 + (times - 1.0) * grown;
            match change.what {
                What::DemandTimes(times) => demand *= factor(times),
                What::WorkersTimes(times) => workers *= factor(times),
                What::WorkTimes(times) => work *= factor(times),
                What::Latency(times) => latency += times * self.service,
                What::Errors(share) => errors = errors.max(share),
                What::Stall => stalled = true,
            }
        }
        let workers = (workers.ceil() as usize).max(1);
        Conditions { demand: demand * self.capacity(), workers, work, latency, errors, stalled }
    }

    fn backend_and_clients(seed: u64, random: &mut Rng) -> Self {
        let service = spread(random, 0.001..10.0);
        Self {
            seed,
            seconds: 0.0,
            workers: spread(random, 2.0..2_000.0).round(),
            service,
            tail: [Tail::Narrow, Tail::Exponential, Tail::LogNormal(even(random, 1.0..1.6))]
                [random.usize(..3)],
            discipline: match random.u8(..4) {
                0 | 1 => Discipline::Fifo,
                2 => Discipline::ProcessorSharing,
                _ => Discipline::Rejecting(sometimes(random, 0.5, 0.1..1.0)),
            },
            cache_hits: sometimes(random, 0.3, 0.1..0.8),
            long_polls: sometimes(random, 0.1, 0.01..0.05),
            patience: service * spread(random, 8.0..40.0),
            hangs_up: random.f64() < 0.75,
            retries: if random.f64() < 0.3 { 3 } else { 0 },
            demand: 0.0,
            critical: 0.0,
            changes: Vec::new(),
            sidecars: if random.f64() < 0.25 { random.usize(2..=5) } else { 1 },
            lost_releases: sometimes(random, 0.1, 0.005..0.1),
            restart: (random.f64() < 0.1).then(|| even(random, 0.3..0.8)),
        }
    }

    fn overload(&mut self, random: &mut Rng) {
        let (peak, calm) = (spread(random, 1.2..10.0), even(random, 0.1..0.8));
        let (start, mut least_capacity) = (even(random, 0.15..0.4), 1.0);
        let during = start..if random.bool() { 1.0 } else { even(random, 0.7..0.9) };
        let what = match random.u8(..6) {
            0 => None,
            1 => Some(What::WorkersTimes(even(random, 1.5..3.0))),
            2 | 3 => Some(What::DemandTimes(peak / calm)),
            which => {
                let times = even(random, 2.0..4.0);
                least_capacity = 1.0 / times;
                Some(if which == 4 {
                    What::WorkersTimes(least_capacity)
                } else {
                    What::WorkTimes(times)
                })
            }
        };
        self.demand = match what {
            Some(What::DemandTimes(_)) => calm,
            _ if least_capacity < 1.0 => even(random, 0.7..2.0),
            _ => peak,
        };
        self.critical = least_capacity * sometimes(random, 0.4, 0.1..0.6);
        let ramp = sometimes(random, 0.35, 0.05..0.3);
        self.changes.extend(what.map(|what| Change { what, during, ramp }));
    }

    fn stay_within_capacity(&mut self, random: &mut Rng) {
        let (peak, times) = (even(random, 0.3..0.8), spread(random, 1.5..20.0));
        let (what, times) = match random.u8(..5) {
            0 => (None, 1.0),
            1 | 2 => (Some(What::DemandTimes(times)), times),
            3 => (Some(What::WorkTimes(times.min(3.0))), times.min(3.0)),
            _ => (Some(What::WorkersTimes(1.0 / times.min(3.0))), times.min(3.0)),
        };
        self.demand = peak / times;
        let (during, ramp) =
            (even(random, 0.15..0.4)..even(random, 0.7..1.0), sometimes(random, 0.35, 0.05..0.3));
        self.changes.extend(what.map(|what| Change { what, during, ramp }));
    }

    /// Adds trouble that load did not cause. A stall overloads any backend for a while.
    fn disturb(&mut self, random: &mut Rng, may_stall: bool) {
        for (chance, what, length) in [
            (0.2, What::Errors(even(random, 0.02..0.3)), 0.2..1.0),
            (0.2, What::Latency(even(random, 1.0..4.0)), 0.1..0.4),
            (0.15, What::Errors(1.0), 0.02..0.08),
            (if may_stall { 0.2 } else { 0.0 }, What::Stall, 0.02..0.08),
        ] {
            let length = even(random, length);
            let start = even(random, 0.0..1.0 - length);
            if random.f64() < chance {
                self.changes.push(Change { what, during: start..start + length, ramp: 0.0 });
            }
        }
    }
}

impl Tail {
    /// With a mean of 1.
    pub fn draw(self, random: &mut Rng) -> f64 {
        match self {
            Self::Narrow => even(random, 0.8..1.2),
            Self::Exponential => exponential(random),
            Self::LogNormal(sigma) => {
                let normal = (2.0 * exponential(random)).sqrt()
                    * (std::f64::consts::TAU * random.f64()).cos();
                (sigma * normal - sigma * sigma / 2.0).exp()
            }
        }
    }
}

pub fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

pub fn even(random: &mut Rng, range: Range<f64>) -> f64 {
    range.start + (range.end - range.start) * random.f64()
}

/// Each doubling is as likely as any other.
pub fn spread(random: &mut Rng, range: Range<f64>) -> f64 {
    even(random, range.start.ln()..range.end.ln()).exp()
}

/// Otherwise it is 0.
fn sometimes(random: &mut Rng, chance: f64, range: Range<f64>) -> f64 {
    let value = even(random, range);
    if random.f64() < chance { value } else { 0.0 }
}
