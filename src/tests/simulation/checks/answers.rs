//! Each call ends in time, with the store's answer or else that of `on_store_failure`.

use super::{Findings, size_of};
use crate::OnStoreFailure;
use crate::tests::simulation::{history::History, scenario::Scenario};

pub fn check(scenario: &Scenario, history: &History, findings: &mut Findings) {
    for (number, call) in history.calls.iter().enumerate() {
        let mut fail = |what: &str| findings.fail(number, what.into());
        let took = call.ended.ms - call.started.ms;
        if call.spec.deadline.is_some_and(|deadline| took >= deadline) {
            fail(&format!("took {took} ms, and so missed its deadline"));
        }
        let Some(decision) = &call.decision else { continue };
        let Some(request) = call.last_request.map(|it| &history.requests[it]) else {
            fail("never asked the store");
            continue;
        };
        let is_answered = request.result() == Some(Ok(()));
        if !is_answered
            && scenario.network.is_healthy(call.spec.replica, call.started.ms, call.ended.ms)
        {
            fail("was answered without the store, which was healthy");
        }
        let mut refused = false;
        for (index, &(counter, _)) in call.spec.descriptors.iter().enumerate() {
            let (op, standing) = (&request.ops[index], decision.statuses()[index].standing());
            let Some(standing) = standing.filter(|it| it.limit == size_of(op)) else {
                fail("was not told of the limit that it was judged by");
                continue;
            };
            if !scenario.is_enforced(counter) {
                continue;
            }
            let expected = match scenario.on_store_failure(counter) {
                _ if is_answered => Some(op.outcome.over),
                OnStoreFailure::Allow => Some(false),
                OnStoreFailure::Deny => Some(true),
                OnStoreFailure::Local => None,
            };
            if expected.is_some_and(|over| over != standing.over) {
                fail(&format!("has `over: {}` for {counter:?}", standing.over));
            }
            refused |= standing.over;
        }
        if decision.admitted == refused {
            fail(&format!("has `admitted: {}`, against its enforced limits", decision.admitted));
        }
        if !decision.admitted && decision.lease.is_some() {
            fail("was refused, and got a lease");
        }
    }
}
