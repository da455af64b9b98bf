//! What became of the requests. Its size depends on the keys, and not on the requests.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::policy::{Counted, RulePath};
use crate::store::{Identity, Key, Secret};
use crate::text;
use crate::time::{Period, UnixTime};
use crate::{Call, Decision, Descriptor, Engine, Status};

/// A timeline that would grow longer doubles its step instead.
const MAX_POINTS: usize = 240;

#[derive(Default)]
pub(super) struct Outcome {
    pub admitted: u64,
    pub refused: u64,
    /// Those of `admitted` that no rule applied to.
    pub unmatched: u64,
    pub longest_wait: Period,
    pub timeline: Timeline,
    /// The refusals of each rule and descriptor.
    pub refusals: HashMap<Key, Refusals>,
}

#[derive(Clone)]
pub(super) struct Refusals {
    pub rule: Arc<RulePath>,
    pub descriptor: String,
    pub count: u64,
    pub first: UnixTime,
    pub last: UnixTime,
}

pub(super) struct Timeline {
    pub start: UnixTime,
    pub step: Period,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    pub offered: u64,
    /// A request that waits counts when its turn comes.
    pub passed: u64,
}

impl Outcome {
    pub fn new(start: UnixTime, step: Period) -> Self {
        Self { timeline: Timeline { start, step, points: Vec::new() }, ..Self::default() }
    }

    pub fn pass_unmatched(&mut self, now: UnixTime) {
        self.timeline.at(now).offered += 1;
        self.unmatched += 1;
        self.pass(now, Period::ZERO);
    }

    pub fn record(&mut self, now: UnixTime, call: &Call, decision: &Decision, engine: &Engine) {
        if decision.statuses().iter().all(|status| *status == Status::Unmatched) {
            return self.pass_unmatched(now);
        }
        self.timeline.at(now).offered += 1;
        if decision.admitted {
            return self.pass(now, (decision.hold + decision.delay.unwrap_or_default()).into());
        }
        self.refused += 1;
        for (descriptor, status) in call.descriptors.iter().zip(decision.statuses()) {
            if status.standing().is_some_and(|standing| standing.over) {
                self.blame(now, call.domain, descriptor, engine);
            }
        }
    }

    fn pass(&mut self, now: UnixTime, wait: Period) {
        self.admitted += 1;
        self.longest_wait = self.longest_wait.max(wait);
        self.timeline.at(now + wait).passed += 1;
    }

    fn blame(&mut self, now: UnixTime, domain: &[u8], descriptor: &Descriptor, engine: &Engine) {
        engine.0.core.with_policy(|policy| {
            let (mut identity, mut entries) = (Identity::default(), Vec::new());
            // The clients of one network count as one, but those of a shared counter are listed.
            let rule =
                policy.domain(domain)?.rules.walk(&descriptor.entries, |entry, _, counted| {
                    let value = match counted {
                        Counted::Shared(_) => entry.value.into(),
                        counted => counted.text(),
                    };
                    [entry.key, &value].into_iter().for_each(|part| identity.push(part));
                    entries.push((entry.key.into(), value));
                })?;
            let first = || Refusals {
                rule: rule.path.clone(),
                descriptor: text::descriptor(entries),
                count: 0,
                first: now,
                last: now,
            };
            let known = self.refusals.entry(identity.hash(&Secret::NONE)).or_insert_with(first);
            (known.count, known.last) = (known.count + 1, now);
            Some(())
        });
    }
}

impl Default for Timeline {
    fn default() -> Self {
        Self { start: UnixTime::EPOCH, step: Period::SECOND, points: Vec::new() }
    }
}

impl Timeline {
    pub fn at(&mut self, time: UnixTime) -> &mut Point {
        let since = time.since(self.start);
        while since / self.step >= MAX_POINTS as u64 {
            self.coarsen();
        }
        let index = (since / self.step) as usize;
        if index >= self.points.len() {
            self.points.resize(index + 1, Point::default());
        }
        &mut self.points[index]
    }

    fn coarsen(&mut self) {
        let sum = |pair: &[Point]| Point {
            offered: pair.iter().map(|point| point.offered).sum(),
            passed: pair.iter().map(|point| point.passed).sum(),
        };
        self.points = self.points.chunks(2).map(sum).collect();
        self.step = self.step * 2;
    }

    /// Requests a second.
    pub fn rates(&self, count: fn(&Point) -> u64) -> Vec<f64> {
        self.points.iter().map(|it| self.step.rate_of(count(it))).collect()
    }
}
