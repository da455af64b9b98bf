//! The default controller, on replicas and behind the layer.

use std::time::Duration;

use axum::{Router, body::Body, http::Request, http::StatusCode, routing};
use tower_service::Service;
use weir::layer::{Descriptors, RateLimitLayer};
use weir::{InFlightStatus, Outcome, RateLimiter};

use super::{Store, used, user};
use crate::support::redis::{Deployment, Redis};
use crate::support::{eventually, user_policy};

fn policy() -> String {
    format!(
        "controllers: [{{name: app}}]\n{}",
        user_policy("limit: 1000, unit: year, controller: app")
    )
}

async fn until(limiter: &RateLimiter, what: &str, holds: impl Fn(InFlightStatus) -> bool) {
    eventually(what, async || holds(limiter.controllers().remove(0).in_flight.unwrap())).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_replica_can_end_a_request() {
    for store in [Deployment::single(), Deployment::cluster(false)] {
        let start =
            async || Store::Memory.builder(&policy()).redis(&store.url).start().await.unwrap();
        let (one, other) = (start().await, start().await);
        let mut leases = Vec::new();
        for _ in 0..3 {
            leases.extend(one.admit(&user("ann")).await.unwrap().into_decision().lease);
        }
        assert!(other.release(&leases[0]).await);
        until(&one, "two are left", |it| it.count == 2).await;
        assert!(other.release_as(&leases[1], Outcome::Abandoned).await);
        until(&one, "one was abandoned", |it| it.abandoned == 1.0).await;
        assert!(other.release(&leases[2]).await);
        until(&one, "none is left", |it| it.count == 0).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_that_are_all_on_their_way_to_redis_are_bounded_and_charged_exactly() {
    let store = Store::redis();
    let (limiter, call) = (store.builder(&policy()).start().await.unwrap(), user("ann"));
    let all = futures_util::future::join_all((0..600).map(|_| limiter.admit(&call))).await;
    let admitted = all.iter().flatten().filter(|it| it.admitted).count();
    assert!((200..300).contains(&admitted), "{admitted}");
    assert_eq!(used(&limiter, "ann").await, admitted as u64);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_started_without_redis_learns_the_secret_of_leases() {
    let mut redis = Redis::start("");
    let start = async |redis: &Redis| {
        Store::Memory.builder(&policy()).redis(redis.url()).start().await.unwrap()
    };
    let one = start(&redis).await;
    redis.kill();
    let late = start(&redis).await;
    let ends = async |from: &RateLimiter, to: &RateLimiter| {
        let admission = from.admit(&user("ann")).await.unwrap();
        to.release(admission.lease.as_ref().unwrap()).await
    };
    assert!(!ends(&one, &late).await);
    redis.restart();
    eventually("each knows the other's leases", async || {
        ends(&one, &late).await && ends(&late, &one).await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_whose_releases_come_through_redis_admits_all_when_it_fails() {
    let mut redis = Redis::start("");
    let start = async || Store::Memory.builder(&policy()).redis(redis.url()).start().await.unwrap();
    let (one, other) = (start().await, start().await);
    let _held = one.admit(&user("ann")).await.unwrap();
    assert!(
        other.release(one.admit(&user("ann")).await.unwrap().into_decision().lease.unwrap()).await
    );
    until(&one, "the end has come", |it| it.count == 1).await;
    redis.kill();
    eventually("it expects no ends", async || one.controllers()[0].silent).await;
}

#[tokio::test]
async fn the_layer_tells_how_each_request_ended() {
    let limiter = Store::Memory.builder(&policy()).start().await.unwrap();
    let mut app: Router = Router::new()
        .route("/", routing::get(async || "hello"))
        .route("/down", routing::get(async || StatusCode::SERVICE_UNAVAILABLE))
        .route("/stuck", routing::get(std::future::pending::<()>))
        .layer(RateLimitLayer::new(limiter.clone(), "test", |_| {
            Descriptors::new().with([("user", "ann")])
        }));
    let mut get = async |path| {
        let response = app.call(Request::get(path).body(Body::empty()).unwrap());
        tokio::time::timeout(Duration::from_millis(20), response).await.is_ok()
    };
    assert!(get("/down").await);
    until(&limiter, "it failed", |it| it.failed == 1.0).await;
    assert!(!get("/stuck").await);
    until(&limiter, "it was abandoned", |it| (it.abandoned, it.count) == (1.0, 1)).await;
    assert!(get("/").await);
    until(&limiter, "none is left", |it| it.count == 0).await;
}
