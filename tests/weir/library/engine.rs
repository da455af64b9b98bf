//! What programs that embed `Engine` rely on. Its decisions are tested inside the crate.

use std::time::Duration;

use weir::{Admission, Clock, Decision, Engine, Micros, Policy, RateLimiter, Settings};

use super::{ONE_AT_ONCE, user};
use crate::support::user_policy;

const _: () = {
    const fn crosses_threads<T: Send + Sync + Unpin + 'static>() {}
    crosses_threads::<Engine>();
    crosses_threads::<Decision>();
    crosses_threads::<RateLimiter>();
    crosses_threads::<Admission>();
};

#[test]
fn a_clock_gives_plain_microseconds_and_no_runtime_is_needed() {
    struct Stopped;

    impl Clock for Stopped {
        fn now(&self) -> Micros {
            45_000_000_u64
        }
    }

    let policy = Policy::parse(&user_policy("limit: 1, unit: minute")).unwrap();
    let engine = Engine::with(policy, Settings::default(), Stopped);
    assert!(engine.decide(&user("ann")).unwrap().admitted);
    assert_eq!(engine.decide(&user("ann")).unwrap().retry_after, Some(Duration::from_secs(15)));
}

#[tokio::test]
async fn admit_can_be_spawned_and_its_lease_stays_until_it_is_released() {
    let engine = Engine::new(Policy::parse(&user_policy(ONE_AT_ONCE)).unwrap());
    let task = tokio::spawn(async move {
        let lease = engine.admit(&user("ann")).await.unwrap().lease.unwrap();
        (engine, lease)
    });
    let (engine, lease) = task.await.unwrap();
    assert!(!engine.decide(&user("ann")).unwrap().admitted);
    assert!(engine.release(lease));
    assert!(engine.decide(&user("ann")).unwrap().admitted);
}
