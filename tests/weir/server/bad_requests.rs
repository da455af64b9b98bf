//! A bad request is named, charges nothing and harms nobody.

use bytes::Bytes;
use prost::Message;
use tonic::{Code, Status};
use weir::proto::rate_limit_descriptor::RateLimitOverride;
use weir::proto::{RateLimitRequest, SHOULD_RATE_LIMIT};

use super::{THREE, failed, http2::framed};
use crate::support::http::{post, send};
use crate::support::weir::{Weir, json_request, request};
use crate::support::{assert_contains, user_policy};

async fn assert_uncharged(weir: &Weir) {
    assert_eq!(weir.ask("user=a").await.statuses[0].limit_remaining, 2);
}

fn grpc_head(path: &str) -> http::request::Builder {
    http::Request::post(format!("http://weir{path}"))
        .header("content-type", "application/grpc")
        .header("user-agent", "grpc-test")
}

/// Sends a body in these DATA frames.
async fn exchange(
    weir: &Weir,
    head: http::request::Builder,
    frames: &[&[u8]],
) -> http::Response<h2::RecvStream> {
    let socket = tokio::net::TcpStream::connect(&weir.grpc).await.unwrap();
    let (client, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let (response, mut stream) =
        client.ready().await.unwrap().send_request(head.body(()).unwrap(), false).unwrap();
    for frame in frames {
        let _ = stream.send_data(Bytes::copy_from_slice(frame), false);
        tokio::task::yield_now().await;
    }
    let _ = stream.send_data(Bytes::new(), true);
    response.await.unwrap()
}

async fn send_frames(weir: &Weir, path: &str, frames: &[&[u8]]) -> Status {
    let (head, mut body) = exchange(weir, grpc_head(path), frames).await.into_parts();
    if let Some(status) = Status::from_header_map(&head.headers) {
        return status;
    }
    while body.data().await.is_some() {}
    Status::from_header_map(&body.trailers().await.unwrap().unwrap()).unwrap()
}

#[tokio::test]
async fn invalid_calls_are_named_on_both_interfaces() {
    let weir = Weir::serve(&user_policy(THREE));
    let mut no_unit = request("user=a user=b");
    no_unit.descriptors[1].limit = Some(RateLimitOverride::default());
    let long = format!("k={}", "v".repeat(500));
    for (request, cause) in [
        (RateLimitRequest { domain: String::new(), ..request("user=a") }, "domain is empty"),
        (RateLimitRequest { descriptors: Vec::new(), ..request("user=a") }, "no descriptors"),
        (request(&["user=a"; 1_025].join(" ")), "more than 1024 descriptors"),
        (request(&["user=a"; 9_000].join(" ")), "more than 1024 descriptors"),
        (request(&format!("user=a {}", ["k=v"; 65].join(","))), "more than 64 entries"),
        (request(&format!("user=a {}", [long.as_str(); 65].join(","))), "more than 64 entries"),
        (no_unit, "no valid unit"),
    ] {
        let response = post(&weir.http, "/json", &serde_json::to_string(&request).unwrap()).await;
        let status = weir.client().await.should_rate_limit(request).await.unwrap_err();
        assert_eq!((response.status, status.code()), (400, Code::InvalidArgument));
        assert_contains(&response.body, &[cause]);
        assert_contains(status.message(), &[cause]);
    }
    assert_uncharged(&weir).await;
}

#[tokio::test]
async fn the_largest_calls_are_answered() {
    let weir = Weir::serve(&user_policy(THREE));
    let many: Vec<_> = (0..1_024).map(|user| format!("user={user}")).collect();
    for descriptors in
        [many.join(" "), ["k=v"; 64].join(","), format!("user={}", "x".repeat(4_190_000))]
    {
        assert!(weir.admits(&descriptors).await);
        assert_eq!(post(&weir.http, "/json", &json_request(&descriptors)).await.status, 200);
    }
}

#[tokio::test]
async fn malformed_grpc_gets_a_status_that_says_why() {
    let weir = Weir::serve(&user_policy(THREE));
    let good = framed(&request("user=a").encode_to_vec());
    let compressed = [&[1], &good[1..]].concat();
    for (frames, code, cause) in [
        (&[][..], Code::InvalidArgument, "ends before"),
        (&[&good[..good.len() - 1]], Code::InvalidArgument, "ends before"),
        (&[&good, &good], Code::InvalidArgument, "more than one message"),
        (&[&framed(b"\x0a\xff")], Code::InvalidArgument, "decode"),
        (&[&framed(&b"\x12\x00".repeat(2_000_000))], Code::InvalidArgument, "1024 descriptors"),
        (&[&compressed], Code::Internal, "no grpc-encoding"),
        (&[b"\0\0\x40\0\x01"], Code::ResourceExhausted, "4194304"),
    ] {
        let status = send_frames(&weir, SHOULD_RATE_LIMIT, frames).await;
        assert_eq!(status.code(), code, "{status}");
        assert_contains(status.message(), &[cause]);
    }
    assert_eq!(send_frames(&weir, "/no.Such/Method", &[&good]).await.code(), Code::Unimplemented);
    assert_uncharged(&weir).await;
    let byte_by_byte: Vec<_> = good.chunks(1).collect();
    assert_eq!(send_frames(&weir, SHOULD_RATE_LIMIT, &byte_by_byte).await.code(), Code::Ok);
}

#[tokio::test]
async fn a_compressed_request_is_told_what_the_server_reads() {
    let weir = Weir::serve(&user_policy(THREE));
    let gzip = |path| grpc_head(path).header("grpc-encoding", "gzip");
    for path in [SHOULD_RATE_LIMIT, "/weir.v1.Limiter/Release", "/grpc.health.v1.Health/Check"] {
        let response = exchange(&weir, gzip(path), &[b"\x01\0\0\0\x02\x1f\x8b"]).await;
        assert_eq!(
            Status::from_header_map(response.headers()).unwrap().code(),
            Code::Unimplemented
        );
        assert_eq!(response.headers()["grpc-accept-encoding"], "identity");
    }
    // A client that names an encoding may still leave a message as it is.
    let plain = framed(&request("user=a").encode_to_vec());
    let response = exchange(&weir, gzip(SHOULD_RATE_LIMIT), &[&plain]).await;
    assert!(Status::from_header_map(response.headers()).is_none());
}

#[tokio::test]
async fn a_request_that_is_not_grpc_gets_an_http_error() {
    let weir = Weir::serve(&user_policy(THREE));
    let good = framed(&request("user=a").encode_to_vec());
    let bare = || http::Request::post(format!("http://weir{SHOULD_RATE_LIMIT}"));
    for (head, status) in [
        (bare(), 415),
        (bare().header("content-type", "application/json"), 415),
        (bare().header("content-type", "application/grpc-web"), 415),
        (http::Request::get("http://weir/healthcheck"), 415),
        (grpc_head(SHOULD_RATE_LIMIT).method("GET"), 405),
    ] {
        assert_eq!(exchange(&weir, head, &[&good]).await.status(), status);
    }
    assert_uncharged(&weir).await;
    assert_eq!(failed(&weir, "calls", "unsupported").await, 5);
    let subtype = bare().header("content-type", "application/grpc+proto");
    assert_eq!(exchange(&weir, subtype, &[&good]).await.status(), 200);
}

#[tokio::test]
async fn malformed_json_gets_400_with_the_cause() {
    let weir = Weir::serve(&user_policy(THREE));
    let with = |field: &str| json_request("user=a").replacen('{', &format!("{{{field},"), 1);
    for (body, cause) in [
        (String::new(), "EOF"),
        ("domain=test".into(), "line 1 column 1"),
        (with(r#""cost": 1"#), "unknown field `cost`"),
        (with(r#""hitsAddend": -1"#), "unsigned"),
        (with(r#""hitsAddend": 4294967296"#), "32-bit"),
        (with(r#""domain": "other""#), "duplicate field"),
        (json_request("user=a").replace(r#""a""#, "7"), "expected a string"),
        ("[".repeat(100_000), "not a valid request"),
    ] {
        let response = post(&weir.http, "/json", &body).await;
        assert_eq!(response.status, 400, "{response:?}");
        assert_contains(&response.body, &[cause]);
    }
    assert_eq!(
        send(&weir.http, "POST /json", &[("content-length", b"4194305")], b"").await.status,
        413
    );
    assert_eq!(post(&weir.http, "/other", "").await.status, 404);
    assert_uncharged(&weir).await;
}
