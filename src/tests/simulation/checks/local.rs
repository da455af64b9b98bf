//! Under `local`, each replica goes on from the count that it last saw. N replicas therefore admit at
//! most N times what was left, and N times the limit in later windows.

use std::collections::BTreeMap;
use std::time::Duration;

use super::model::{Hit, used};
use super::{Attempt, CounterHistory, Findings};
use crate::OnStoreFailure;
use crate::tests::simulation::{Millis, rules::Rule};

pub fn check(counter: &CounterHistory, findings: &mut Findings) {
    let (scenario, rule) = (counter.scenario, counter.rule);
    if scenario.on_store_failure(counter.counter) != OnStoreFailure::Local
        || !scenario.is_enforced(counter.counter)
    {
        return;
    }
    let mut ended =
        Vec::from_iter(counter.attempts.iter().filter_map(|it| Some((it.request.ended?, it))));
    ended.sort_by_key(|((at, _), _)| *at);
    let mut copies = BTreeMap::<usize, Vec<Hit>>::new();
    for ((at, result), attempt) in ended {
        let (process, op) = (attempt.request.process, attempt.op);
        let (hits, now) = (copies.entry(process).or_default(), counter.clock(process, at.ms));
        if result.is_ok() {
            // A bucket's count is rounded up.
            let cost = op.outcome.used.saturating_sub(rule.is_bucket().into());
            let ends = now + Duration::from(op.outcome.reset_in).as_millis() as Millis;
            *hits = vec![Hit { at: now, cost, ends: Some(ends) }];
        }
        if is_resized_bucket(counter) {
            hits.retain(|hit| hit.ends.is_none());
        }
        if attempt.is_admitted_without_store() && attempt.cost() > 0 {
            hits.push(hit(rule, attempt, now));
            let used = used(rule, largest_size(counter, attempt), hits, now);
            if used > op.shape.capacity() {
                let what =
                    format!("was admitted from memory as hit {used} of {}", op.shape.capacity());
                findings.fail(attempt.number, format!("{what} on {:?}", counter.counter));
            }
        }
    }
}

/// What an admission from memory adds to the replica's count.
pub fn hit(rule: &Rule, attempt: &Attempt, now: Millis) -> Hit {
    let status =
        &attempt.call.decision.as_ref().unwrap().statuses()[usize::from(attempt.op.descriptor)];
    Hit::new(rule, now, attempt.cost(), status.standing().unwrap().reset_in)
}

/// A bucket drains no faster than at the largest size that it had.
pub fn largest_size(counter: &CounterHistory, attempt: &Attempt) -> u64 {
    let sizes = counter.attempts.iter().map(Attempt::size);
    if counter.rule.is_bucket() { sizes.max().unwrap() } else { attempt.size() }
}

/// Its count shows only a part of its level, which then drains at another rate.
fn is_resized_bucket(counter: &CounterHistory) -> bool {
    counter.rule.is_bucket() && counter.attempts.array_windows().any(|[a, b]| a.size() != b.size())
}
