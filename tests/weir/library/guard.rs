//! An `Admission` owns its lease.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::{ONE_AT_ONCE, Store, TWO_A_DAY, admits, on_each_store, until_used, used, user};

on_each_store!(
    dropping_frees_the_lease,
    release_says_whether_the_lease_was_open,
    into_decision_leaves_the_lease_open,
    a_thread_without_a_runtime_can_drop_it,
    a_rate_limit_is_not_given_back,
);

async fn dropping_frees_the_lease(store: Store) {
    let limiter = store.limiter(ONE_AT_ONCE).await;
    for _ in 0..20 {
        let held = limiter.admit(&user("ann")).await.unwrap();
        assert!(held.admitted);
        assert!(!admits(&limiter, "ann").await);
        assert_eq!(used(&limiter, "ann").await, 1, "dropping a refusal frees nothing");
    }
    assert_eq!(used(&limiter, "ann").await, 0);
}

async fn release_says_whether_the_lease_was_open(store: Store) {
    let limiter = store.limiter(ONE_AT_ONCE).await;
    let held = limiter.admit(&user("ann")).await.unwrap();
    assert!(!limiter.admit(&user("ann")).await.unwrap().release().await);
    assert!(held.release().await);

    let cleared = limiter.admit(&user("ann")).await.unwrap();
    limiter.reset(&user("ann")).await.unwrap();
    let next = limiter.admit(&user("ann")).await.unwrap();
    assert!(cleared.admitted && next.admitted);
    assert!(!cleared.release().await);
    assert_eq!(used(&limiter, "ann").await, 1);
}

async fn into_decision_leaves_the_lease_open(store: Store) {
    let limiter = store.limiter(ONE_AT_ONCE).await;
    let lease = limiter.admit(&user("ann")).await.unwrap().into_decision().lease.unwrap();
    for other in ["", "junk", &lease[1..]] {
        assert!(!limiter.release(other).await);
    }
    assert!(!admits(&limiter, "ann").await);
    assert!(limiter.release(&lease).await);
    assert!(!limiter.release(&lease).await);
    assert!(admits(&limiter, "ann").await);
}

async fn a_thread_without_a_runtime_can_drop_it(store: Store) {
    let limiter = store.limiter(ONE_AT_ONCE).await;
    let held = limiter.admit(&user("ann")).await.unwrap();
    assert_eq!(used(&limiter, "ann").await, 1);
    std::thread::spawn(|| drop(held)).join().unwrap();
    assert_eq!(used(&limiter, "ann").await, 0);
}

async fn a_rate_limit_is_not_given_back(store: Store) {
    let limiter = store.limiter(TWO_A_DAY).await;
    assert!(admits(&limiter, "ann").await);
    assert!(!limiter.admit(&user("ann")).await.unwrap().release().await);
    let refusal = limiter.admit(&user("ann")).await.unwrap();
    assert!(!refusal.admitted);
    assert!(refusal.retry_after.unwrap() > 23 * super::HOUR);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_frees_its_lease_on_redis_after_its_limiter_has_gone() {
    let store = Store::redis();
    let (limiter, other) = (store.limiter(ONE_AT_ONCE).await, store.limiter(ONE_AT_ONCE).await);
    let held = limiter.admit(&user("ann")).await.unwrap();
    drop(limiter);
    assert_eq!(used(&other, "ann").await, 1);
    drop(held);
    until_used(&other, "ann", 0).await;
}

/// Drops a guard after its runtime, and returns what a limiter on another runtime then sees.
fn used_after_a_late_drop(store: &Store) -> u64 {
    let (limiter, held) = Runtime::new().unwrap().block_on(async {
        let limiter = store.limiter(ONE_AT_ONCE).await;
        let held = limiter.admit(&user("ann")).await.unwrap();
        (limiter, held)
    });
    assert!(held.admitted);
    drop(held);
    Runtime::new().unwrap().block_on(async {
        match store {
            Store::Memory => used(&limiter, "ann").await,
            Store::Redis(_) => used(&store.limiter(ONE_AT_ONCE).await, "ann").await,
        }
    })
}

#[test]
fn a_drop_after_the_runtime_has_gone_frees_a_lease_in_memory() {
    assert_eq!(used_after_a_late_drop(&Store::Memory), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn a_drop_after_the_runtime_has_gone_leaves_a_lease_on_redis_to_expire() {
    assert_eq!(used_after_a_late_drop(&Store::redis()), 1);
}

async fn many_tasks_take_turns(store: Store) {
    let limiter = store.limiter("algorithm: concurrency, limit: 3, lease: 1h, max_wait: 30s").await;
    let (inside, mut tasks) = (Arc::new(AtomicUsize::new(0)), JoinSet::new());
    for _ in 0..200 {
        let (limiter, inside) = (limiter.clone(), inside.clone());
        tasks.spawn(async move {
            let held = limiter.admit(&user("ann")).await.unwrap();
            assert!(held.admitted);
            assert!(inside.fetch_add(1, SeqCst) < 3);
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            inside.fetch_sub(1, SeqCst);
        });
    }
    tasks.join_all().await;
    until_used(&limiter, "ann", 0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_on_many_threads_take_turns_in_memory() {
    many_tasks_take_turns(Store::Memory).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "needs redis-server"]
async fn tasks_on_many_threads_take_turns_on_redis() {
    many_tasks_take_turns(Store::redis()).await;
}
