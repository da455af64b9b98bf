//! Nothing that Envoy forwards from a client makes a call fail, since Envoy would admit the request.

use weir::proto::rate_limit_descriptor::RateLimitOverride;
use weir::proto::{SHOULD_RATE_LIMIT, rate_limit_response::Code};

use super::http2::{Http2, field};
use super::{THREE, failed};
use crate::support::envoy::{Envoy, on_each_envoy};
use crate::support::weir::{Weir, request};
use crate::support::{eventually, free_port, user_policy};

const WINDOW: u32 = 65_535;

#[tokio::test]
async fn calls_with_the_longest_headers_that_envoy_takes_are_limited() {
    let weir = Weir::serve(&user_policy("limit: 0, unit: day"));
    let mut client = weir.client().await;
    for length in [17 << 10, 100 << 10, 8 << 20] {
        let mut call = tonic::Request::new(request("user=a"));
        call.metadata_mut().insert("tracestate", "a".repeat(length).parse().unwrap());
        let reply = client.should_rate_limit(call).await.unwrap();
        assert_eq!(reply.get_ref().overall_code(), Code::OverLimit);
    }
}

#[tokio::test]
async fn no_head_is_too_long_and_the_table_of_headers_stays_in_step() {
    let weir = Weir::serve(&user_policy("algorithm: leaky_bucket, limit: 1, window: 1h, queue: 9"));
    let mut envoy = Http2::connect(&weir, WINDOW).await;
    assert_eq!(envoy.ask("user=a", &[]).await, Some(Code::Ok));
    // Only a call whose deadline is read is refused at once. Any other would be held for an hour.
    let (deadline, latest_in_table) = (field("grpc-timeout", "9S", true), [0xbe]);
    let long = |length, indexed| field("tracestate", &"a".repeat(length), indexed);
    let many: Vec<_> = (0..30_000).flat_map(|it| field(&format!("x-{it}"), "1", false)).collect();
    for fields in [
        [long(8 << 20, true).repeat(5), deadline.clone()].concat(),
        latest_in_table.into(),
        [&long(20_000, false)[..], &latest_in_table].concat(),
        [long(15_000, true).repeat(40), deadline].concat(),
        [&latest_in_table[..], &many].concat(),
    ] {
        assert_eq!(envoy.ask("user=a", &fields).await, Some(Code::OverLimit));
    }
}

#[tokio::test]
async fn envoy_gets_a_refusal_for_a_call_that_is_too_large_to_judge() {
    for (shadow, code) in [("false", Code::OverLimit), ("true", Code::Ok)] {
        let weir = Weir::serve_with(&user_policy(THREE), &[("SHADOW_MODE", shadow)]);
        let mut envoy = Http2::connect(&weir, WINDOW).await;
        for _ in 0..3 {
            let stream = envoy.head(SHOULD_RATE_LIMIT, &[]);
            envoy.data(stream, b"\0\0\x40\0\x01", false);
            assert_eq!(envoy.answer(stream).await, Some(code));
        }
        assert_eq!(envoy.ask("user=a", &[]).await, Some(Code::Ok));
        assert_eq!(failed(&weir, "calls", "too_large").await, 3);
    }
}

#[tokio::test]
async fn large_calls_that_use_up_the_memory_get_nobody_admitted() {
    let weir = Weir::serve_with(&user_policy(THREE), &[("WEIR_MAX_MEMORY", "1MiB")]);
    let mut envoy = Http2::connect(&weir, WINDOW).await;
    let [_, second] = [(); 2].map(|()| {
        let stream = envoy.head(SHOULD_RATE_LIMIT, &[]);
        envoy.data(stream, b"\0\0\x40\0\0", false);
        stream
    });
    let answer = tokio::time::timeout(super::PATIENCE, envoy.answer(second)).await;
    assert_eq!(answer.unwrap(), Some(Code::OverLimit));
    assert_eq!(envoy.ask("user=a", &[]).await, Some(Code::Ok));
    assert!(weir.admits(&format!("user={}", "b".repeat(1 << 20))).await);
    assert_eq!(failed(&weir, "calls", "no_memory").await, 1);
}

