//! What Envoy sends when a stream ends: releases and load reports.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::envoy::{Envoy, on_each_envoy};
use crate::support::{app::App, eventually, http, in_repo, weir::Weir};

async fn start(example: &str, change: (&str, &str)) -> (Envoy, Weir, Arc<App>) {
    let policy =
        std::fs::read_to_string(in_repo(&format!("examples/{example}/policy.yaml"))).unwrap();
    assert!(policy.contains(change.0));
    let (weir, app) = (Weir::serve(&policy.replace(change.0, change.1)), App::start().await);
    (Envoy::start(&Envoy::config(example), &weir.grpc, app.port).await, weir, app)
}

async fn free_leases(weir: &Weir) -> u64 {
    let look = r#"{"domain":"demo","descriptors":[{"entries":[{"key":"service","value":"api"}],"hitsAddend":0}]}"#;
    http::post(&weir.http, "/json", look).await.json()["statuses"][0]["limitRemaining"]
        .as_u64()
        .unwrap_or(0)
}

async fn send_and_stay(envoy: &Envoy) -> TcpStream {
    let mut stream = TcpStream::connect(&envoy.address).await.unwrap();
    stream.write_all(b"GET /60000 HTTP/1.1\r\nhost: app\r\n\r\n").await.unwrap();
    stream
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn the_backend_never_has_more_than_the_limit_and_no_lease_is_left() {
    on_each_envoy(async |_| {
        // No lease expires during the test, so each must be released.
        let (envoy, weir, app) = start("concurrency", ("lease: 30s", "lease: 1h")).await;
        let paths = ["/100", "/reset", "/150", "/503"].into_iter().cycle().take(120);
        let statuses: Vec<_> = join_all(paths.map(|path| envoy.get(path, &[])))
            .await
            .iter()
            .map(|it| it.status)
            .collect();
        assert!([200, 429, 503].iter().all(|status| statuses.contains(status)), "{statuses:?}");
        assert_eq!(app.most_open.load(SeqCst), 4);
        eventually("all leases are back", async || free_leases(&weir).await == 4).await;

        let holders = join_all([(); 4].map(|()| send_and_stay(&envoy))).await;
        eventually("four are at the backend", async || app.open.load(SeqCst) == 4).await;
        let waiters = join_all([(); 10].map(|()| send_and_stay(&envoy))).await;
        drop(waiters);
        assert_eq!(envoy.get("/0", &[]).await.status, 429);
        assert_eq!(free_leases(&weir).await, 0, "a refusal frees nothing");
        drop(holders);
        eventually("the leases of callers who left are back", async || {
            free_leases(&weir).await == 4
        })
        .await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn clients_that_leave_while_the_grant_is_on_its_way_hold_no_lease() {
    on_each_envoy(async |_| {
        let (envoy, weir, _app) = start("concurrency", ("lease: 30s", "lease: 1h")).await;
        assert_eq!(envoy.get("/0", &[]).await.status, 200);
        for pause in 0..200 {
            let _client = send_and_stay(&envoy).await;
            std::thread::sleep(std::time::Duration::from_micros(pause * 10));
        }
        assert_eq!(envoy.get("/0", &[]).await.status, 200);
        eventually("all leases are back", async || free_leases(&weir).await == 4).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn latency_failures_and_orca_each_lower_the_rate() {
    on_each_envoy(async |_| {
        let latency = "signal: latency, target: 200ms";
        join_all(
            [
                (latency, "/600"),
                (latency, "/reset"),
                ("signal: error_rate", "/503"),
                ("signal: utilization", "/0"),
            ]
            .map(async |(signal, path)| {
                let (envoy, _weir, _app) = start("overload", (latency, signal)).await;
                eventually(&format!("{signal} on {path} causes a refusal"), async || {
                    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                    join_all([(); 20].map(|()| envoy.get(path, &[])))
                        .await
                        .iter()
                        .any(|it| it.status == 429)
                })
                .await;
            }),
        )
        .await;
    })
    .await;
}
