//! Controllers: limits that follow a backend's load.
//!
//! By default a controller bounds the requests under way: see [`in_flight`]. With any other signal,
//! reports are gathered into one reading a second, a law turns readings into a total rate, and that
//! rate is shared among the keys that want it.

mod envoy;
mod in_flight;
mod law;
mod orca;
mod outcome;
mod peers;
mod report;
mod reporters;
mod shares;
mod spec;
mod spread;

pub(crate) use envoy::Sample;
pub use in_flight::InFlightStatus;
pub use outcome::{Outcome, UnknownOutcome};
pub use report::{InvalidReport, Load};
pub(crate) use spec::{LawSpec, Priority, Signal, Spec};

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;

use self::envoy::Samples;
use self::in_flight::InFlight;
use self::law::Law;
use self::reporters::{REPORT_LIFETIME, Reporters};
use self::shares::{Demand, Shares, Tiers};
use self::spread::Spread;
use crate::store::Key;
use crate::time::UnixTime;

/// A call counts toward the total for at most this long at the rate, or this many typical costs.
const LARGEST_COST_SECONDS: f64 = 0.25;
const LARGEST_COST_TIMES: f64 = 4.0;
/// What is left out in that way comes to no more than this part of the rate, in the long run.
const FORGIVEN_PART: f64 = 0.05;

/// One controller at work.
pub(crate) struct Controller {
    pub spec: Arc<Spec>,
    /// With `signal: in_flight`. It outlasts changes to the controller's bounds.
    pub in_flight: Option<Arc<Mutex<InFlight>>>,
    /// What calls read, as the bits of floats, so that they take no lock for it.
    rate: AtomicU64,
    shares: Tiers<[AtomicU64; 2]>,
    /// A geometric mean of the latest admitted costs.
    typical_cost: AtomicU64,
    /// Hits that were left out of the total, and not yet made up for. Until they are, costs count in full.
    forgiven: AtomicU64,
    counts: Mutex<Counts>,
    samples: Mutex<Samples>,
    reporters: Mutex<Reporters>,
    invalid_reports: AtomicU64,
    state: Mutex<State>,
}

/// Hits since the last tick.
#[derive(Default)]
struct Counts {
    demand: Tiers<Demand>,
    admitted: f64,
}

struct State {
    law: Law,
    ticked: UnixTime,
    /// When the latest report came, or the controller started.
    heard: UnixTime,
    status: ControllerStatus,
    peers: peers::Peers,
    spread: Spread,
}

/// What a controller saw and did in its latest second.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ControllerStatus {
    /// Its domain.
    pub domain: String,
    /// Its name.
    pub name: String,
    /// The total that it admits each second. With `in_flight`, that is what it did admit.
    pub rate: f64,
    /// What its limits would have admitted each second.
    pub demand: f64,
    /// What was admitted each second.
    pub admitted: f64,
    /// What it steers by: `in_flight`, `utilization`, `latency`, `error_rate` or `load`.
    pub signal: &'static str,
    /// The value that it aims at; a latency is in seconds.
    pub target: Option<f64>,
    /// The latest median of the reports.
    pub reading: Option<f64>,
    /// How many reporters count.
    pub reporters: usize,
    /// Reports, or with `in_flight` releases, have stopped coming.
    pub silent: bool,
    /// How many reports it has refused or ignored.
    pub invalid_reports: u64,
    /// The rest of it, with `signal: in_flight`.
    pub in_flight: Option<InFlightStatus>,
}

