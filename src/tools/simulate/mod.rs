//! Replays traffic against a policy, on a fake clock.

#[cfg(test)]
mod backend;
pub(crate) mod log;
mod outcome;
mod pattern;
mod queue;
pub(crate) mod report;
#[cfg(test)]
mod steering;

pub(crate) use pattern::Pattern;

use std::collections::VecDeque;
use std::time::Duration;

use self::{outcome::Outcome, queue::Backend};
use crate::time::{ClockExt, Period, UnixTime};
use crate::{Call, Engine, InvalidCall, ManualClock, Policy, Settings};

/// One or more policies that are given the same traffic.
pub(crate) struct Simulation {
    domain: String,
    clock: ManualClock,
    lanes: Vec<Lane>,
    /// How long a request keeps its leases.
    request_time: Period,
    next_tick: UnixTime,
    /// Whether the clock's times are dates, or only mean time since the start.
    dated: bool,
}

struct Lane {
    name: String,
    engine: Engine,
    /// In the order in which their requests end.
    leases: VecDeque<(UnixTime, String, crate::Outcome)>,
    /// Only the overload pattern has one.
    backend: Option<Backend>,
    outcome: Outcome,
}

impl Simulation {
    pub fn new(domain: String, policies: Vec<(String, Policy)>, request_time: Duration) -> Self {
        let clock = ManualClock::default();
        // An evicted key would get a new allowance.
        let settings = Settings { max_memory: usize::MAX >> 8, ..Settings::default() };
        let lane = |(name, policy)| Lane {
            name,
            engine: Engine::with(policy, settings.clone(), clock.clone()),
            leases: VecDeque::new(),
            backend: None,
            outcome: Outcome::default(),
        };
        let lanes = policies.into_iter().map(lane).collect();
        Self {
            domain,
            clock,
            lanes,
            request_time: request_time.into(),
            next_tick: UnixTime::EPOCH,
            dated: true,
        }
    }

    /// Starts the clock, and timelines whose finest step is `step`.
    fn start(&mut self, at: UnixTime, step: Period) {
        self.lanes.iter_mut().for_each(|lane| lane.outcome = Outcome::new(at, step));
        self.advance(at);
    }

    /// Ends the requests that are due on the way, each at its own time.
    fn advance(&mut self, to: UnixTime) {
        while let Some(due) =
            self.lanes.iter().filter_map(Lane::next_end).min().filter(|it| *it <= to)
        {
            self.set_clock(due);
            for Lane { engine, leases, .. } in &mut self.lanes {
                while let Some((_, lease, ending)) = leases.pop_front_if(|it| it.0 <= due) {
                    engine.release_as(lease, ending);
                }
            }
        }
        self.set_clock(to);
    }

    /// The clock never runs backwards, so an earlier time counts as now.
    fn set_clock(&mut self, to: UnixTime) {
        self.clock.advance(to.since(self.clock.time()).into());
        if to >= self.next_tick {
            let soonest = self.lanes.iter().map(|lane| lane.engine.tick()).min();
            self.next_tick = to + soonest.map_or(Period::SECOND, Period::from);
        }
    }

    fn request(&mut self, at: UnixTime, call: &Call) -> Result<(), InvalidCall> {
        self.advance(at);
        let now = self.clock.time();
        for Lane { engine, leases, backend, outcome, .. } in &mut self.lanes {
            if call.descriptors.is_empty() {
                outcome.pass_unmatched(now);
                continue;
            }
            let mut decision = engine.decide(call)?;
            let served = backend.as_mut().filter(|_| decision.admitted).map(|it| it.serve(now));
            if let Some(lease) = decision.lease.take() {
                let (due, ending) = served.unwrap_or_else(|| {
                    // Without a backend there is no load, so no controller counts the request.
                    engine.0.core.end_lease(lease.as_bytes(), None);
                    (now + self.request_time, crate::Outcome::Ok)
                });
                leases.push_back((due, lease, ending));
            }
            outcome.record(now, call, &decision, engine);
        }
        Ok(())
    }
}

impl Lane {
    fn next_end(&self) -> Option<UnixTime> {
        self.leases.front().map(|(due, ..)| *due)
    }
}
