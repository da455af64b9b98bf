use envoy_types::pb::ratelimit::config::ratelimit::v3::RateLimitDescriptor;

use super::{ratelimit, start};
use crate::support::ads::{Ads, rule};
use crate::support::message;
use crate::support::weir::{Weir, command, json_request, request};
use crate::support::{assert_contains, directory, eventually, free_port, http, traffic::Traffic};

/// `weir serve` on a new ADS server.
fn follow(flags: &str) -> (Weir, Ads) {
    let port = free_port();
    let words = format!(
        "serve --xds 127.0.0.1:{port} --grpc 127.0.0.1:0 --http 127.0.0.1:0 --admin 127.0.0.1:0 {flags}"
    );
    let ads = Ads::start(port, None);
    (Weir::spawn(command().args(words.split_whitespace())).unwrap(), ads)
}

async fn limit_of(weir: &Weir, descriptor: &str) -> serde_json::Value {
    http::post(&weir.admin, "/v1/usage", &json_request(descriptor)).await.json()["descriptors"][0]["limits"][0].clone()
}

#[tokio::test]
async fn a_bad_update_is_nacked_with_its_path_and_changes_nothing() {
    let (weir, ads) = follow("");
    let early = weir.client().await.should_rate_limit(request("user=ann")).await;
    assert_eq!(early.unwrap_err().code(), tonic::Code::Unavailable);
    assert_eq!(http::get(&weir.http, "/healthcheck", &[]).await.status, 500);
    ads.push("1", vec![("test", vec![rule("user", "", 1)])]).await;
    assert_eq!(http::get(&weir.http, "/healthcheck", &[]).await.status, 200);
    assert!(weir.admits("user=ann").await);

    let mut bad = rule("user", "", 9);
    bad.rate_limit.as_mut().unwrap().unit = 42;
    let nested =
        message!(RateLimitDescriptor { descriptors: vec![bad], ..rule("route", "api", 1) });
    let nack = ads.push("2", vec![("test", vec![rule("user", "", 9), nested])]).await;
    assert_eq!(nack.version_info, "1");
    assert_contains(&nack.error_detail.unwrap().message, &["route=api > user", "42"]);
    assert!(!weir.admits("user=ann").await);

    assert_eq!(ads.push("3", vec![]).await.version_info, "3");
    assert!(weir.admits("user=ann").await, "a domain that is left out is deleted");
}

#[tokio::test]
async fn it_keeps_its_policy_through_an_outage_and_subscribes_afresh() {
    let (weir, ads) = follow("");
    ads.push("1", vec![("test", vec![rule("user", "", 1)])]).await;
    assert!(weir.admits("user=ann").await);
    ads.hang_up();
    assert!(!weir.admits("user=ann").await);
    ads.push("1", vec![("test", vec![rule("user", "", 2), rule("org", "", 0)])]).await;
    assert!(!weir.admits("org=acme").await);
    let versions: Vec<_> = ads.requests().into_iter().map(|request| request.version_info).collect();
    assert_eq!(versions, ["", "1", "", "1"]);
}

