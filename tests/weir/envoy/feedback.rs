//! What Envoy sends when a stream ends: releases and load reports.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::raw::Protocol;
use super::site::{Site, on_each_output, to};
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
            std::thread::sleep(Duration::from_micros(pause * 10));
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
                let (envoy, _weir, _app) = start("load-reports", (latency, signal)).await;
                eventually(&format!("{signal} on {path} causes a refusal"), async || {
                    tokio::time::sleep(Duration::from_millis(200)).await;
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

/// Asks for `path` as `host`, and returns the status, unless it has left when `leaves` is done. Over
/// HTTP/2 it then resets only the stream.
async fn visit(
    envoy: &Envoy,
    protocol: Protocol,
    (host, path): (&str, &str),
    leaves: impl Future<Output = ()>,
) -> Option<u16> {
    let answer = async {
        if protocol != Protocol::Http2 {
            return envoy.get(path, &[("host", host.as_bytes())]).await.status;
        }
        let stream = TcpStream::connect(&envoy.address).await.unwrap();
        let (mut client, connection) = h2::client::handshake(stream).await.unwrap();
        let request = ::http::Request::get(format!("http://{host}{path}")).body(()).unwrap();
        let response = client.send_request(request, true).unwrap().0;
        tokio::spawn(async move { (connection.await, client) });
        response.await.unwrap().status().as_u16()
    };
    tokio::select! {
        status = answer => Some(status),
        () = leaves => None,
    }
}

async fn controller(weir: &Weir, name: &str) -> Value {
    let status = weir.status().await;
    status["controllers"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

/// Sends one request under a controller of its own, and checks what that controller makes of it.
async fn ends_as(site: &Site, protocol: Protocol, host: &str, (path, status, outcome): Ending) {
    let in_flight = async || controller(&site.weir, host).await["in_flight"].take();
    let leaves = async {
        match status {
            Some(_) => std::future::pending().await,
            None => eventually("it is under way", async || in_flight().await["count"] == 1).await,
        }
    };
    let what = format!("{path} over {protocol:?} ends as {outcome}");
    let mut has_arrived = false;
    let is_heard = eventually(&what, async || {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let state = controller(&site.weir, host).await;
        let now = &state["in_flight"];
        has_arrived |= state["admitted"] != 0.0;
        for other in ["abandoned", "failed"].into_iter().filter(|it| *it != outcome) {
            assert_eq!(now[other], 0.0, "{what}");
        }
        if outcome == "ok" { has_arrived && now["count"] == 0 } else { now[outcome] == 1.0 }
    });
    let (answer, ()) = tokio::join!(visit(&site.envoy, protocol, (host, path), leaves), is_heard);
    assert_eq!(answer, status, "{what}");

    // An abandoned request counts until a later one is answered. A concurrency limit of 1 must be free.
    assert_eq!(site.status("/0", &[("host", host)]).await, 200, "{what}");
    eventually("none is in flight", async || {
        tokio::time::sleep(Duration::from_millis(100)).await;
        in_flight().await["count"] == 0
    })
    .await;
}

/// A path, the status that its client waits for, and the outcome.
type Ending = (&'static str, Option<u16>, &'static str);

#[tokio::test]
#[ignore = "needs envoy"]
async fn each_end_of_a_request_reaches_its_controller_with_its_outcome() {
    const ENDINGS: [Ending; 5] = [
        ("/50", Some(200), "ok"),
        ("/503", Some(503), "failed"),
        ("/reset", Some(503), "failed"),
        ("/60000", Some(504), "abandoned"),
        ("/60000", None, "abandoned"),
    ];
    let cases = [Protocol::Http11, Protocol::Http2].map(|it| ENDINGS.map(|ending| (it, ending)));
    let cases = || cases.as_flattened().iter().zip((0..).map(|it| format!("case{it}")));
    for concurrency in
        ["", "- {key: caller, rate_limit: {algorithm: concurrency, limit: 1, lease: 1h}}\n"]
    {
        let rules = String::from_iter(cases().map(|(_, name)| {
            let limit = format!("limit: 1000, window: 1s, controller: {name}");
            format!("- {{key: host, value: {name}, rate_limit: {{{limit}}}}}\n")
        }));
        let controllers = String::from_iter(cases().map(|(_, it)| format!("- name: {it}\n")));
        let rules = format!("{rules}{concurrency}controllers:\n{controllers}");
        let flags = if concurrency.is_empty() { "" } else { "--map caller=host" };
        on_each_output(async |output| {
            let app = App::start().await;
            let site = Site::start_with(output, &rules, flags, |config, backend| {
                (to(&app)(config, backend).replace("timeout: 15s", "timeout: 3s"))
                    .replace(r#"{"cluster":"app"}"#, r#"{"cluster":"app","timeout":"3s"}"#)
            })
            .await;
            join_all(cases().map(async |(&(protocol, ending), host)| {
                ends_as(&site, protocol, &host, ending).await
            }))
            .await;
            assert!(site.weir.metrics().await.contains(r#"{domain="",controller=""} 0"#));
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn the_overload_example_reports_outcomes() {
    on_each_envoy(async |_| {
        let (envoy, weir, _app) = start("overload", ("", "")).await;
        let is_heard = eventually("a failure is heard of", async || {
            let in_flight = controller(&weir, "app").await["in_flight"].take();
            in_flight["failed"] == 1.0 && in_flight["count"] == 0
        });
        assert_eq!(tokio::join!(envoy.get("/503", &[]), is_heard).0.status, 503);
    })
    .await;
}
