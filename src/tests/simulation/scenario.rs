//! Draws all that happens in one run.

use std::fmt;

use fastrand::Rng;

use super::Millis;
use super::network::{Fault, FaultKind, Network};
use super::rules::{HOUR, Rule, VERSIONS, draw_on_store_failure, pick};
use crate::tests::support::rig::START;
use crate::{OnStoreFailure, RefusedCalls, Settings};

/// Every fault, change and burst of calls starts before this.
const LENGTH: Millis = 7_000;
/// "About half a second", for an override to reach the other replicas.
pub const OVERRIDE_DELAY: Millis = 510;

pub struct Scenario {
    pub seed: u64,
    pub rules: Vec<Rule>,
    pub settings: Settings,
    /// What the store's clock shows when the run starts.
    pub store_clock: Millis,
    /// The same for each replica.
    pub clocks: Vec<Millis>,
    pub network: Network,
    /// In the order of their times.
    pub operations: Vec<(Millis, Operation)>,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Call(CallSpec),
    Override(OverrideSpec),
    /// Loads the next version of the policy.
    Reload {
        replica: usize,
    },
    RestartReplica {
        replica: usize,
    },
    /// It comes back empty.
    RestartStore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    pub rule: usize,
    pub value: &'static str,
}

#[derive(Clone, Debug)]
pub struct CallSpec {
    pub replica: usize,
    /// Each with its own cost, if it states one.
    pub descriptors: Vec<(Counter, Option<u64>)>,
    pub cost: u64,
    pub deadline: Option<Millis>,
    pub cancel: Cancel,
    /// How long the caller keeps a lease, and how and where it gives it back.
    pub work: Millis,
    pub release: Release,
    pub release_at: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Cancel {
    Never,
    After(Millis),
    /// When it is woken after so many polls, so that what woke it is never read.
    AfterPolls(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Release {
    Awaited,
    Detached,
    /// With a `weir.release` descriptor, as Envoy does it.
    InCall,
}

#[derive(Clone, Copy, Debug)]
pub struct OverrideSpec {
    pub replica: usize,
    pub counter: Counter,
    /// With none, the override is removed.
    pub size: Option<u64>,
    pub lifetime: Option<Millis>,
}

impl Scenario {
    pub fn draw(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        // Half of the runs cross the end of an hour.
        let store_clock = START.as_millis() as Millis - random.u64(..2 * LENGTH);
        let clock = |random: &mut Rng| match random.u8(..20) {
            0 => store_clock + 2 * HOUR,
            1..10 => store_clock - 2_000 + random.u64(..4_000),
            _ => store_clock,
        };
        let mut scenario = Self {
            seed,
            rules: (0..random.usize(1..=3)).map(|number| Rule::draw(random, number)).collect(),
            settings: Settings {
                shadow_mode: random.u8(..30) == 0,
                refused_calls: match random.u8(..10) {
                    0 => RefusedCalls::ChargeAll,
                    1 => RefusedCalls::ChargeBillsIfOver,
                    _ => RefusedCalls::ChargeBills,
                },
                on_store_failure: draw_on_store_failure(random),
                ..Settings::default()
            },
            store_clock,
            clocks: (0..random.usize(2..=3)).map(|_| clock(random)).collect(),
            network: Network::default(),
            operations: Vec::new(),
        };
        scenario.draw_faults(random);
        scenario.draw_changes(random);
        scenario.draw_calls(random);
        scenario.add_last_looks(random);
        scenario.operations.sort_by_key(|(at, _)| *at);
        scenario
    }

    pub fn policy(&self, version: usize) -> String {
        let rules = String::from_iter(self.rules.iter().map(|rule| rule.yaml(version)));
        format!("domain: test\ndescriptors:\n{rules}")
    }

    pub fn is_enforced(&self, counter: Counter) -> bool {
        !self.settings.shadow_mode && !self.rules[counter.rule].shadow
    }

    pub fn on_store_failure(&self, counter: Counter) -> OnStoreFailure {
        self.rules[counter.rule].on_store_failure.unwrap_or(self.settings.on_store_failure)
    }

    /// Of five runs, one has no fault, one only delays, and one a restart of the store.
    fn draw_faults(&mut self, random: &mut Rng) {
        let severity = random.usize(..5);
        let count = [0..=0, 1..=3, 1..=3, 1..=3, 0..=1][severity].clone();
        for _ in 0..random.u8(count) {
            let delay = FaultKind::Delay(pick(random, [2, 10, 40, 240, 240]));
            let any = pick(random, [delay, FaultKind::Silence, FaultKind::Reset]);
            let (kind, from) = (if severity == 1 { delay } else { any }, random.u64(..LENGTH));
            let until = from + pick(random, [20, 300, 1_000, 3_000, 3_000]);
            let replica = random.bool().then(|| self.draw_replica(random));
            self.network.0.push(Fault { replica, from, until, kind });
        }
        if severity == 4 {
            let from = random.u64(2_000..5_000);
            let until = from + pick(random, [1, 300]);
            self.network.0.push(Fault { replica: None, from, until, kind: FaultKind::Reset });
            self.operations.push((from, Operation::RestartStore));
            // Only a new process shows what the store has got back.
            self.operations.push((LENGTH - 1, Operation::RestartReplica { replica: 0 }));
        }
    }

    fn draw_changes(&mut self, random: &mut Rng) {
        for _ in 0..pick(random, [0, 0, 1, 2]) {
            let replica = self.draw_replica(random);
            self.operations.push((random.u64(..LENGTH), Operation::RestartReplica { replica }));
        }
        for _ in 0..pick(random, [0, 0, 1, VERSIONS - 1]) {
            let rollout = random.u64(..LENGTH - 500);
            for replica in 0..self.clocks.len() {
                self.operations.push((rollout + random.u64(..500), Operation::Reload { replica }));
            }
        }
        for _ in 0..pick(random, [0, 1, 2, 4]) {
            let (at, counter) = (random.u64(..LENGTH - 1_000), self.draw_counter(random));
            let spec = OverrideSpec {
                replica: self.draw_replica(random),
                counter,
                size: (random.u8(..4) > 0).then(|| random.u64(..16)),
                lifetime: pick(random, [None, None, Some(1_500), Some(HOUR)]),
            };
            self.operations.push((at, Operation::Override(spec)));
            // A look at each replica, as soon as it must know.
            for replica in 0..self.clocks.len() {
                let descriptors = vec![(counter, Some(0))];
                let look = CallSpec { replica, descriptors, ..self.draw_call(random) };
                self.operations.push((at + OVERRIDE_DELAY + 5, Operation::Call(look)));
            }
        }
    }

    /// Calls come in bursts, so that they meet each other, and often where a fault starts or ends.
    fn draw_calls(&mut self, random: &mut Rng) {
        let edges = Vec::from_iter(self.network.0.iter().flat_map(|it| [it.from, it.until]));
        for _ in 0..5 {
            let edge = random.choice(&edges).filter(|it| **it < LENGTH && random.bool());
            let start = edge.map_or(random.u64(..LENGTH), |it| it.saturating_sub(10));
            let spread = pick(random, [3, 40, 40, 400]);
            // Calls that all go to one replica fill its link.
            let replica = random.bool().then(|| self.draw_replica(random));
            for _ in 0..random.u8(2..20) {
                let mut call = self.draw_call(random);
                call.replica = replica.unwrap_or(call.replica);
                self.operations.push((start + random.u64(..spread), Operation::Call(call)));
            }
        }
    }

    /// Every replica looks at every counter, so that no charge or override goes unseen.
    fn add_last_looks(&mut self, random: &mut Rng) {
        let looks = |rule| ["a", "b"].map(|value| (Counter { rule, value }, Some(0)));
        for replica in 0..self.clocks.len() {
            let descriptors = (0..self.rules.len()).flat_map(looks).collect();
            let cancel = Cancel::Never;
            let look = CallSpec { replica, descriptors, cancel, ..self.draw_call(random) };
            self.operations.push((LENGTH + 500, Operation::Call(look)));
        }
    }

    fn draw_call(&self, random: &mut Rng) -> CallSpec {
        let mut descriptors = Vec::<(Counter, _)>::new();
        for _ in 0..random.u8(1..=3) {
            let counter = self.draw_counter(random);
            if descriptors.iter().all(|(other, _)| *other != counter) {
                descriptors.push((counter, (random.u8(..8) == 0).then(|| random.u64(..4))));
            }
        }
        CallSpec {
            replica: self.draw_replica(random),
            descriptors,
            cost: pick(random, [1, 1, 1, 2]),
            deadline: pick(random, [Some(20), Some(20), Some(100), Some(1_000), None]),
            cancel: match random.u8(..12) {
                0 => Cancel::After(pick(random, [0, 1, 5, 25, 100])),
                1 => Cancel::AfterPolls(random.u32(1..5)),
                // After the store's first reply, a call is in a queue or held.
                2 => Cancel::AfterPolls(2),
                _ => Cancel::Never,
            },
            work: pick(random, [0, 5, 20, 100, 400]),
            release: pick(random, [Release::Awaited, Release::Detached, Release::InCall]),
            release_at: self.draw_replica(random),
        }
    }

    fn draw_counter(&self, random: &mut Rng) -> Counter {
        Counter {
            rule: random.usize(..self.rules.len()),
            value: pick(random, ["a", "a", "a", "b"]),
        }
    }

    fn draw_replica(&self, random: &mut Rng) -> usize {
        random.usize(..self.clocks.len())
    }
}

impl CallSpec {
    pub fn cost_of(&self, descriptor: usize) -> u64 {
        self.descriptors[descriptor].1.unwrap_or(self.cost)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}{:?}", self.policy(0), self.settings)?;
        writeln!(f, "clocks: store {}, replicas {:?}", self.store_clock, self.clocks)?;
        self.network.0.iter().try_for_each(|fault| writeln!(f, "{fault:?}"))?;
        let mut others = self.operations.iter().filter(|it| !matches!(it.1, Operation::Call(_)));
        others.try_for_each(|(at, operation)| writeln!(f, "{at}: {operation:?}"))
    }
}
