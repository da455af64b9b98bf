//! The store counts every call that it admits, and nothing that docs/charging.md rules out. With a
//! store that answers in time, a limit therefore admits neither more nor less than its size.

use super::model::{Hit, used};
use super::{Attempt, CounterHistory, Findings};
use crate::store::{Shape, refused};
use crate::tests::simulation::history::Moment;
use crate::tests::simulation::{known::Known, rules::Algorithm};

pub fn check(counter: &CounterHistory, findings: &mut Findings) {
    let rule = counter.rule;
    let mut ran =
        Vec::from_iter(counter.attempts.iter().filter_map(|it| Some((it.request.ran?, it))));
    ran.sort_by_key(|(at, _)| *at);
    // The hits that must count, and those that may, each with the weakness that it takes.
    let (mut certain, mut possible) = (Vec::new(), Vec::<(Hit, Option<Known>)>::new());
    let (mut before, mut size_before, mut least_size) = (Moment::default(), 0, u64::MAX);
    for (at, attempt) in ran {
        let (op, size, now) = (attempt.op, attempt.size(), counter.scenario.store_clock + at.ms);
        if counter.history.store_restarted(before, at) {
            (certain, possible) = Default::default();
        }
        // After a change of size, a bucket drains at a rate between the two, and hides some debt.
        if rule.is_bucket() && size != size_before {
            certain.clear();
        }
        (before, size_before, least_size) = (at, size, least_size.min(size));
        let hit = |cost| Hit::new(rule, now, cost, op.outcome.reset_in);
        certain.push(hit(op.arrears));
        possible.push((hit(op.arrears), None));

        let fits = !op.outcome.over;
        if fits && attempt.is_admitted_by_store() {
            certain.push(hit(attempt.cost()));
        }
        let least = used(rule, size, &certain, now);
        let mut fail = |known, what| {
            findings.fail_unless(known, attempt.number, format!("{what} on {:?}", counter.counter));
        };
        if fits && attempt.is_admitted_by_store() && least > op.shape.capacity() {
            fail(None, format!("was admitted as hit {least} of {}", op.shape.capacity()));
        }
        if op.outcome.used < least {
            fail(None, format!("found {} used, though {least} were admitted", op.outcome.used));
        }

        let most = |possible: &[(Hit, Option<Known>)], without: &dyn Fn(Known) -> bool| {
            let counted = possible.iter().filter(|(_, known)| !known.is_some_and(without));
            let size = if rule.is_bucket() { least_size } else { size };
            used(rule, size, &Vec::from_iter(counted.map(|(hit, _)| *hit)), now)
        };
        let is_too_late = matches!(op.shape, Shape::Meter(meter)
            if meter.max_wait.is_some_and(|it| op.outcome.turn_in > it));
        if !fits && !is_too_late && most(&possible, &|_| false) + op.cost <= op.shape.capacity() {
            fail(None, "was over, though there was room".into());
        }
        possible.extend(charge(counter, attempt).map(|known| (hit(attempt.cost()), known)));
        let rightful = most(&possible, &|_| true);
        if op.outcome.used > rightful {
            let what = format!("found {} used, where {rightful} may be charged", op.outcome.used);
            let is_explained = op.outcome.used <= most(&possible, &|_| false);
            let latest = possible.iter().rev().find_map(|(_, known)| *known);
            fail(latest.filter(|_| is_explained), what);
        }
    }
}

/// Some if the store may have charged this attempt, with the weakness that this takes.
fn charge(counter: &CounterHistory, attempt: &Attempt) -> Option<Option<Known>> {
    let (Attempt { call, request, op, .. }, rule) = (attempt, counter.rule);
    if !attempt.is_last {
        return None;
    }
    if counter.charges_refusal(attempt, op.outcome.over) {
        return Some(None);
    }
    if op.outcome.over || refused(&request.ops) {
        return None;
    }
    match &call.decision {
        Some(decision) if decision.admitted => Some(None),
        Some(_) => request.result()?.err().map(|_| Some(Known::RefusedCallStaysCharged)),
        // "A caller that leaves does not give its turn back."
        None if matches!(rule.algorithm, Algorithm::LeakyBucket { .. }) => Some(None),
        None => Some(Some(Known::AbandonedCallStaysCharged)),
    }
}
