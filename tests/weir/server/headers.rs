//! What clients are told is true, and is about limits that are enforced.

use serde_json::Value;

use crate::support::envoy::{Envoy, on_each_envoy};
use crate::support::weir::{Weir, command, json_request, run};
use crate::support::{assert_contains, free_port, http::post, policy};

/// The headers that a reply adds, without the times.
async fn added(weir: &Weir, descriptors: &str) -> (Value, Vec<String>) {
    let reply = post(&weir.http, "/json", &json_request(descriptors)).await.json();
    let headers = reply["responseHeadersToAdd"].as_array().into_iter().flatten();
    let text =
        |it: &Value| format!("{} {}", it["key"].as_str().unwrap(), it["value"].as_str().unwrap());
    let headers = headers.map(text).filter(|it| !it.contains("Reset")).collect();
    (reply, headers)
}

#[tokio::test]
async fn a_shadow_limit_is_shown_to_clients_only_if_it_is_plain() {
    let rules = policy(
        "- {key: user, rate_limit: {requests_per_unit: 50, unit: year}}
- {key: trial, shadow_mode: true, rate_limit: {algorithm: sliding_log, limit: 2, unit: year}}
- {key: plain, shadow_mode: true, rate_limit: {requests_per_unit: 3, unit: year}}
- {key: named, rate_limit: {algorithm: sliding_log, limit: 4, unit: year}}",
    );
    for (global, named) in [("false", 4), ("true", 50)] {
        let weir = Weir::serve_with(
            &rules,
            &[("LIMIT_RESPONSE_HEADERS_ENABLED", "true"), ("SHADOW_MODE", global)],
        );
        for (other, limit) in [("trial", 50), ("plain", 3), ("named", named)] {
            let (reply, headers) = added(&weir, &format!("user={other} {other}=a")).await;
            assert_eq!(
                headers,
                [format!("RateLimit-Limit {limit}"), format!("RateLimit-Remaining {}", limit - 1)]
            );
            assert_eq!(reply["statuses"][1]["currentLimit"].is_object(), limit != 50, "{reply}");
        }
        let asked = run(command().args(["ask", "test", "trial=b", "--grpc", &weir.grpc])).stdout;
        assert_contains(&asked, &["trial=b: 1 left, in shadow mode"]);
    }
}

#[tokio::test]
async fn each_window_of_a_rule_gets_its_headers_with_its_whole_size() {
    let rules = "- {key: user, rate_limits: [{name: a, limit: 5, unit: week}, {name: b, limit: 30000000000, unit: year}]}";
    let weir = Weir::serve_with(&policy(rules), &[("LIMIT_PER_UNIT_HEADERS_ENABLED", "true")]);
    let expected = [
        "Limit-Weeks 5",
        "Remaining-Weeks 4",
        "Limit-Years 30000000000",
        "Remaining-Years 29999999999",
    ];
    assert_eq!(added(&weir, "user=a").await.1, expected.map(|it| format!("RateLimit-{it}")));
}

#[tokio::test]
async fn retry_after_comes_with_any_limit_that_is_not_plain_if_waiting_helps() {
    let weir = Weir::serve(&policy(
        "- {key: user, rate_limit: {limit: 2, unit: year, align: calendar, charge: admitted}}",
    ));
    let costing = async |cost: u32| {
        let call = json_request("user=a").replacen('{', &format!(r#"{{"hitsAddend":{cost},"#), 1);
        let response = post(&weir.http, "/json", &call).await;
        let in_reply = response.json()["responseHeadersToAdd"][0]["key"] == "retry-after";
        (response.status, response.header("retry-after").is_some(), in_reply)
    };
    assert_eq!(costing(3).await, (429, false, false));
    assert_eq!(costing(2).await, (200, false, false));
    assert_eq!(costing(2).await, (429, true, true));
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn every_envoy_states_only_true_windows_and_valid_names() {
    let rules = r#"domain: demo
descriptors:
- {key: user, value: several, rate_limit: {limit: 2, window: 15m}}
- {key: user, value: month, rate_limit: {limit: 2, unit: month, align: calendar}}
- {key: user, value: year, rate_limit: {limit: 2, unit: year, align: calendar}}
- {key: user, value: quoted, rate_limit: {name: 'a"b\', limit: 2, window: 1h}}
- {key: user, value: trial, shadow_mode: true, rate_limit: {limit: 2, window: 1h}}"#;
    let stated = async |variables: &[(&str, &str)]| {
        let weir = Weir::serve_with(rules, variables);
        let envoy = Envoy::start(&Envoy::config("quickstart"), &weir.grpc, free_port()).await;
        let mut all = Vec::new();
        for user in ["several", "month", "year", "quoted", "trial"] {
            let response = envoy.get("/", &[("x-user", user.as_bytes())]).await;
            all.push(response.header("x-ratelimit-limit").unwrap_or_default().to_owned());
        }
        all
    };
    on_each_envoy(async |_| {
        assert_eq!(stated(&[]).await, ["2", "2", "2", r#"2, 2;w=3600;name="a\"b\\""#, ""])
    })
    .await;
    assert_eq!(stated(&[("WEIR_ENVOY_UNIT_MULTIPLIER", "true")]).await[..2], ["2, 2;w=900", "2"]);
}
