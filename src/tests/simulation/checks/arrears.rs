//! Hits that a replica admitted and never sent go to the store with that key's next call, and once.

use std::collections::BTreeMap;

use super::model::{Hit, used};
use super::{CounterHistory, Findings, local};
use crate::OnStoreFailure;
use crate::store::Failure;
use crate::tests::simulation::{Millis, history::Moment, known::Known};

/// As in `store/fallback.rs`.
const FORGET_PERIOD: Millis = 5_000;

pub fn check(counter: &CounterHistory, findings: &mut Findings) {
    (0..counter.history.processes.len()).for_each(|it| check_process(counter, it, findings));
}

fn check_process(counter: &CounterHistory, process: usize, findings: &mut Findings) {
    let (scenario, rule) = (counter.scenario, counter.rule);
    let attempts = || counter.attempts.iter().filter(|it| it.request.process == process);
    let mut events = Vec::from_iter(attempts().map(|it| (it.request.submitted, None, it)));
    events.extend(attempts().filter_map(|it| it.request.ended.map(|end| (end.0, Some(end.1), it))));
    events.sort_by_key(|(at, ..)| *at);

    let is_local = scenario.on_store_failure(counter.counter) == OnStoreFailure::Local;
    // The hits that are owed, those that requests now carry, and the most that may be owed.
    let (mut owed, mut carried, mut most) = (Vec::<(Moment, Hit)>::new(), BTreeMap::new(), 0u64);
    for (at, result, attempt) in events {
        let (arrears, now) = (attempt.op.arrears, counter.clock(process, at.ms));
        match result {
            None => {
                owed.sort_by_key(|(at, _)| *at);
                let hits = Vec::from_iter(owed.iter().map(|(_, hit)| *hit));
                let least = used(rule, local::largest_size(counter, attempt), &hits, now);
                let what = format!("carried arrears of {arrears} for {:?}", counter.counter);
                if arrears > most {
                    findings.fail(attempt.number, format!("{what}, where {most} may be owed"));
                } else if arrears < least {
                    let known = excuse(counter, process, owed[0].0, at);
                    findings.fail_unless(known, attempt.number, format!("{what}, not {least}"));
                }
                most = most.saturating_sub(arrears);
                carried.insert(attempt.number, std::mem::take(&mut owed));
            }
            Some(Err(Failure::NotApplied)) => {
                owed.append(carried.entry(attempt.number).or_default());
                most += arrears;
                let call = attempt.call;
                let is_refused = call.decision.as_ref().is_some_and(|it| !it.admitted);
                let is_billed =
                    [false, true].iter().any(|it| counter.charges_refusal(attempt, *it));
                if is_local && attempt.is_last && (!is_refused || is_billed) {
                    most += attempt.cost();
                }
                // A shadow limit admits hits that it does not count.
                let is_counted = is_local && scenario.is_enforced(counter.counter);
                if is_counted && attempt.is_admitted_without_store() {
                    owed.push((at, local::hit(rule, attempt, now)));
                }
            }
            Some(_) => {}
        }
    }
}

/// What may have lost arrears between these moments.
fn excuse(counter: &CounterHistory, process: usize, from: Moment, to: Moment) -> Option<Known> {
    let ready = counter.history.processes[process].ready?.ms;
    let rounds = |at: Millis| at.saturating_sub(ready) / FORGET_PERIOD;
    let mut requests =
        counter.attempts.iter().map(|it| it.request).filter(|it| it.process == process);
    if requests.any(|it| it.ended.is_some_and(|end| end.1.is_ok() && (from..to).contains(&end.0))) {
        Some(Known::ArrearsOverwritten)
    } else {
        (rounds(from.ms.saturating_sub(1)) != rounds(to.ms)).then_some(Known::ArrearsForgotten)
    }
}