impl Controller {
    /// A controller that starts at `max_rate`, or where the one that it replaces stands.
    pub fn new(spec: Arc<Spec>, predecessor: Option<&Self>, now: UnixTime) -> Self {
        let inherited = predecessor.filter(|_| !spec.bounds_in_flight()).map(Self::rate);
        let rate = spec.clamp(inherited.unwrap_or(spec.max_rate));
        let target = spec.signal.map(|(_, target)| target).filter(|it| it.is_finite());
        let in_flight = spec.bounds_in_flight().then(|| {
            let earlier = predecessor.and_then(|it| it.in_flight.clone());
            let in_flight = earlier.unwrap_or_else(|| Arc::new(Mutex::new(InFlight::new(now))));
            in_flight.lock().set_bounds(spec.min_rate, target);
            in_flight
        });
        let status = ControllerStatus {
            domain: spec.domain.to_string(),
            name: spec.name.to_string(),
            signal: spec.signal.map_or("load", |(signal, _)| signal.name()),
            target,
            in_flight: in_flight.as_ref().map(|it| it.lock().status()),
            ..ControllerStatus::default()
        };
        let mut law = Law::new(&spec, rate);
        predecessor.inspect(|it| law.succeed(&it.state.lock().law));
        let controller = Self {
            state: Mutex::new(State {
                law,
                ticked: now,
                heard: now,
                status,
                peers: Default::default(),
                spread: Spread::WIDEST,
            }),
            spec,
            in_flight,
            rate: AtomicU64::default(),
            shares: Default::default(),
            typical_cost: AtomicU64::new(1.0_f64.to_bits()),
            forgiven: AtomicU64::default(),
            counts: Mutex::default(),
            samples: Mutex::default(),
            reporters: Mutex::default(),
            invalid_reports: AtomicU64::default(),
        };
        controller.publish(rate, Shares::unlimited(rate));
        controller
    }

    pub fn rate(&self) -> f64 {
        f64::from_bits(self.rate.load(Relaxed))
    }

    /// The rate of one key whose own limit allows `weight` hits a second, if keys are being cut, and
    /// the least that any key gets.
    pub fn share(&self, weight: f64, priority: Priority) -> (Option<f64>, f64) {
        let Shares { per_weight, least } = self.shares(priority as usize);
        ((per_weight > 0.0).then_some(per_weight * weight), least)
    }

    /// The part of a cost that counts toward the total. The rest holds up only its own key.
    pub fn shared_cost(&self, cost: u64) -> u64 {
        if f64::from_bits(self.forgiven.load(Relaxed)) > 0.0 {
            return cost;
        }
        let typical = f64::from_bits(self.typical_cost.load(Relaxed));
        cost.min((LARGEST_COST_TIMES * typical).max(LARGEST_COST_SECONDS * self.rate()) as u64)
    }

    /// Notes a call that passed, or that only this controller refused.
    pub fn count(
        &self,
        key: Key,
        weight: f64,
        priority: Priority,
        cost: u64,
        within_share: bool,
        admitted: bool,
    ) {
        let (shared, mut counts) = (self.shared_cost(cost), self.counts.lock());
        counts.demand[priority as usize].record(key, weight, shared, within_share);
        if admitted {
            counts.admitted += shared as f64;
            if shared < cost {
                self.forgiven.store(((cost - shared) as f64).to_bits(), Relaxed);
            }
            let typical = f64::from_bits(self.typical_cost.load(Relaxed));
            let moved = typical * (cost.max(1) as f64 / typical).sqrt().sqrt();
            // A store would take the cache line from every other core.
            if moved != typical {
                self.typical_cost.store(moved.to_bits(), Relaxed);
            }
        }
    }

    pub fn report(&self, reporter: &str, load: &Load, now: UnixTime) -> Result<(), InvalidReport> {
        let taken = load
            .reading(&self.spec)
            .and_then(|reading| self.reporters.lock().record(reporter, reading, now));
        self.invalid_reports.fetch_add(taken.is_err().into(), Relaxed);
        taken
    }

    /// Takes in what Envoy says of one finished request. There is none if that could not be read.
    pub fn sample(&self, sample: Option<&Sample>) {
        match sample {
            Some(_) if self.in_flight.is_some() => {}
            Some(sample) => self.samples.lock().add(sample, &self.spec),
            None => _ = self.invalid_reports.fetch_add(1, Relaxed),
        }
    }