#[tokio::test]
async fn a_reply_does_not_grow_with_the_request() {
    let weir = Weir::serve_with(&user_policy(THREE), &[("RESPONSE_DYNAMIC_METADATA", "true")]);
    // Each of these bytes is echoed as four, and tonic takes no reply over 4 MiB.
    let reply = weir.ask(&format!("user={} org=acme", "\x01".repeat(1_100_000))).await;
    let echo = serde_json::to_string(&reply.dynamic_metadata).unwrap();
    assert!(echo.len() < 300_000 && echo.contains("org=acme"));
}

#[tokio::test]
async fn envoys_limit_of_an_unknown_unit_leaves_the_policy_in_force() {
    let weir = Weir::serve(&user_policy("limit: 0, unit: day"));
    let (mut envoy, mut call) = (Http2::connect(&weir, WINDOW).await, request("user=a"));
    call.descriptors[0].limit = Some(RateLimitOverride { requests_per_unit: 9, ..<_>::default() });
    let stream = envoy.call(&call, &[]);
    assert_eq!(envoy.answer(stream).await, Some(Code::OverLimit));
}

#[tokio::test]
async fn calls_that_fail_in_bulk_are_counted_and_leave_the_connection_open() {
    let weir = Weir::serve(&user_policy(THREE));
    let mut envoy = Http2::connect(&weir, WINDOW).await;
    for _ in 0..20_000 {
        let stream = envoy.head("/", &[]);
        envoy.reset(stream);
    }
    for _ in 0..2_000 {
        envoy.head(SHOULD_RATE_LIMIT, &field("connection", "close", false));
    }
    // The counts are whole once the server has read on.
    for _ in 0..2 {
        assert_eq!(envoy.ask("user=a", &[]).await, Some(Code::Ok));
    }
    assert_eq!(failed(&weir, "calls", "cancelled").await, 20_000);
    assert_eq!(failed(&weir, "calls", "rejected").await, 2_000);

    envoy.queued.extend([0xff; 99]);
    envoy.ends().await;
    assert_eq!(failed(&weir, "connections", "protocol").await, 1);
    eventually("it is logged", async || weir.log().contains("a connection failed")).await;
    assert!((1..=2).contains(&weir.log().matches("gave up on a call").count()));
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn through_envoy_no_size_of_a_header_gets_past_a_limit() {
    let policy = user_policy("limit: 0, unit: day").replace("domain: test", "domain: demo");
    let weir = Weir::serve_with(&policy, &[("RESPONSE_DYNAMIC_METADATA", "true")]);
    let own = "envoy_grpc: {cluster_name: weir}";
    let google = format!("google_grpc: {{target_uri: '{}', stat_prefix: weir}}", weir.grpc);
    on_each_envoy(async |_| {
        for client in [own, &google] {
            let copy = "initial_metadata: [{key: x-copy, value: '%REQ(x-note)%'}]";
            let config =
                Envoy::config("quickstart").replace(own, &format!("{client}, {copy}")).replace(
                    "stat_prefix: ingress",
                    "stat_prefix: ingress\n          max_request_headers_kb: 8192",
                );
            let envoy = Envoy::start(&config, &weir.grpc, free_port()).await;
            for (name, byte, length) in [
                ("x-note", b'a', 17_000),
                ("x-note", b'a', 8_000_000),
                ("x-user", 0xff, 1_100_000),
                ("x-user", b'a', 5_000_000),
                ("x-user", b'a', 1),
            ] {
                let response = envoy.get("/", &[(name, &vec![byte; length])]).await;
                assert_eq!(response.status, 429, "{client}: {name} of {length}");
            }
        }
    })
    .await;
    assert_eq!(failed(&weir, "calls", "too_large").await, 6);
}
