//! A caller who cancels a call never learns its lease, so it cannot release it.

use weir::proto::rate_limit_response::Code;

use super::http2::Http2;
use crate::support::weir::{Weir, request};
use crate::support::{eventually, redis::Redis, user_policy};

async fn check(variables: &[(&str, &str)]) {
    let weir =
        Weir::serve_with(&user_policy("algorithm: concurrency, limit: 1, lease: 1h"), variables);
    let mut envoy = Http2::connect(&weir, 65_535).await;
    assert_eq!(envoy.ask("user=stays", &[]).await, Some(Code::Ok));

    let crossed = envoy.call(&request("user=crossed"), &[]);
    assert_eq!(envoy.answer(crossed).await, Some(Code::Ok));
    let refused = envoy.call(&request("user=stays"), &[]);
    assert_eq!(envoy.answer(refused).await, Some(Code::OverLimit));
    envoy.reset(refused);
    envoy.reset(crossed);
    envoy.flush().await;
    eventually("the lease is back", async || weir.admits("user=crossed").await).await;

    envoy.reset(crossed);
    assert_eq!(envoy.ask("user=stays", &[]).await, Some(Code::OverLimit));
    assert!(!weir.admits("user=crossed").await, "a second reset frees nothing");

    let early = envoy.call(&request("user=early"), &[]);
    envoy.reset(early);
    envoy.ping().await;
    eventually("the lease is back", async || weir.admits("user=early").await).await;
}

#[tokio::test]
async fn a_cancelled_call_gives_back_its_own_lease() {
    check(&[]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cancelled_call_gives_back_its_own_lease_on_redis() {
    let redis = Redis::start("");
    check(&[("WEIR_STORE", &redis.url())]).await;
}
