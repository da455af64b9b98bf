//! Limiters and servers on one Redis.

use serde_json::json;
use tokio::task::JoinSet;

use super::{ONE_AT_ONCE, Store, TWO_A_DAY, admits, admitted, limiter_on, target, used, user};
use crate::support::http::{post, send};
use crate::support::redis::{Deployment, Redis};
use crate::support::weir::{Weir, json_request};
use crate::support::{eventually, user_policy};

fn server_on(redis: &Redis, limit: &str) -> Weir {
    let variables = [("WEIR_STORE", &*redis.url()), ("WEIR_THREADS", "1")];
    Weir::serve_with(&user_policy(limit), &variables)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "needs redis-server"]
async fn two_limiters_admit_exactly_the_limit_between_them() {
    for store in [Deployment::single(), Deployment::cluster(false)] {
        let mut tasks = JoinSet::new();
        for _ in 0..2 {
            let builder = Store::Memory.builder(&user_policy("limit: 300, unit: year"));
            let limiter = tokio::spawn(builder.redis(&store.url).start()).await.unwrap().unwrap();
            for limiter in std::iter::repeat_n(limiter, 10) {
                tasks.spawn(async move { admitted(&limiter, "ann", 50).await });
            }
        }
        assert_eq!(tasks.join_all().await.iter().sum::<usize>(), 300, "{}", store.url);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn two_limiters_share_leases_and_overrides() {
    let store = Store::redis();
    let (one, other) = (store.limiter(ONE_AT_ONCE).await, store.limiter(ONE_AT_ONCE).await);
    let lease = one.admit(&user("ann")).await.unwrap().into_decision().lease.unwrap();
    assert!(!admits(&other, "ann").await);
    assert!(other.release(lease).await);
    assert!(admits(&one, "ann").await);

    let block = one.set_override(target("bob"), 0, Some(super::HOUR)).await.unwrap();
    assert_eq!(store.limiter(ONE_AT_ONCE).await.overrides(), [block], "known from the start");
    eventually("the other blocks too", async || !other.overrides().is_empty()).await;
    assert!(!admits(&other, "bob").await);
    assert!(other.remove_override(&target("bob")).await.unwrap());
    eventually("the block is lifted", async || admits(&one, "bob").await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn another_prefix_shares_nothing() {
    let store = Store::redis();
    let apart = store.builder(&user_policy(TWO_A_DAY)).redis_prefix("apart:");
    let (usual, apart) = (store.limiter(TWO_A_DAY).await, apart.start().await.unwrap());
    assert_eq!((admitted(&usual, "ann", 5).await, admitted(&apart, "ann", 5).await), (2, 2));
    assert_eq!((used(&usual, "ann").await, used(&apart, "ann").await), (2, 2));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_limiter_and_a_server_share_counts_and_overrides() {
    let redis = Redis::start("");
    let (limiter, weir) = (limiter_on(&redis, TWO_A_DAY).await, server_on(&redis, TWO_A_DAY));
    assert!(admits(&limiter, "ann").await && weir.admits("user=ann").await);
    assert!(!admits(&limiter, "ann").await && !weir.admits("user=ann").await);

    limiter.set_override(target("ann"), 3, None).await.unwrap();
    eventually("the server has the override", async || weir.admits("user=ann").await).await;
    assert_eq!(used(&limiter, "ann").await, 3);

    let raise = json!({"domain": "test", "entries": [{"key": "user", "value": "ann"}], "limit": 4});
    let reply = send(&weir.admin, "PUT /v1/overrides", &[], raise.to_string().as_bytes()).await;
    assert_eq!(reply.status, 200);
    eventually("the limiter has the override", async || admits(&limiter, "ann").await).await;

    limiter.reset(&user("ann")).await.unwrap();
    assert!(weir.admits("user=ann").await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_limiter_and_a_server_release_each_others_leases() {
    let redis = Redis::start("");
    let (limiter, weir) = (limiter_on(&redis, ONE_AT_ONCE).await, server_on(&redis, ONE_AT_ONCE));
    let ours = limiter.admit(&user("ann")).await.unwrap().into_decision().lease;
    assert!(!weir.admits("user=ann").await);
    let reply = post(&weir.http, "/v1/release", &json!({"lease": ours}).to_string()).await;
    assert_eq!(reply.json()["released"], true);

    let theirs = post(&weir.http, "/json", &json_request("user=ann")).await.json();
    assert!(!admits(&limiter, "ann").await);
    assert!(limiter.release(theirs["dynamicMetadata"]["lease"].as_str().unwrap()).await);
    assert!(admits(&limiter, "ann").await);
}
