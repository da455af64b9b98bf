//! Concurrency limits. Waiting runs on Tokio's paused clock.

use std::sync::Arc;
use std::time::Duration;

use crate::{Clock, Decision, Engine, Policy, Settings};
use proptest::prelude::*;
use tokio::{task::JoinHandle, time::Instant};

use crate::tests::support::rig::{Rig, call};
use crate::tests::support::{policy, seeded, user_policy};

const TWO: &str = "algorithm: concurrency, limit: 2, lease: 30s";

#[test]
fn a_lease_is_released_once_or_expires() {
    let rig = Rig::limit(TWO);
    let lease = rig.ask("user=a").lease.unwrap();
    assert!(lease.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
    assert_eq!(rig.admitted("user=a", 2), 1);
    assert!(rig.release(&lease));
    assert_eq!(rig.admitted("user=a", 2), 1);
    assert!(!rig.release(&lease));
    let refused = rig.ask("user=a");
    assert_eq!((refused.lease, refused.retry_after), (None, Some(Duration::from_millis(1))));
    rig.advance(30.0);
    assert_eq!(rig.admitted("user=a", 3), 2);
}

#[test]
fn one_lease_covers_a_call_and_no_altered_or_foreign_one_frees_anything() {
    let rules =
        format!("- {{key: user, rate_limit: {{{TWO}}}}}\n- {{key: site, rate_limit: {{{TWO}}}}}");
    let rig = Rig::rules(&rules);
    let lease = rig.ask("user=a user=a site=all").lease.unwrap();
    let flipped = (0..lease.len()).map(|at| {
        format!(
            "{}{}{}",
            &lease[..at],
            if &lease[at..=at] == "A" { "B" } else { "A" },
            &lease[at + 1..]
        )
    });
    let cut = (0..lease.len()).map(|length| lease[..length].to_owned());
    for forged in flipped.chain(cut).chain(Rig::rules(&rules).ask("user=a").lease) {
        assert!(!rig.release(&forged), "{forged}");
    }
    assert_eq!((rig.remaining("user=a"), rig.remaining("site=all")), (0, 1));
    assert!(rig.release(&lease));
    assert_eq!((rig.remaining("user=a"), rig.remaining("site=all")), (2, 2));
}

#[test]
fn a_release_descriptor_works_in_a_refused_call_and_a_negative_hit_does_not() {
    let rig = Rig::limit(TWO);
    let lease = rig.ask("user=a#2").lease.unwrap();
    assert!(rig.ask("user=a#-2").admitted);
    assert_eq!(rig.remaining("user=a"), 0);
    let decision = rig.ask(&format!("user=b#1 user=c#3 weir.release={lease}"));
    assert!(!decision.admitted && decision.statuses()[2].standing().is_none());
    assert_eq!(["user=a", "user=b", "user=c"].map(|user| rig.remaining(user)), [2; 3]);
}

#[test]
fn leases_follow_a_naive_model() {
    proptest!(seeded(), |(steps in prop::collection::vec((0..4u8, 0..6usize), 1..100))| {
        let rig = Rig::limit("algorithm: concurrency, limit: 7, lease: 10s");
        let (mut now, mut leases) = (0, Vec::<(String, usize, usize)>::new());
        for (step, amount) in steps {
            let open = |(_, cost, expires): &(String, usize, usize)| if *expires > now { *cost } else { 0 };
            let used: usize = leases.iter().map(open).sum();
            prop_assert_eq!(rig.remaining("user=a") as usize, 7 - used);
            match (step, leases.len().checked_sub(1 + amount)) {
                (0, _) => (now, ()) = (now + amount, rig.advance(amount as f64)),
                (1, Some(index)) => {
                    prop_assert_eq!(rig.release(&leases[index].0), open(&leases[index]) > 0);
                    leases[index].1 = 0;
                }
                _ => {
                    let decision = rig.ask(&format!("user=a#{amount}"));
                    prop_assert_eq!(decision.admitted, used + amount.max(1) <= 7);
                    leases.extend(decision.lease.map(|lease| (lease, amount, now + 10)));
                }
            }
        }
    });
}

struct TokioClock(Instant);

impl Clock for TokioClock {
    fn now(&self) -> u64 {
        self.0.elapsed().as_micros() as u64
    }
}

fn engine(yaml: &str) -> Arc<Engine> {
    Arc::new(Engine::with(
        Policy::parse(yaml).unwrap(),
        Settings::default(),
        TokioClock(Instant::now()),
    ))
}

/// Starts a call, and lets it reach its line.
async fn arrive(engine: &Arc<Engine>, descriptors: &'static str) -> JoinHandle<Decision> {
    let engine = engine.clone();
    let task = tokio::spawn(async move { engine.admit(&call(descriptors)).await.unwrap() });
    tokio::task::yield_now().await;
    task
}

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_order_and_one_who_leaves_gives_up_its_place() {
    let engine = engine(&user_policy("algorithm: concurrency, limit: 1, max_wait: 10s"));
    let mut lease = engine.decide(&call("user=a")).unwrap().lease.unwrap();
    let mut waiters = Vec::new();
    for _ in 0..6 {
        waiters.push(arrive(&engine, "user=a").await);
    }
    [3, 0].into_iter().for_each(|leaver| waiters.remove(leaver).abort());
    let started = Instant::now();
    for waiter in waiters {
        assert!(engine.release(&lease));
        assert!(!engine.decide(&call("user=a")).unwrap().admitted, "a newcomer jumped the line");
        lease = waiter.await.unwrap().lease.unwrap();
    }
    assert_eq!(started.elapsed(), Duration::ZERO);
    assert!(engine.release(&lease) && engine.decide(&call("user=a")).unwrap().admitted);
}

#[tokio::test(start_paused = true)]
async fn waiting_ends_at_an_expiry_at_max_wait_or_before_the_callers_deadline() {
    for (lease, patience, admitted, waited) in
        [("3s", 60, true, 3), ("1m", 60, false, 10), ("1m", 2, false, 2)]
    {
        let engine = engine(&user_policy(&format!(
            "algorithm: concurrency, limit: 1, lease: {lease}, max_wait: 10s"
        )));
        engine.decide(&call("user=a")).unwrap();
        let started = Instant::now();
        let decision =
            engine.admit(&call("user=a").patience(Duration::from_secs(patience))).await.unwrap();
        assert_eq!((decision.admitted, started.elapsed().as_secs()), (admitted, waited));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_billed_once_and_nobody_waits_in_vain() {
    let engine = engine(&policy(
        "- {key: user, rate_limit: {algorithm: concurrency, limit: 1, max_wait: 10s}}
- {key: trial, shadow_mode: true, rate_limit: {algorithm: concurrency, limit: 1, max_wait: 10s}}
- {key: tokens, rate_limit: {limit: 100, unit: day}}",
    ));
    let left =
        || engine.decide(&call("tokens=a#0")).unwrap().statuses()[0].standing().unwrap().remaining;
    let lease = engine.decide(&call("user=a trial=a")).unwrap().lease.unwrap();
    let started = Instant::now();
    for (hopeless, admitted) in
        [("user=a tokens=b#101", false), ("user=a#2 tokens=a#5", false), ("trial=a", true)]
    {
        assert_eq!(engine.admit(&call(hopeless)).await.unwrap().admitted, admitted);
    }
    assert_eq!((started.elapsed(), left()), (Duration::ZERO, 95));
    let waiter = arrive(&engine, "user=a tokens=a#10").await;
    engine.release(lease);
    assert!(waiter.await.unwrap().admitted);
    assert_eq!(left(), 85);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_while_held_returns_its_lease() {
    let engine = engine(&policy(
        "- {key: user, rate_limits: [{name: a, algorithm: concurrency, limit: 2}, {name: b, algorithm: leaky_bucket, limit: 9, unit: hour, queue: 99}]}",
    ));
    engine.decide(&call("user=a")).unwrap();
    let held = arrive(&engine, "user=a").await;
    assert!(!engine.decide(&call("user=a")).unwrap().admitted);
    held.abort();
    held.await.unwrap_err();
    assert!(engine.decide(&call("user=a")).unwrap().admitted);
}
