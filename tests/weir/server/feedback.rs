//! Releases and load reports, by each interface.

use std::time::Duration;

use serde_json::json;
use weir::proto::rate_limit_response::Code;
use weir::proto::{ReleaseRequest, ReportLoadRequest, limiter_client::LimiterClient};

use crate::support::http::post;
use crate::support::weir::{Weir, command, json_request, request, run};
use crate::support::{assert_contains, eventually, user_policy};

#[tokio::test]
async fn a_lease_is_released_by_grpc_http_or_a_descriptor() {
    let weir = Weir::serve(&user_policy("algorithm: concurrency, limit: 1"));
    let take = async || {
        let reply = post(&weir.http, "/json", &json_request("user=a")).await.json();
        assert!(!weir.admits("user=a").await);
        reply["dynamicMetadata"]["lease"].as_str().unwrap().to_owned()
    };
    let lease = take().await;
    let mut limiter = LimiterClient::new(weir.channel().await);
    for released in [true, false] {
        assert_eq!(
            limiter
                .release(ReleaseRequest { lease: lease.clone(), ..Default::default() })
                .await
                .unwrap()
                .get_ref()
                .released,
            Some(released)
        );
    }
    let body = json!({"lease": take().await}).to_string();
    for released in [true, false] {
        assert_eq!(
            post(&weir.http, "/v1/release", &body).await.json(),
            json!({"released": released})
        );
    }
    assert!(weir.admits(&format!("weir.release={}", take().await)).await);
    assert!(weir.admits("user=a").await);
    assert_eq!(post(&weir.http, "/v1/release", "{}").await.status, 400);
}

#[tokio::test]
async fn a_release_says_how_the_request_ended() {
    let limit = user_policy("limit: 9, unit: day, controller: app");
    let weir = Weir::serve(&format!("controllers: [{{name: app}}]\n{limit}"));
    let reply = post(&weir.http, "/json", &json_request("user=a")).await.json();
    let release = async |outcome| {
        let body = json!({"lease": reply["dynamicMetadata"]["lease"], "outcome": outcome});
        post(&weir.http, "/v1/release", &body.to_string()).await
    };
    let refused = release("late").await;
    assert_eq!(refused.status, 400);
    assert_contains(&refused.body, &["ok, failed or abandoned"]);
    assert_eq!(release("Abandoned").await.json()["released"], true);
    assert_eq!(release("ok").await.json()["released"], false);
}

#[tokio::test]
async fn a_waiter_is_refused_before_its_deadline() {
    let weir = Weir::serve(&user_policy("algorithm: concurrency, limit: 1, max_wait: 1m"));
    assert!(weir.admits("user=a").await);
    let mut call = tonic::Request::new(request("user=a"));
    call.set_timeout(Duration::from_secs(1));
    assert_eq!(
        weir.client().await.should_rate_limit(call).await.unwrap().get_ref().overall_code(),
        Code::OverLimit
    );
}

#[tokio::test]
async fn load_is_reported_by_grpc_http_or_the_command() {
    let controller = |name| {
        format!(
            "{{name: {name}, law: step, step: 90, interval: 100ms, min_rate: 10, max_rate: 100}}"
        )
    };
    let weir = Weir::serve(&format!(
        "{{domain: test, controllers: [{}]}}",
        ["a", "b", "c"].map(controller).join(",")
    ));
    let mut limiter = LimiterClient::new(weir.channel().await);
    let report = |load| ReportLoadRequest {
        domain: "test".into(),
        controller: "a".into(),
        load: Some(load),
        ..Default::default()
    };
    let by_http = async |load: &str| {
        post(
            &weir.http,
            "/v1/load",
            &format!(r#"{{"domain":"test","controller":"b","load":{load}}}"#),
        )
        .await
    };
    let by_command = |name, load| {
        run(command().args(["report", "test", name, "--load", load, "--grpc", &weir.grpc]))
    };

    eventually("gRPC moves the rate", async || {
        limiter.report_load(report(500.0)).await.unwrap().get_ref().rate == 10.0
    })
    .await;
    eventually("HTTP moves the rate", async || by_http("500").await.json()["rate"] == 10.0).await;
    eventually("the command moves the rate", async || {
        by_command("c", "500").stdout.contains(" 10.0 ")
    })
    .await;

    assert_eq!(
        limiter.report_load(report(f64::NAN)).await.unwrap_err().code(),
        tonic::Code::InvalidArgument
    );
    for bad in ["-1", r#""NaN""#, "null", "1e999"] {
        assert_eq!(by_http(bad).await.status, 400, "{bad}");
    }
    for (failed, cause) in
        [(by_command("d", "1"), "no controller"), (by_command("c", "-1"), "not negative")]
    {
        assert_eq!(failed.code, 2);
        assert_contains(&failed.stderr, &[cause]);
    }
}
