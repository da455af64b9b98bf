//! What connections make the server hold is bounded, and so is how long they may keep it waiting.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::TcpStream, time::timeout};
use weir::proto::{SHOULD_RATE_LIMIT, rate_limit_response::Code};

use super::http2::{Http2, field, framed};
use super::{PATIENCE, THREE, failed};
use crate::support::weir::{Weir, request};
use crate::support::{policy, user_policy};

const SMALL: [(&str, &str); 3] =
    [("WEIR_MAX_MEMORY", "1MiB"), ("WEIR_MAX_CONNECTIONS", "256"), ("WEIR_THREADS", "1")];

#[cfg(target_os = "linux")]
fn peak_mib(weir: &Weir) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", weir.process.0.id())).unwrap();
    let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
    words.nth(1).unwrap().parse::<usize>().unwrap() >> 10
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn clients_that_never_read_take_little_memory_and_are_closed() {
    let rule = format!(
        "- {{key: user, rate_limit: {{{THREE}}}, metadata: {{a: {}}}}}",
        "x".repeat(25_000)
    );
    let variables = [SMALL[0], SMALL[1], ("RESPONSE_DYNAMIC_METADATA", "true")];
    let weir = Weir::serve_with(&policy(&rule), &variables);
    let mut envoy = Http2::connect(&weir, 65_535).await;
    assert_eq!(envoy.ask("other=a", &[]).await, Some(Code::Ok));
    let before = peak_mib(&weir);
    let hog = async |number| {
        let mut hog = Http2::connect(&weir, 0).await;
        (0..2_048).for_each(|call| _ = hog.call(&request(&format!("user={number}-{call}")), &[]));
        hog.ends().await;
    };
    join_all((0..8).map(hog)).await;
    let grown = peak_mib(&weir) - before;
    println!("it grew by {grown} MiB");
    assert!(grown < 64, "it grew by {grown} MiB");
    assert_eq!(envoy.ask("other=a", &[]).await, Some(Code::Ok));
    assert_eq!(failed(&weir, "connections", "unread").await, 8);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn many_connections_with_many_open_calls_take_little_memory() {
    for path in [SHOULD_RATE_LIMIT, "/grpc.health.v1.Health/Check", "/no.such/Method"] {
        let weir = Weir::serve_with(&user_policy(THREE), &SMALL);
        let mut envoy = Http2::connect(&weir, 65_535).await;
        assert_eq!(envoy.ask("other=a", &[]).await, Some(Code::Ok));
        let before = peak_mib(&weir);
        let hog = async |_| {
            let mut hog = Http2::connect(&weir, 0).await;
            hog.head(path, &field("user-agent", "grpc-go", false));
            (1..2_048).for_each(|_| _ = hog.head(path, &[]));
            hog.flush().await;
            // This is answered, or the connection ends, after all the heads have been read.
            hog.ping().await;
            hog
        };
        let _hogs = join_all((0..100).map(hog)).await;
        let grown = peak_mib(&weir) - before;
        println!("{path}: it grew by {grown} MiB");
        assert!(grown < 64, "{path}: it grew by {grown} MiB");
        assert_eq!(envoy.ask("other=a", &[]).await, Some(Code::Ok));
    }
}

#[tokio::test]
async fn a_connection_that_must_leave_for_its_tables_still_gets_its_answers() {
    let limit = "algorithm: concurrency, limit: 1, max_wait: 5s";
    let weir = Weir::serve_with(&user_policy(limit), &SMALL);
    assert!(weir.admits("user=a").await);
    let client = weir.client().await;
    let ask = async |_| client.clone().should_rate_limit(request("user=a")).await;
    // Each of these keeps less than that client does, and has a call that has yet to arrive.
    let crowd = async {
        let mut crowd = Vec::new();
        for _ in 0..80 {
            let mut other = Http2::connect(&weir, 65_535).await;
            other.head(SHOULD_RATE_LIMIT, &[]);
            (0..120).for_each(|_| _ = other.head("/", &[]));
            other.ping().await;
            crowd.push(other);
        }
        crowd
    };
    let (replies, _crowd) = tokio::join!(join_all((0..250).map(ask)), crowd);
    for reply in replies {
        assert_eq!(reply.unwrap().get_ref().overall_code(), Code::OverLimit);
    }
    failed(&weir, "connections", "too_many").await;
}

#[tokio::test]
async fn large_calls_that_wait_are_bounded_and_leave_room_for_small_ones() {
    let limit = "algorithm: concurrency, limit: 1, max_wait: 1m";
    let weir = Weir::serve_with(&user_policy(limit), &SMALL);
    let (client, long) = (weir.client().await, format!("user=a note={}", "x".repeat(1 << 20)));
    assert!(weir.admits("user=a").await);
    let mut first = weir.ask("user=b").await.dynamic_metadata.unwrap();
    let call = |descriptors: &str| {
        let (mut client, request) = (client.clone(), request(descriptors));
        tokio::spawn(async move { client.should_rate_limit(request).await })
    };
    let mut calls: Vec<_> = (0..20).map(|_| call(&long)).collect();
    while calls.len() > 4 {
        let (ended, _, rest) =
            timeout(PATIENCE, futures_util::future::select_all(calls)).await.unwrap();
        match ended.unwrap() {
            Ok(reply) => assert_eq!(reply.get_ref().overall_code(), Code::OverLimit),
            Err(status) => assert_eq!(status.code(), tonic::Code::ResourceExhausted),
        }
        calls = rest;
    }
    let small = call("user=b");
    let lease = serde_json::to_value(first.fields.remove("lease")).unwrap();
    weir.ask(&format!("weir.release={}", lease.as_str().unwrap())).await;
    assert_eq!(small.await.unwrap().unwrap().get_ref().overall_code(), Code::Ok);
}

#[tokio::test]
async fn health_watches_are_bounded_and_shut_nobody_out() {
    let weir = Weir::serve_with(&user_policy(THREE), &SMALL);
    let mut hog = Http2::connect(&weir, 65_535).await;
    for _ in 0..2_000 {
        let stream = hog.head("/grpc.health.v1.Health/Watch", &[]);
        hog.data(stream, &framed(&[]), true);
    }
    hog.flush().await;
    failed(&weir, "calls", "no_memory").await;
    assert!(weir.admits(&format!("user={}", "b".repeat(1 << 20))).await);
}

#[tokio::test]
async fn idle_connections_make_way_for_those_in_use() {
    let weir = Weir::serve_with(&user_policy(THREE), &SMALL);
    let (mut envoy, mut idle) = (Http2::connect(&weir, 65_535).await, Vec::new());
    for _ in 0..270 {
        idle.push(Http2::connect(&weir, 65_535).await);
        assert_eq!(envoy.ask("other=a", &[]).await, Some(Code::Ok));
    }
    idle[0].ends().await;
    assert_eq!(idle[269].ask("user=a", &[]).await, Some(Code::Ok));
    failed(&weir, "connections", "too_many").await;
}

/// One test has every stall, since each takes 10 s.
#[tokio::test]
async fn stalled_peers_get_ten_seconds_and_idle_ones_stay() {
    const HEALTH: &[u8] = b"GET /healthcheck HTTP/1.1\r\nhost: weir\r\n\r\n";
    let variables = [("USE_PROMETHEUS", "true"), ("PROMETHEUS_ADDR", "127.0.0.1:0")];
    let weir = Weir::serve_with(&user_policy(THREE), &variables);
    let is_healthy = async |socket: &mut TcpStream| {
        socket.write_all(HEALTH).await.unwrap();
        let mut response = [0; 999];
        let length = socket.read(&mut response).await.unwrap();
        response[..length].ends_with(b"OK")
    };
    let mut idle_http = TcpStream::connect(&weir.http).await.unwrap();
    assert!(is_healthy(&mut idle_http).await);
    let mut idle_grpc = Http2::connect(&weir, 65_535).await;
    for _ in 0..100 {
        assert_eq!(idle_grpc.ask("other=a", &[]).await, Some(Code::Ok));
    }

    let stall = async |(address, sent, answer): (&String, &[u8], &str)| {
        let (started, mut socket) = (Instant::now(), TcpStream::connect(address).await.unwrap());
        socket.write_all(sent).await.unwrap();
        let mut received = Vec::new();
        let _ = timeout(PATIENCE, socket.read_to_end(&mut received)).await.expect("it stays open");
        assert!(started.elapsed() >= Duration::from_secs(10));
        assert!(String::from_utf8_lossy(&received).contains(answer));
    };
    let stalls = [
        (&weir.http, &HEALTH[..30], ""),
        (&weir.admin, &HEALTH[..30], ""),
        (weir.ratelimit_metrics.as_ref().unwrap(), &HEALTH[..30], ""),
        (&weir.http, b"POST /json HTTP/1.1\r\ncontent-length: 9\r\n\r\n{", "408"),
        (&weir.grpc, b"PRI * HTTP/2.0", ""),
    ];
    let long_head = async {
        let mut client = Http2::connect(&weir, 65_535).await;
        client.head(SHOULD_RATE_LIMIT, &field("tracestate", &"a".repeat(50_000), false));
        client.queued.truncate(40_000);
        client.ends().await;
    };
    let unfinished_body = async |path| {
        let mut client = Http2::connect(&weir, 65_535).await;
        let stream = client.head(path, &[]);
        assert_eq!(timeout(PATIENCE, client.answer(stream)).await, Ok(None));
    };
    let no_window = async {
        let mut client = Http2::connect(&weir, 0).await;
        (0..100).for_each(|_| _ = client.call(&request("other=a"), &[]));
        client.ends().await;
    };
    let pipelines_and_never_reads = async {
        let mut socket = TcpStream::connect(&weir.admin).await.unwrap();
        let requests = "GET / HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(1_000);
        let send = async { while socket.write_all(requests.as_bytes()).await.is_ok() {} };
        timeout(PATIENCE, send).await.expect("it stays open");
    };
    tokio::join!(
        join_all(stalls.map(stall)),
        long_head,
        join_all([SHOULD_RATE_LIMIT, "/grpc.health.v1.Health/Check"].map(unfinished_body)),
        no_window,
        pipelines_and_never_reads,
    );
    assert!(is_healthy(&mut idle_http).await);
    assert_eq!(idle_grpc.ask("other=a", &[]).await, Some(Code::Ok));
    assert_eq!(failed(&weir, "connections", "too_slow").await, 4);
    assert_eq!(failed(&weir, "connections", "unread").await, 2);
    assert_eq!(failed(&weir, "calls", "too_slow").await, 3);
}