#[tokio::test]
async fn an_overlay_and_a_default_give_rules_algorithms() {
    let overlay = |algorithm| {
        format!("rules: [{{match: 'rule-*-match-0', rate_limit: {{algorithm: {algorithm}}}}}]")
    };
    let files = directory([("overlay.yaml", overlay("token_bucket").as_str())]);
    let path = files.path().join("overlay.yaml");
    let (weir, ads) =
        follow(&format!("--default-algorithm sliding_counter --xds-overlay {}", path.display()));
    ads.push("1", vec![("test", vec![rule("rule-3-match-0", "", 5), rule("user", "", 5)])]).await;
    assert_eq!(limit_of(&weir, "rule-3-match-0=a").await["algorithm"], "token_bucket");
    assert_eq!(limit_of(&weir, "user=a").await["algorithm"], "sliding_counter");

    std::fs::write(&path, overlay("sliding_log")).unwrap();
    eventually("the overlay is read again", async || {
        limit_of(&weir, "rule-3-match-0=a").await["algorithm"] == "sliding_log"
    })
    .await;

    ads.go_away();
    eventually("the stream is down", async || weir.status().await["xds"]["error"].is_string())
        .await;
    std::fs::write(&path, overlay("sliding_window")).unwrap();
    eventually("the overlay needs no stream", async || {
        limit_of(&weir, "rule-3-match-0=a").await["algorithm"] == "sliding_window"
    })
    .await;
    let loads = weir.status().await["reload"]["successes"].as_u64();
    weir.signal("HUP");
    eventually("SIGHUP reloads it", async || {
        weir.status().await["reload"]["successes"].as_u64() > loads
    })
    .await;

    std::fs::write(&path, overlay("tokn_bucket")).unwrap();
    let variables = format!(
        "CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_SERVER_URL=127.0.0.1:{} WEIR_XDS_OVERLAY={}",
        free_port(),
        path.display()
    );
    assert_contains(
        &Weir::spawn(&mut ratelimit(&variables)).err().unwrap(),
        &["overlay.yaml:1:", "token_bucket"],
    );
}

#[tokio::test]
async fn ten_thousand_rules_arrive_under_load_and_no_call_fails() {
    let (weir, ads) = follow("");
    ads.push("1", vec![("test", vec![rule("user", "", 5)])]).await;
    let traffic = Traffic::start(&weir.channel().await, "user=ann", 8);
    eventually("the limit is used up", async || {
        limit_of(&weir, "user=ann").await["remaining"] == 0
    })
    .await;
    let rules = (0..10_000)
        .map(|number| rule("route", &number.to_string(), 0))
        .chain([rule("user", "", 5)]);
    assert_eq!(ads.push("2", vec![("test", rules.collect())]).await.error_detail, None);
    assert!(!weir.admits("route=9999").await);
    let tally = traffic.stop().await;
    assert_eq!((tally.admitted, tally.failures.len()), (5, 0), "{tally:?}");
}

#[tokio::test]
async fn health_can_wait_for_the_first_policy() {
    let port = free_port();
    let ads = Ads::start(port, None);
    let weir = start(&format!(
        "CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_SERVER_URL=127.0.0.1:{port} HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED=true"
    ));
    assert_ne!(http::get(&weir.http, "/healthcheck", &[]).await.status, 200);
    ads.push("1", vec![("test", vec![rule("user", "", 5)])]).await;
    assert_eq!(http::get(&weir.http, "/healthcheck", &[]).await.status, 200);
}

#[tokio::test]
async fn the_server_and_the_metadata_may_be_written_as_the_reference_takes_them() {
    for host in ["127.0.0.1", "passthrough:///127.0.0.1", "dns:localhost", ""] {
        let port = free_port();
        let ads = Ads::start(port, None);
        let _weir = start(&format!(
            "CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_SERVER_URL={host}:{port}
            CONFIG_GRPC_XDS_NODE_METADATA=key1:val1,key2=val2 CONFIG_GRPC_XDS_CLIENT_TLS_KEY=/absent"
        ));
        let metadata = ads.push("1", vec![]).await.node.unwrap().metadata.unwrap();
        assert_eq!(metadata.fields.keys().collect::<Vec<_>>(), ["key2"]);
    }
}

#[tokio::test]
async fn an_overlay_gives_rules_a_prefix_and_a_fold() {
    let overlay = "rules:
- {match: '*', rate_limit: {algorithm: sliding_log}}
- {match: ip, prefix: {v4: 24}}
- {match: 'path=*', fold: [case, trailing_slash]}";
    let files = directory([("overlay.yaml", overlay)]);
    let (weir, ads) = follow(&format!("--xds-overlay {}/overlay.yaml", files.path().display()));
    ads.push("1", vec![("test", vec![rule("ip", "", 1), rule("path", "/login", 1)])]).await;
    assert!(weir.admits("ip=192.0.2.1 path=/login").await);
    assert!(!weir.admits("ip=192.0.2.2:80").await && !weir.admits("path=/LOGIN/").await);
}
