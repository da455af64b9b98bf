//! No lease outlives its holder, and callers hold no more at once than the limit.

use super::{Attempt, CounterHistory, Findings};
use crate::OnStoreFailure;
use crate::store::{Action, Op, Shape};
use crate::tests::simulation::history::{Moment, Request};
use crate::tests::simulation::{Millis, cluster::SLOW_RELEASE, known::Known};

/// The longest that a release takes to reach a healthy store.
const PROMPT_RELEASE: Millis = 2;

pub fn check(counter: &CounterHistory, findings: &mut Findings) {
    let is_enforced = counter.scenario.is_enforced(counter.counter);
    let is_local = counter.scenario.on_store_failure(counter.counter) == OnStoreFailure::Local;
    for attempt in counter.attempts.iter().filter(|it| it.cost() > 0) {
        if attempt.op.outcome.expires.is_some() {
            check_freed(counter, attempt, findings);
        }
        let held = match attempt.request.ended {
            _ if !is_enforced => continue,
            _ if attempt.is_admitted_by_store() => held_from_store(counter, attempt),
            Some((at, _)) if is_local && attempt.is_admitted_without_store() => {
                held_from_memory(counter, attempt.request.process, at)
            }
            _ => continue,
        };
        if held > attempt.size() {
            let what = format!("made {held} held of {} on {:?}", attempt.size(), counter.counter);
            findings.fail(attempt.number, what);
        }
        if attempt.call.released.is_none() {
            findings.fail(attempt.number, "was admitted without a lease".into());
        }
    }
}

/// The store must free what it has granted once the holder is done, and no sooner.
fn check_freed(counter: &CounterHistory, grant: &Attempt, findings: &mut Findings) {
    let (history, network, call) = (counter.history, &counter.scenario.network, grant.call);
    let granted = grant.request.ran.unwrap();
    let is_release = |op: &Op| {
        matches!(op.action, Action::Release { .. } | Action::Cancel) && id(op) == id(grant.op)
    };
    let releases = || history.requests.iter().filter(|it| it.ops.iter().any(is_release));
    let freed = releases().filter_map(|it| it.ran).filter(|at| *at > granted).min();
    let (done, process) = call.released.unwrap_or((call.ended, call.process));
    if grant.is_admitted_by_store() && freed.is_some_and(|at| at < done) {
        findings.fail(grant.number, "lost its lease while it held it".into());
    }

    let replica = history.processes[process].replica;
    let is_prompt = [call.spec.replica, replica]
        .iter()
        .all(|it| network.is_healthy(*it, call.started.ms, done.ms + PROMPT_RELEASE));
    let due = if is_prompt {
        done.ms + PROMPT_RELEASE
    } else {
        network.end_of_uncut(replica, done.ms, SLOW_RELEASE)
    };
    let is_gone = freed.is_some_and(|at| at.ms <= due)
        || granted.ms + counter.rule.window <= due
        || history.store_restarts.iter().any(|at| granted < *at && at.ms <= due);
    // What a killed replica had yet to hand over or to release lasts until it expires.
    let is_orphan = history.processes[process].killed.is_some_and(|at| at.ms <= due);
    if !is_gone && !is_orphan {
        let overtook = |release: &Request| {
            release.process != call.process && release.ran.is_some_and(|at| at < granted)
        };
        let known = releases().any(overtook).then_some(Known::ReleaseOvertakesGrant);
        let what = format!("was done at {done:?}, but its lease on {:?} stayed", counter.counter);
        findings.fail_unless(known, grant.number, what);
    }
}

/// What callers hold of the store's leases, when it has granted this one.
fn held_from_store(counter: &CounterHistory, grant: &Attempt) -> u64 {
    let now = grant.request.ran.unwrap();
    let holds = |it: &&Attempt| {
        it.is_admitted_by_store()
            && it.request.ran.is_some_and(|granted| {
                is_held(counter, it, granted, now) && !counter.history.store_restarted(granted, now)
            })
    };
    counter.attempts.iter().filter(holds).map(Attempt::cost).sum()
}

/// What callers hold of the leases that a process has granted since the store last answered it.
fn held_from_memory(counter: &CounterHistory, process: usize, now: Moment) -> u64 {
    let replies = counter.history.requests.iter().filter_map(|it| {
        let (at, result) = it.ended?;
        let is_for_counter = it.ops.iter().any(|op| op.key == counter.key);
        (it.process == process && result.is_ok() && at < now && is_for_counter).then_some(at)
    });
    let last_reply = replies.max().unwrap_or_default();
    let holds = |it: &&Attempt| {
        it.request.process == process
            && it.is_admitted_without_store()
            && it
                .request
                .ended
                .is_some_and(|(at, _)| last_reply < at && is_held(counter, it, at, now))
    };
    counter.attempts.iter().filter(holds).map(Attempt::cost).sum()
}

fn is_held(counter: &CounterHistory, attempt: &Attempt, granted: Moment, now: Moment) -> bool {
    granted <= now
        && now.ms < granted.ms + counter.rule.window
        && attempt.call.released.is_none_or(|(released, _)| now < released)
}

fn id(op: &Op) -> Option<u64> {
    if let Shape::Leases(shape) = op.shape { Some(shape.id) } else { None }
}
