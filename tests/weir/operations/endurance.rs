//! Connections that grow old, misbehave, or outlive the server.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use weir::proto::{SHOULD_RATE_LIMIT, rate_limit_response::Code};

use super::per_day;
use crate::support::traffic::Traffic;
use crate::support::weir::{Weir, request};
use crate::support::{directory, eventually, user_policy};

async fn open_http2(
    weir: &Weir,
) -> (h2::client::SendRequest<bytes::Bytes>, tokio::task::JoinHandle<Result<(), h2::Error>>) {
    let (client, connection) =
        h2::client::handshake(TcpStream::connect(&weir.grpc).await.unwrap()).await.unwrap();
    (client, tokio::spawn(connection))
}

#[tokio::test]
async fn old_connections_are_asked_to_go_and_no_call_fails() {
    let weir = Weir::serve_with(&per_day(50), &[("WEIR_MAX_CONNECTION_AGE", "300ms")]);
    let traffic = Traffic::start(&weir.channel().await, "user=a", 4);
    for _ in 0..3 {
        let (_client, connection) = open_http2(&weir).await;
        tokio::time::timeout(Duration::from_secs(30), connection).await.unwrap().unwrap().unwrap();
    }
    let tally = traffic.stop().await;
    // A call that the client had queued when GOAWAY came was never sent.
    assert!(
        tally.failures.iter().all(|it| format!("{it:?}").contains("Canceled"))
            && tally.admitted == 50,
        "{tally:?}"
    );
}

#[tokio::test]
async fn at_the_end_watchers_are_told_and_waiters_are_refused() {
    let mut weir = Weir::serve_with(
        &user_policy("algorithm: leaky_bucket, limit: 1, unit: day"),
        &[("WEIR_DRAIN", "500ms")],
    );
    let mut watch = HealthClient::new(weir.channel().await)
        .watch(HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner();
    assert!(weir.admits("user=a").await);
    let mut client = weir.client().await;
    let held = tokio::spawn(async move { client.should_rate_limit(request("user=a")).await });
    let _idle = TcpStream::connect(&weir.grpc).await.unwrap();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    weir.signal("TERM");
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    assert_eq!(held.await.unwrap().unwrap().get_ref().overall_code(), Code::OverLimit);
    assert_eq!(weir.exit_code().await, Some(0));
}

#[tokio::test]
async fn running_out_of_file_descriptors_only_delays_new_connections() {
    let files = directory([("policy", per_day(40).as_str())]);
    let variables = [("WEIR_THREADS", "1"), ("WEIR_MAX_CONNECTIONS", "1000")];
    let weir = Weir::start_under("ulimit -n 64", files.path(), &variables).unwrap();
    assert!(weir.admits("user=b").await);
    let traffic = Traffic::start(&weir.channel().await, "user=a", 4);
    let hogs = join_all((0..150).map(|_| TcpStream::connect(&weir.grpc))).await;
    eventually("it runs out", async || weir.log().contains("cannot accept")).await;
    drop(hogs);
    eventually("the limit is reached", async || !weir.admits("user=a").await).await;
    assert_eq!(traffic.stop().await.failures.len(), 0);
}

#[tokio::test]
async fn idle_connections_cannot_use_up_the_file_descriptors() {
    let files = directory([("policy", per_day(1).as_str())]);
    let limits = "ulimit -Sn 64 && ulimit -Hn 200";
    let weir = Weir::start_under(limits, files.path(), &[("WEIR_THREADS", "1")]).unwrap();
    let _idle = join_all((0..220).map(|_| TcpStream::connect(&weir.http))).await;
    let metrics = weir.metrics().await;
    assert!(metrics.contains("process_max_fds 200") && !weir.log().contains("cannot accept"));
}

#[tokio::test]
async fn unfinished_and_reset_requests_are_bounded_and_shut_nobody_out() {
    let weir = Weir::serve(&per_day(1));
    let head = || {
        http::Request::post(format!("http://weir{SHOULD_RATE_LIMIT}"))
            .header("content-type", "application/grpc")
            .header("user-agent", "grpc-test")
            .body(())
            .unwrap()
    };
    let almost = bytes::Bytes::from([&[0, 0, 0x40, 0, 0][..], &vec![0; 4_000_000]].concat());
    let (client, _connection) = open_http2(&weir).await;
    let (mut responses, mut streams) = (Vec::new(), Vec::new());
    for _ in 0..20 {
        let (response, mut stream) =
            client.clone().ready().await.unwrap().send_request(head(), false).unwrap();
        stream.send_data(almost.clone(), false).unwrap();
        responses.push(response);
        streams.push(stream);
    }
    let first = futures_util::future::select_all(responses).await;
    assert_eq!(
        tonic::Status::from_header_map(first.0.unwrap().headers()).unwrap().code(),
        tonic::Code::ResourceExhausted
    );

    for _ in 0..3_000 {
        let (_, mut stream) =
            client.clone().ready().await.unwrap().send_request(head(), false).unwrap();
        stream.send_reset(h2::Reason::INTERNAL_ERROR);
    }
    for address in [&weir.grpc, &weir.http, &weir.admin] {
        TcpStream::connect(address).await.unwrap().write_all(&[0xff; 999]).await.unwrap();
    }
    assert_eq!([weir.admits("user=a").await, weir.admits("user=a").await], [true, false]);
}
