//! A caller that leaves keeps no lease and no place.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::time::timeout;
use weir::Descriptor;

use super::{ONE_AT_ONCE, Store, admits, limiter_on, on_each_store, until_used, used, user};
use crate::support::policy;
use crate::support::redis::Redis;

const MOMENT: Duration = Duration::from_millis(50);

on_each_store!(leaving_a_queue, leaving_while_held_for_a_turn, aborting_a_task_that_has_a_lease);

async fn leaving_a_queue(store: Store) {
    let limiter = store.limiter(&format!("{ONE_AT_ONCE}, max_wait: 30s")).await;
    let call = user("ann");
    let held = limiter.admit(&call).await.unwrap();
    let (mut first, mut second) = (Box::pin(limiter.admit(&call)), Box::pin(limiter.admit(&call)));
    assert!(timeout(MOMENT, &mut first).await.is_err());
    assert!(timeout(MOMENT, &mut second).await.is_err());

    drop((first, held));
    let second = timeout(Duration::from_secs(10), second).await.unwrap().unwrap();
    assert!(second.release().await);
    assert_eq!(used(&limiter, "ann").await, 0);
}

async fn leaving_while_held_for_a_turn(store: Store) {
    let rules = policy(&format!(
        "- {{key: user, rate_limit: {{{ONE_AT_ONCE}}}}}
- {{key: site, rate_limit: {{algorithm: leaky_bucket, limit: 1, window: 1m, queue: 5}}}}"
    ));
    let limiter = store.builder(&rules).start().await.unwrap();
    let call = user("ann").descriptor(Descriptor::new("site", "all"));
    assert!(limiter.admit(&call).await.unwrap().admitted);

    let mut waiting = Box::pin(limiter.admit(&call));
    assert!(timeout(MOMENT, &mut waiting).await.is_err());
    assert_eq!(used(&limiter, "ann").await, 1);
    assert!(timeout(MOMENT, &mut waiting).await.is_err());
    drop(waiting);
    assert_eq!(used(&limiter, "ann").await, 0);
}

async fn aborting_a_task_that_has_a_lease(store: Store) {
    let limiter = store.limiter(ONE_AT_ONCE).await;
    let shared = limiter.clone();
    let task = tokio::spawn(async move {
        let _held = shared.admit(&user("ann")).await;
        std::future::pending::<()>().await;
    });
    until_used(&limiter, "ann", 1).await;
    task.abort();
    until_used(&limiter, "ann", 0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn leaving_while_redis_has_the_call() {
    let redis = Redis::start("");
    let limiter = Store::Memory
        .builder(&policy(&format!(
            "- {{key: user, rate_limits: [{{name: a, {ONE_AT_ONCE}}}, {{name: b, limit: 9, unit: year}}]}}"
        )))
        .redis(redis.url())
        .start()
        .await
        .unwrap();
    assert!(limiter.admit(&user("bob")).await.unwrap().release().await);

    redis.signal("STOP");
    assert!(timeout(MOMENT, limiter.admit(&user("ann"))).await.is_err());
    redis.signal("CONT");
    let usage = limiter.usage(&user("ann")).await.unwrap();
    let used: Vec<_> = usage.descriptors[0].limits.iter().map(|limit| limit.used).collect();
    assert_eq!(used, [0, 1], "Redis ran the call, and its lease was taken back");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn leaving_while_redis_has_the_release() {
    let redis = Redis::start("");
    let limiter = limiter_on(&redis, ONE_AT_ONCE).await;
    let held = limiter.admit(&user("ann")).await.unwrap();
    redis.signal("STOP");
    assert!(timeout(MOMENT, held.release()).await.is_err());
    redis.signal("CONT");
    assert!(admits(&limiter, "ann").await);
}

/// A cancellation that overtook its call would find nothing to cancel.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn leaving_at_any_moment_on_many_threads() {
    let store = Store::redis();
    let limiter = store.limiter("algorithm: concurrency, limit: 100000, lease: 1h").await;
    let call = user("ann");
    assert!(limiter.admit(&call).await.unwrap().release().await);
    for round in 0..3_000 {
        let mut leaving = Box::pin(limiter.admit(&call));
        let answer = (&mut leaving).now_or_never();
        let started = Instant::now();
        while started.elapsed() < Duration::from_micros(round % 100) {}
        drop((leaving, answer));
        if round % 10 == 9 {
            assert_eq!(used(&limiter, "ann").await, 0, "after round {round}");
        }
    }
}
