//! A call meets the size of its replica's policy, or of an override, which reaches every replica in
//! about half a second.

use super::Findings;
use crate::tests::simulation::history::{CallRecord, Edit, History, Moment};
use crate::tests::simulation::network::{RECOVERY, STALL};
use crate::tests::simulation::scenario::{Counter, OVERRIDE_DELAY, Scenario};
use crate::tests::simulation::{Millis, known::Known};

pub fn check(scenario: &Scenario, history: &History, findings: &mut Findings) {
    for (number, call) in history.calls.iter().enumerate() {
        let Some(decision) = &call.decision else { continue };
        let own_clock = scenario.clocks[call.spec.replica];
        let fastest_clock = *scenario.clocks.iter().max().unwrap();
        let restarts = history.store_restarts.iter().filter(|at| **at < call.ended);
        let loss = restarts.filter(|at| !is_quiet(scenario, history, at.ms)).max().copied();
        for (&(counter, _), status) in call.spec.descriptors.iter().zip(decision.statuses()) {
            let Some(size) = status.standing().map(|it| it.limit) else { continue };
            let allows =
                |clock, loss| sizes(scenario, history, call, counter, clock, loss).contains(&size);
            let known = if allows(own_clock, None) {
                continue;
            } else if allows(fastest_clock, None) {
                Some(Known::OverrideDeletedByFastClock)
            } else {
                allows(fastest_clock, loss).then_some(Known::OverridesNotRestored)
            };
            findings.fail_unless(known, number, format!("met a size of {size} on {counter:?}"));
        }
    }
}

/// The sizes that a call may meet, if overrides may end by `clock`, and if the store lost them at `loss`.
fn sizes(
    scenario: &Scenario,
    history: &History,
    call: &CallRecord,
    counter: Counter,
    clock: Millis,
    loss: Option<Moment>,
) -> Vec<u64> {
    let edits = || history.edits.iter().filter(|it| it.spec.counter == counter);
    // After a loss, a replica may restore what has been removed.
    let stands = |edit: &Edit| loss.is_none_or(|at| at < edit.started && edit.spec.size.is_some());
    let known =
        edits().filter(|it| it.confirmed && stands(it) && must_know(scenario, history, call, it));
    let latest = known.map(|it| it.started).max();
    let is_replaced = |edit: &Edit| latest.is_some_and(|latest| edit.ended < latest);

    let (mut sizes, mut may_have_none) = (Vec::new(), latest.is_none());
    for edit in edits().filter(|it| it.started < call.ended && !is_replaced(it)) {
        let has_expired = |now| edit.expires.is_some_and(|expires| expires <= now);
        let is_live = !has_expired(scenario.clocks[call.spec.replica] + call.started.ms);
        sizes.extend(edit.spec.size.filter(|_| is_live));
        may_have_none |= edit.spec.size.is_none() || has_expired(clock + call.ended.ms);
    }
    if may_have_none {
        sizes.extend(&scenario.rules[counter.rule].sizes[call.versions[0]..=call.versions[1]]);
    }
    sizes
}

/// Whether the call's replica has had a healthy link for long enough since the edit, or caught up on it.
fn must_know(scenario: &Scenario, history: &History, call: &CallRecord, edit: &Edit) -> bool {
    let (network, process) = (&scenario.network, &history.processes[call.process]);
    let is_healthy = |from, until| network.is_healthy(process.replica, from, until);
    let (started, ready) = (process.started, process.ready.unwrap());
    let earliest = edit.ended.ms.max(ready.ms);
    let recoveries = network.0.iter().map(|fault| earliest.max(fault.until + RECOVERY));
    edit.ended < started && is_healthy(started.ms, ready.ms)
        || recoveries.chain([earliest]).any(|from| {
            from + OVERRIDE_DELAY <= call.started.ms && is_healthy(from, from + OVERRIDE_DELAY)
        })
}

/// Whether all replicas had the same overrides when the store restarted, and time to restore them.
fn is_quiet(scenario: &Scenario, history: &History, restart: Millis) -> bool {
    let margin = RECOVERY + OVERRIDE_DELAY + STALL;
    let is_near = |from, until| from < restart + margin && restart < until + margin;
    // The restart's own cut is one.
    scenario.network.0.iter().filter(|it| is_near(it.from, it.until)).count() == 1
        && !history.edits.iter().any(|it| is_near(it.started.ms, it.ended.ms))
        && !history.processes.iter().filter_map(|it| it.killed).any(|at| is_near(at.ms, at.ms))
}
