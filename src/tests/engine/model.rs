//! Compares every algorithm with a naive model that keeps all hits and follows the definitions.

use std::time::Duration;

use proptest::prelude::*;

use crate::Clock;

use crate::tests::support::rig::{Rig, call};
use crate::tests::support::seeded;

/// Not a multiple of 3 or 7, so slices and refills have fractions.
const WINDOW: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Fixed,
    FirstHit,
    Log,
    Counter,
    Sliced(u64),
    Token(u64),
    Leaky(u64),
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Wait(u64),
    /// To this long before the next window.
    WaitForBoundary(u64),
    Hit(u64),
    Bill(u64),
    Refund(u64),
    Resize(u64),
}

struct Model {
    kind: Kind,
    limit: u64,
    /// Time and cost.
    hits: Vec<(u64, u64)>,
    /// A bucket's level in millionths of a hit, when it was last seen, and when it was then due empty.
    bucket: (u64, u64, u64),
}

impl Model {
    fn yaml(&self) -> String {
        let algorithm = match self.kind {
            Kind::Fixed => "fixed_window".into(),
            Kind::FirstHit => "fixed_window, align: first_hit".into(),
            Kind::Log => "sliding_log".into(),
            Kind::Counter => "sliding_counter".into(),
            Kind::Sliced(slices) => format!("sliding_window, slices: {slices}"),
            Kind::Token(burst) => format!("token_bucket, burst: {burst}"),
            Kind::Leaky(queue) => format!("leaky_bucket, queue: {queue}"),
        };
        format!("algorithm: {algorithm}, limit: {}, window: 1s", self.limit)
    }

    fn capacity(&self) -> u64 {
        match self.kind {
            Kind::Token(burst) => burst,
            Kind::Leaky(queue) => queue + 1,
            _ => self.limit,
        }
    }

    fn counts(&self, time: u64, now: u64) -> bool {
        match self.kind {
            Kind::Fixed => time / WINDOW == now / WINDOW,
            Kind::FirstHit => now < self.hits[0].0 + WINDOW,
            Kind::Log => now < time + WINDOW,
            Kind::Counter => time / WINDOW + 1 >= now / WINDOW,
            Kind::Sliced(slices) => time * slices / WINDOW + slices > now * slices / WINDOW,
            Kind::Token(_) | Kind::Leaky(_) => false,
        }
    }

    /// The usage at which debt stops, in millionths of a hit.
    fn window_behind(&self) -> u64 {
        (self.capacity() + self.limit) * WINDOW
    }

    /// When a bucket is due empty, if a cut or a debt has left it more than a window behind.
    fn due_after_cut(&self, now: u64) -> Option<u64> {
        let (level, seen, due) = self.bucket;
        (now < due && level > self.window_behind().max((due - seen) * self.limit))
            .then(|| due.max(seen + self.window_behind().div_ceil(self.limit)))
    }

    /// In millionths of a hit.
    fn used(&self, now: u64) -> u64 {
        let sum = |keep: &dyn Fn(u64) -> bool| -> u64 {
            self.hits.iter().filter(|(time, _)| keep(*time)).map(|(_, cost)| cost).sum()
        };
        let (level, seen, due) = self.bucket;
        match self.kind {
            Kind::Token(_) | Kind::Leaky(_) if now >= due => 0,
            Kind::Token(_) | Kind::Leaky(_) => {
                let left = level.saturating_sub((now - seen) * self.limit);
                left.min(self.due_after_cut(now).map_or(left, |due| (due - now) * self.limit))
            }
            Kind::Counter => {
                let previous = sum(&|time| time / WINDOW + 1 == now / WINDOW);
                (previous.min(2 * self.limit) * (WINDOW - now % WINDOW) / WINDOW
                    + sum(&|time| time / WINDOW == now / WINDOW))
                    * WINDOW
            }
            _ => sum(&|time| self.counts(time, now)) * WINDOW,
        }
    }

    fn fits(&self, cost: u64, now: u64) -> bool {
        self.used(now) + cost * WINDOW <= self.capacity() * WINDOW
    }

