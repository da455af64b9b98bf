//! Replays traffic against a policy, on a fake clock.

mod backend;
pub(crate) mod log;
mod outcome;
mod pattern;
pub(crate) mod report;
#[cfg(test)]
mod steering;

pub(crate) use pattern::Pattern;

use std::collections::VecDeque;
use std::time::Duration;

use self::outcome::Outcome;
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
    leases: VecDeque<(UnixTime, String)>,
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

    /// The clock never runs backwards, so an earlier time counts as now.
    fn advance(&mut self, to: UnixTime) {
        self.clock.advance(to.since(self.clock.time()).into());
        if to >= self.next_tick {
            let soonest = self.lanes.iter().map(|lane| lane.engine.tick()).min();
            self.next_tick = to + soonest.map_or(Period::SECOND, Period::from);
        }
    }

    fn request(&mut self, at: UnixTime, call: &Call) -> Result<(), InvalidCall> {
        self.advance(at);
        let now = self.clock.time();
        for Lane { engine, leases, outcome, .. } in &mut self.lanes {
            while let Some((_, lease)) = leases.pop_front_if(|(due, _)| *due <= now) {
                engine.release(lease);
            }
            if call.descriptors.is_empty() {
                outcome.pass_unmatched(now);
                continue;
            }
            let mut decision = engine.decide(call)?;
            leases.extend(decision.lease.take().map(|lease| (now + self.request_time, lease)));
            outcome.record(now, call, &decision, engine);
        }
        Ok(())
    }
}