    /// Updates the rate and the shares if that is due, and returns when it is due next.
    pub fn tick(&self, now: UnixTime) -> UnixTime {
        let state = &mut *self.state.lock();
        let period = self.spec.period();
        let elapsed = now.since(state.ticked);
        if elapsed < period {
            return state.ticked + period;
        }
        state.ticked = now;
        let seconds = elapsed.as_secs_f64();
        if let Some(in_flight) = &self.in_flight {
            let was_silent = state.status.silent;
            in_flight.lock().update(&mut state.status, seconds, now);
            if state.status.silent != was_silent {
                self.log_silence(state.status.silent);
            }
            if !self.spec.bounds_rate() {
                return now + period;
            }
        }
        let made_up = FORGIVEN_PART * self.rate() * seconds;
        self.forgiven
            .update(Relaxed, Relaxed, |it| (f64::from_bits(it) - made_up).max(0.0).to_bits());
        let Counts { mut demand, admitted } = std::mem::take(&mut *self.counts.lock());
        if state.peers.following {
            self.counts.lock().admitted += admitted;
            state.peers.unsent = Some(demand);
            return now + period;
        }
        state.peers.pool(&mut demand, now);
        let is_cutting = (0..Priority::COUNT).any(|tier| self.shares(tier).per_weight > 0.0);
        let within_shares =
            demand.iter().map(|it| it.within_share).sum::<f64>() / (self.rate() * seconds);
        let spread = state.spread.update(is_cutting.then_some(within_shares), state.peers.busy);
        let sampled = std::mem::take(&mut *self.samples.lock()).reading(&self.spec);
        let median = self.reporters.lock().poll(sampled, now);
        if median.is_some_and(|it| it.fresh) {
            state.heard = now;
        }
        let silent = now - state.heard >= REPORT_LIFETIME;
        let rate = self
            .spec
            .clamp(state.law.next(self.rate(), &law::Second { elapsed, admitted, median, silent }));
        self.publish(rate, Shares::divide(rate, &demand, seconds, spread));
        if self.in_flight.is_some() {
            return now + period;
        }
        let status = &mut state.status;
        if silent != status.silent {
            self.log_silence(silent);
        }
        status.demand = demand.iter().map(|it| it.total).sum::<f64>() / seconds;
        (status.admitted, status.silent) = (admitted / seconds, silent);
        status.reading = median.map(|it| it.reading.value);
        status.reporters = median.map_or(0, |it| it.reporters);
        now + period
    }

    pub fn status(&self) -> ControllerStatus {
        let invalid_reports = self.invalid_reports.load(Relaxed);
        let status = self.state.lock().status.clone();
        let rate = if self.in_flight.is_some() { status.admitted } else { self.rate() };
        ControllerStatus { rate, invalid_reports, ..status }
    }

    fn shares(&self, tier: usize) -> Shares {
        let [per_weight, least] =
            self.shares[tier].each_ref().map(|it| f64::from_bits(it.load(Relaxed)));
        Shares { per_weight, least }
    }

    fn publish(&self, rate: f64, shares: Tiers<Shares>) {
        self.rate.store(rate.to_bits(), Relaxed);
        for ([per_weight, least], shares) in self.shares.iter().zip(shares) {
            per_weight.store(shares.per_weight.to_bits(), Relaxed);
            least.store(shares.least.to_bits(), Relaxed);
        }
    }

    fn log_silence(&self, silent: bool) {
        let (domain, controller, rate) = (&*self.spec.domain, &*self.spec.name, self.rate());
        if silent && self.in_flight.is_some() {
            tracing::warn!(domain, controller, "no leases are being released; admitting all");
        } else if self.in_flight.is_some() {
            tracing::info!(domain, controller, "leases are being released");
        } else if silent {
            tracing::warn!(domain, controller, rate, "no load reports");
        } else {
            tracing::info!(domain, controller, "load reports are arriving");
        }
    }
}
