use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::weir::{Weir, json_request};
use crate::support::{assert_contains, eventually, http, policy};

const RULES: &str = r#"- {key: user, detailed_metric: true, rate_limit: {limit: 1, unit: year}}
- {key: "odd\"\\\n", shadow_mode: true, rate_limit: {limit: 0, unit: year, controller: c}}
- key: route
  descriptors:
  - {key: masked_remote_address, value: 0.0.0.0/0, rate_limit: {requests_per_unit: 5, unit: year}}
controllers: [{name: c, signal: utilization, max_rate: 100}, {name: app}]"#;

async fn busy() -> Weir {
    let weir = Weir::serve_with(
        &policy(RULES),
        &[("USE_PROMETHEUS", "true"), ("PROMETHEUS_ADDR", "127.0.0.1:0")],
    );
    for descriptors in ["user=a", "user=a", "user=b", "odd\"\\\n=1", "nobody=1"]
        .into_iter()
        .chain(["route=r,masked_remote_address=0.0.0.0/0"; 7])
    {
        weir.ask(descriptors).await;
    }
    http::post(&weir.http, "/json", &json_request("a=1").replace("test", "unknown")).await;
    http::post(&weir.http, "/json", "{}").await;
    weir
}

#[tokio::test]
async fn metrics_count_what_happened() {
    let weir = busy().await;
    let ours = [
        r#"weir_decisions_total{domain="test",rule="user",result="ok"} 2"#,
        r#"weir_decisions_total{domain="test",rule="user",result="over_limit"} 1"#,
        r#"weir_decisions_total{domain="test",rule="odd\"\\\n",result="shadow"} 1"#,
        r#"weir_unmatched_descriptors_total{domain="test"} 1"#,
        r#"weir_unmatched_descriptors_total{domain=""} 1"#,
        r#"weir_call_duration_seconds_count{protocol="grpc"} 12"#,
        r#"weir_call_duration_seconds_count{protocol="http"} 1"#,
        r#"weir_controller_rate{domain="test",controller="c"} 100"#,
        r#"weir_controller_target{domain="test",controller="c"} 0.9"#,
        "weir_invalid_requests_total 1",
        "weir_evictions_total 0",
    ];
    assert_contains(&weir.metrics().await, &ours);
    let theirs = http::get(weir.ratelimit_metrics.as_ref().unwrap(), "/metrics", &[]).await.body;
    for (stat, count) in
        [("total_hits", 7), ("within_limit", 5), ("near_limit", 1), ("over_limit", 2)]
    {
        let labels = r#"domain="test",key1="route",key2="masked_remote_address_0_0_0_0/0""#;
        assert_contains(
            &theirs,
            &[&format!("ratelimit_service_rate_limit_{stat}{{{labels}}} {count}\n")],
        );
    }
    assert_contains(
        &theirs,
        &[r#"ratelimit_service_rate_limit_total_hits{domain="test",key1="user_a"} 2"#],
    );
}

#[tokio::test]
async fn a_controller_of_requests_in_flight_has_gauges_of_its_own() {
    let rules = "- {key: user, rate_limit: {limit: 9, unit: day, controller: app}}";
    let weir = Weir::serve(&(policy(rules) + "controllers: [{name: app}]"));
    assert!(weir.admits("user=a").await);
    let gauge =
        |name: &str| format!(r#"weir_controller_{name}{{domain="test",controller="app"}} "#);
    eventually("it counts", async || weir.metrics().await.contains(&(gauge("in_flight") + "1\n")))
        .await;
    let metrics = weir.metrics().await;
    for name in ["in_flight_limit", "abandoned_ratio", "failed_ratio", "demand", "silent"] {
        assert_contains(&metrics, &[&gauge(name)]);
    }
    for name in ["rate", "reporters", "target", "signal"] {
        assert!(!metrics.contains(&gauge(name)), "{name}");
    }
}

#[tokio::test]
async fn callers_cannot_create_series_without_bound() {
    let weir = busy().await;
    for round in 0..4 {
        weir.ask(
            &(0..1_000).map(|user| format!("user={round}-{user}")).collect::<Vec<_>>().join(" "),
        )
        .await;
    }
    let theirs = http::get(weir.ratelimit_metrics.as_ref().unwrap(), "/metrics", &[]).await.body;
    assert_eq!(theirs.matches("total_hits{domain=\"test\",key1=\"user").count(), 2_001);
    assert_contains(
        &weir.metrics().await,
        &[r#"rule="user",result="ok"} 4002"#, "weir_unlabelled_values_total 2002"],
    );
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics() {
    let metrics = busy().await.metrics().await;
    let mut promtool =
        Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}

#[tokio::test]
async fn hidden_characters_are_escaped_in_labels_and_the_status() {
    let rules = "- {key: \"a\\u202eb\", detailed_metric: true, rate_limit: {limit: 0, unit: day}}";
    let variables = [("USE_PROMETHEUS", "true"), ("PROMETHEUS_ADDR", "127.0.0.1:0")];
    let weir = Weir::serve_with(&policy(rules), &variables);
    weir.ask("a\u{202e}b=c\u{2066}\u{200b}\u{2028}d").await;
    let theirs = http::get(weir.ratelimit_metrics.as_ref().unwrap(), "/metrics", &[]).await.body;
    for text in [weir.metrics().await, theirs, weir.status().await["most_refused"].to_string()] {
        assert!(text.is_ascii(), "{text}");
        assert_contains(&text, &[r"a\\xe2\\x80\\xaeb"]);
    }
}

#[tokio::test]
async fn logs_that_are_merged_for_want_of_memory_are_counted() {
    let limit = "algorithm: sliding_log, limit: 1000, unit: day";
    let weir =
        Weir::serve_with(&crate::support::user_policy(limit), &[("WEIR_MAX_MEMORY", "1MiB")]);
    let users: Vec<_> = (0..1_000).map(|user| format!("user={user}")).collect();
    for _ in 0..70 {
        assert!(weir.admits(&users.join(" ")).await);
    }
    let metrics = weir.metrics().await;
    assert_contains(&metrics, &["\nweir_log_merges_total ", "weir_evictions_total 0"]);
    assert!(!metrics.contains("weir_log_merges_total 0"));
}
