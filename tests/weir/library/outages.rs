//! A Redis that is away, slow or misnamed.

use std::time::{Duration, Instant};

use weir::{AdminError, OnStoreFailure, RateLimiterBuilder, Settings};

use super::{
    ONE_AT_ONCE, Store, TWO_A_DAY, admits, admitted, limiter_on, target, until_used, used, user,
};
use crate::support::redis::Redis;
use crate::support::{assert_contains, eventually, user_policy};

fn builder() -> RateLimiterBuilder {
    Store::Memory.builder(&user_policy(TWO_A_DAY))
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_starts_without_redis_and_follows_on_store_failure() {
    let mut redis = Redis::start("");
    redis.kill();
    for (choice, on_store_failure, expected) in [
        ("local", OnStoreFailure::Local, 2),
        ("allow", OnStoreFailure::Allow, 5),
        ("deny", OnStoreFailure::Deny, 0),
    ] {
        let by_limit =
            limiter_on(&redis, &format!("{TWO_A_DAY}, on_store_failure: {choice}")).await;
        let mut settings = Settings::default();
        settings.on_store_failure = on_store_failure;
        let by_settings = builder().settings(settings).redis(redis.url()).start().await.unwrap();
        for limiter in [by_limit, by_settings] {
            assert_eq!(admitted(&limiter, "ann", 5).await, expected, "{choice}");
            assert_contains(&limiter.store_error().unwrap(), &[&redis.port.to_string()]);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn admin_calls_fail_until_redis_is_back_and_then_it_learns_what_it_missed() {
    let mut redis = Redis::start("");
    redis.kill();
    let limiter = limiter_on(&redis, TWO_A_DAY).await;
    assert!(admits(&limiter, "ann").await);
    for error in [
        limiter.usage(&user("ann")).await.unwrap_err(),
        limiter.reset(&user("ann")).await.unwrap_err(),
        limiter.set_override(target("ann"), 9, None).await.unwrap_err(),
        limiter.remove_override(&target("ann")).await.unwrap_err(),
    ] {
        assert!(matches!(error, AdminError::Store(_)), "{error:?}");
    }
    assert_eq!(limiter.overrides(), []);

    redis.restart();
    eventually("Redis is back", async || limiter.store_error().is_none()).await;
    assert!(admits(&limiter, "ann").await);
    until_used(&limiter_on(&redis, TWO_A_DAY).await, "ann", 2).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_waits_no_longer_than_the_timeout() {
    let redis = Redis::start("");
    let builder = builder().redis(redis.url()).redis_timeout(Duration::from_millis(20));
    let limiter = builder.start().await.unwrap();
    until_used(&limiter, "ann", 0).await;
    redis.signal("STOP");
    let started = Instant::now();
    assert!(admits(&limiter, "ann").await);
    // Without the timeout, the call would wait for the 500 ms that mark a server as silent.
    assert!(started.elapsed() < Duration::from_millis(450), "{:?}", started.elapsed());
    assert_contains(&limiter.store_error().unwrap(), &["no answer in 20ms"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_long_timeout_waits_out_a_slow_redis() {
    let redis = Redis::start("");
    let builder = builder().redis(redis.url()).redis_timeout(Duration::from_secs(20));
    let limiter = builder.start().await.unwrap();
    redis.run::<()>("CLIENT PAUSE 800");
    assert_eq!(used(&limiter, "ann").await, 0);
    assert_eq!(limiter.store_error(), None);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn releases_that_redis_refused_are_delivered_when_it_is_back() {
    let redis = Redis::start("");
    let limiter = limiter_on(&redis, ONE_AT_ONCE).await;
    let awaited = limiter.admit(&user("ann")).await.unwrap();
    let dropped = limiter.admit(&user("bob")).await.unwrap();
    redis.run::<()>("ACL SETUSER default -evalsha -eval");
    drop(dropped);
    assert!(!awaited.release().await);
    redis.run::<()>("ACL SETUSER default +@all");
    let other = limiter_on(&redis, ONE_AT_ONCE).await;
    until_used(&other, "ann", 0).await;
    until_used(&other, "bob", 0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn more_releases_at_once_than_the_queue_holds_all_arrive() {
    let redis = Redis::start("");
    let limiter = limiter_on(&redis, "algorithm: concurrency, limit: 30000, lease: 1h").await;
    let (call, mut held) = (user("ann"), Vec::new());
    for _ in 0..250 {
        held.extend(futures_util::future::join_all((0..100).map(|_| limiter.admit(&call))).await);
    }
    assert!(used(&limiter, "ann").await > 20_000);
    drop(held);
    until_used(&limiter, "ann", 0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_longest_timeout_is_no_overflow() {
    let redis = Redis::start("");
    let limiter = builder().redis(redis.url()).redis_timeout(Duration::MAX).start().await.unwrap();
    assert!(limiter.admit(&user("ann").patience(Duration::MAX)).await.unwrap().admitted);
    assert_eq!(used(&limiter, "ann").await, 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_wrong_password_is_an_outage_that_does_not_show_it() {
    let redis = Redis::start("requirepass right");
    let start = |password| builder().redis(format!("redis://:{password}@127.0.0.1:{}", redis.port));
    assert_eq!(used(&start("right").start().await.unwrap(), "ann").await, 0);

    let limiter = start("hunter2").start().await.unwrap();
    let error = limiter.usage(&user("ann")).await.unwrap_err();
    let shown = format!("{error} {error:?} {} {limiter:?}", limiter.store_error().unwrap());
    assert!(shown.contains("WRONGPASS") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn bad_options_stop_the_start_and_show_no_password() {
    // Nothing listens in a new directory, should one of these start after all.
    let directory = tempfile::tempdir().unwrap();
    let good =
        || builder().redis(format!("redis+unix://:hunter2@{}/s", directory.path().display()));
    for (builder, reason) in [
        (builder().redis("hunter2"), "URL is not valid: it must be `memory`, or start with"),
        (builder().redis("http://:hunter2@127.0.0.1"), "its scheme must be"),
        (builder().redis("redis://ann:hunter2"), "a port must be a number"),
        (builder().redis("redis://:hunter2@"), "it needs a host"),
        (good().redis_prefix("{a}"), "the key prefix has a brace"),
        (good().redis_timeout(Duration::ZERO), "timeout must be longer than zero"),
    ] {
        let before = format!("{builder:?}");
        let error = builder.start().await.unwrap_err();
        let shown = format!("{before} {error} {error:?}");
        assert!(shown.contains(reason) && !shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn the_url_memory_means_no_redis_as_it_does_for_the_server() {
    let limiter = builder().redis("memory").start().await.unwrap();
    assert!(admits(&limiter, "ann").await);
    assert_eq!((used(&limiter, "ann").await, limiter.store_error()), (1, None));
}
