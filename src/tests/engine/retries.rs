//! When a refused caller is told to come back.

use std::time::Duration;

use super::RATE_ALGORITHMS;
use crate::tests::support::rig::{Rig, call};

#[test]
fn a_call_that_can_never_pass_gets_no_time() {
    let named = RATE_ALGORITHMS.map(|it| format!("algorithm: {it}, limit: 10, unit: day"));
    let others = ["algorithm: concurrency, limit: 10", "requests_per_unit: 10, unit: day"];
    for limit in named.into_iter().chain(others.map(Into::into)) {
        for hopeless in [call("user=a").cost(12), call("user=a user=a").cost(6)] {
            let decision = Rig::limit(&limit).decide(&hopeless);
            assert_eq!((decision.admitted, decision.retry_after), (false, None), "{limit}");
        }
    }
}

#[test]
fn a_quota_that_can_never_hold_the_cost_leaves_the_time_to_the_others() {
    let rig = Rig::rules(
        "- {key: small, quota_mode: true, rate_limit: {limit: 1, unit: second}}
- {key: big, quota_mode: true, rate_limit: {limit: 5, unit: hour}}
- {key: blocked, rate_limit: {limit: 0, unit: second}}",
    );
    assert_eq!(rig.admitted("small=a#5 big=a#5", 2), 1);
    assert_eq!(rig.ask("small=a#5 big=a#5").retry_after, Some(Duration::from_secs(3_600)));
    assert_eq!(rig.ask("big=a blocked=a").retry_after, None);
}

#[test]
fn a_full_concurrency_limit_names_the_usual_time_to_a_release() {
    let rig = Rig::rules(
        "- {key: slow, rate_limit: {algorithm: concurrency, limit: 1}}
- {key: other, rate_limit: {algorithm: concurrency, limit: 1}}",
    );
    let wait = |descriptor| rig.ask(descriptor).retry_after.unwrap().as_secs_f64();
    for user in ["slow=a", "slow=b", "slow=c"] {
        let lease = rig.ask(user).lease.unwrap();
        rig.advance(4.0);
        assert!(rig.release(&lease));
    }
    assert!(rig.ask("slow=new other=new").admitted);
    assert_eq!(["slow=new", "other=new"].map(wait), [4.0, 1.0]);
    rig.advance(3.0);
    assert_eq!(["slow=new", "other=new"].map(wait), [1.0, 3.0]);
    assert_eq!(rig.standing("slow=new").reset_in, Duration::from_secs(1));
    rig.advance(30.0);
    assert_eq!(["slow=new", "other=new"].map(wait), [4.0, 27.0], "both are overdue");
    rig.advance(25.0);
    assert_eq!(["slow=new", "other=new"].map(wait), [2.0, 2.0], "both are about to expire");
}
