//! Rate limits, their headers, shaping and token budgets.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::support::envoy::{Envoy, on_each_envoy};
use crate::support::{directory, eventually, free_port, in_repo, weir::Weir};

#[tokio::test]
#[ignore = "needs envoy"]
async fn answers_200_then_429_with_the_right_headers() {
    on_each_envoy(async |_| {
        let (envoy, _weir) = Envoy::example("quickstart").await;
        let started = Instant::now();
        let near = |header: Option<&str>, seconds: u64| {
            (seconds.saturating_sub(started.elapsed().as_secs())..=seconds)
                .contains(&header.unwrap().parse().unwrap())
        };
        for (remaining, reset) in [("2", 20), ("1", 40), ("0", 60)] {
            let response = envoy.get("/", &[("x-user", b"ann")]).await;
            assert_eq!((response.status, response.body.as_str()), (200, "hello\n"));
            assert_eq!(response.header("x-ratelimit-limit"), Some("3, 3;w=60"));
            assert_eq!(response.header("x-ratelimit-remaining"), Some(remaining));
            assert!(near(response.header("x-ratelimit-reset"), reset), "{response:?}");
            assert_eq!(response.header("retry-after"), None);
        }
        let refused = envoy.get("/", &[("x-user", b"ann")]).await;
        assert_eq!((refused.status, refused.header("x-ratelimit-remaining")), (429, Some("0")));
        assert!(near(refused.header("retry-after"), 20), "{refused:?}");
        assert_eq!(refused.header("x-ratelimit-reset"), refused.header("retry-after"));
        assert_eq!(
            envoy.get("/", &[("x-user", b"bob")]).await.header("x-ratelimit-remaining"),
            Some("2")
        );
        assert_eq!(envoy.get("/", &[]).await.header("x-ratelimit-remaining"), Some("2"));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn limits_a_header_that_is_not_utf8_and_echoes_it_safely() {
    on_each_envoy(async |_| {
        let sockets = directory([]);
        let socket = format!("unix:{}/weir.sock", sockets.path().display());
        let variables = [("WEIR_GRPC", socket.as_str()), ("RESPONSE_DYNAMIC_METADATA", "true")];
        let weir = Weir::start(&in_repo("examples/quickstart/policy.yaml"), &variables).unwrap();
        let envoy = Envoy::start(&Envoy::config("quickstart"), &weir.grpc, free_port()).await;
        for user in [&b"caf\xe9"[..], b"caf\xe8", &[0xff; 50_000]] {
            for status in [200, 200, 200, 429] {
                assert_eq!(envoy.get("/", &[("x-user", user)]).await.status, status);
            }
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn spaces_requests_in_both_wait_modes() {
    on_each_envoy(async |_| {
        let (envoy, _weir) = Envoy::example("shaping").await;
        assert_eq!(envoy.get("/warm", &[]).await.status, 200);
        for path in ["/held", "/delayed"] {
            let started = Instant::now();
            let cheat = [("x-envoy-fault-delay-request", &b"1"[..])];
            let timed = async |_| (envoy.get(path, &cheat).await.status, started.elapsed());
            let mut ends = join_all((0..10).map(timed)).await;
            ends.sort();
            let (passed, refused) =
                ends.split_at(ends.partition_point(|(status, _)| *status == 200));
            assert!(passed.len() >= 5 && !refused.is_empty(), "{path}: {ends:?}");
            for (turn, (_, end)) in (0..).zip(passed) {
                // Envoy's timers count whole milliseconds.
                assert!(
                    *end + Duration::from_millis(2) >= turn * Duration::from_millis(200),
                    "{path}: {ends:?}"
                );
            }
            assert!(refused.iter().all(|(status, _)| *status == 429));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn refuses_a_turn_that_would_come_after_the_timeout() {
    on_each_envoy(async |_| {
        let limit = "{algorithm: leaky_bucket, limit: 1, window: 1m, queue: 100}";
        let weir = Weir::serve(&format!(
            "{{domain: demo, descriptors: [{{key: path, rate_limit: {limit}}}]}}"
        ));
        let envoy = Envoy::start(&Envoy::config("shaping"), &weir.grpc, free_port()).await;
        for status in [200, 429, 429] {
            assert_eq!(envoy.get("/", &[]).await.status, status);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn bills_tokens_at_the_end_of_the_stream() {
    on_each_envoy(async |_| {
    let (envoy, weir) = Envoy::example("token-budget").await;
    let look = r#"{"domain":"demo","descriptors":[{"entries":[{"key":"tenant","value":"acme"}],"hitsAddend":0}]}"#;
    let left = async || {
        let reply = crate::support::http::post(&weir.http, "/json", look).await.json();
        reply["statuses"][0]["limitRemaining"].as_u64().unwrap_or(0)
    };
    for (before, after) in [("1000", 400), ("400", 0)] {
        let response = envoy.get("/", &[("x-tenant", b"acme")]).await;
        assert_eq!(
            (response.status, response.header("x-ratelimit-remaining")),
            (200, Some(before))
        );
        eventually("the bill arrives", async || left().await == after).await;
    }
    assert_eq!(envoy.get("/", &[("x-tenant", b"acme")]).await.status, 429);
    assert_eq!(envoy.get("/", &[("x-tenant", b"other")]).await.status, 200);
eventually("requests without a tenant run out", async || envoy.get("/", &[]).await.status == 429).await;
}).await;
}