    /// `charge` is in millionths of a hit.
    fn record(&mut self, now: u64, charge: u64, is_debt: bool, mut refund: u64) {
        self.bucket.2 = self.due_after_cut(now).unwrap_or(self.bucket.2);
        self.bucket.0 = self.bucket.0.saturating_sub(refund * WINDOW);
        let (stored, seen, _) = self.bucket;
        let (before, partial) = (self.used(now), self.due_after_cut(now).is_some());
        let level = before + charge;
        if is_debt && charge > 0 {
            let due = now + level.min(self.window_behind()).div_ceil(self.limit);
            self.bucket = if partial { (stored + charge, seen, due) } else { (level, now, due) };
        } else if charge > 0 || !partial {
            self.bucket = (level, now, now + level.div_ceil(self.limit));
        }
        self.hits = self.hits.iter().copied().filter(|(time, _)| self.counts(*time, now)).collect();
        self.hits.push((now, charge / WINDOW));
        for (_, cost) in self.hits.iter_mut().rev() {
            (*cost, refund) = (cost.saturating_sub(refund), refund.saturating_sub(*cost));
        }
        self.hits.retain(|(_, cost)| *cost > 0);
    }

    fn check_charge(&mut self, rig: &Rig, cost: u64, billed: bool) {
        let now = rig.clock.now();
        let decision = if billed {
            rig.ask(&format!("user=a#{cost}"))
        } else {
            rig.decide(&call("user=a").cost(cost))
        };
        // A look asks whether anything is left.
        let needed = cost.max(1);
        let (fits, before) = (self.fits(needed, now), self.used(now));
        let leaky = matches!(self.kind, Kind::Leaky(_));
        let debt = billed && !leaky && before < self.window_behind();
        self.record(now, if fits || debt { cost * WINDOW } else { 0 }, !fits, 0);

        assert_eq!(decision.admitted, fits);
        let remaining = if fits { (self.capacity() * WINDOW - self.used(now)) / WINDOW } else { 0 };
        assert_eq!(decision.statuses()[0].standing().unwrap().remaining, remaining);
        let turn = if leaky && fits && cost > 0 { before.div_ceil(self.limit) } else { 0 };
        assert_eq!(decision.hold, Duration::from_micros(turn));
        assert_eq!(decision.retry_after.is_some(), !fits && needed <= self.capacity());
        if let Some(wait) = decision.retry_after {
            let ready = now + wait.as_micros() as u64;
            assert!(self.fits(needed, ready) && !self.fits(needed, ready - 1), "{decision:?}");
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..WINDOW / 4).prop_map(Step::Wait),
        1 => prop_oneof![Just(1), Just(WINDOW - 1), Just(WINDOW), 0..3 * WINDOW].prop_map(Step::Wait),
        1 => (0..2u64).prop_map(Step::WaitForBoundary),
        8 => (1..5u64).prop_map(Step::Hit),
        2 => prop_oneof![Just(0), 0..30u64].prop_map(Step::Bill),
        2 => (0..8u64).prop_map(Step::Refund),
        1 => (1..20u64).prop_map(Step::Resize),
    ]
}

fn compare(kind: impl Strategy<Value = Kind>) {
    proptest!(seeded(), |(kind in kind, limit in 1..20u64, steps in prop::collection::vec(step(), 1..150))| {
        let mut model = Model { kind, limit, hits: Vec::new(), bucket: (0, 0, 0) };
        let rig = Rig::limit(&model.yaml());
        for step in steps {
            let wait = |time| rig.clock.advance(Duration::from_micros(time));
            match step {
                Step::Wait(time) => wait(time),
                Step::WaitForBoundary(short) => wait(WINDOW - rig.clock.now() % WINDOW - short),
                Step::Hit(cost) => model.check_charge(&rig, cost, false),
                Step::Bill(cost) => model.check_charge(&rig, cost, true),
                Step::Refund(amount) => {
                    assert!(rig.ask(&format!("user=a#-{amount}")).admitted);
                    model.record(rig.clock.now(), 0, false, amount);
                }
                Step::Resize(limit) => {
                    model.limit = limit;
                    rig.change_limit(&model.yaml());
                }
            }
        }
    });
}

#[test]
fn fixed_window() {
    compare(prop_oneof![Just(Kind::Fixed), Just(Kind::FirstHit)]);
}

#[test]
fn sliding_log() {
    compare(Just(Kind::Log));
}

#[test]
fn sliding_counter() {
    compare(Just(Kind::Counter));
}

#[test]
fn sliding_window() {
    compare((1..12u64).prop_map(Kind::Sliced));
}

#[test]
fn token_bucket() {
    compare((1..20u64).prop_map(Kind::Token));
}

#[test]
fn leaky_bucket() {
    compare((0..20u64).prop_map(Kind::Leaky));
}
