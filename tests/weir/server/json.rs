//! The HTTP listener.

use serde_json::json;

use super::THREE;
use crate::support::http::{get, post, send};
use crate::support::user_policy;
use crate::support::weir::{Weir, json_request};

#[tokio::test]
async fn answers_200_then_429_on_the_counters_that_grpc_uses() {
    let weir = Weir::serve(&user_policy(THREE));
    assert_eq!(get(&weir.http, "/healthcheck", &[]).await.body, "OK");
    let first = post(&weir.http, "/json", &json_request("user=ann")).await;
    let limit = json!({"requestsPerUnit": 3, "unit": "DAY"});
    let status = json!({"code": "OK", "currentLimit": limit, "limitRemaining": 2, "durationUntilReset": "86400s"});
    assert_eq!(first.json(), json!({"overallCode": "OK", "statuses": [status]}));
    assert_eq!((first.status, first.header("content-type")), (200, Some("application/json")));
    assert!(weir.admits("user=ann user=ann").await);
    let refused = post(&weir.http, "/json", &json_request("user=ann")).await;
    assert_eq!((refused.status, &refused.json()["overallCode"]), (429, &json!("OVER_LIMIT")));
}

#[tokio::test]
async fn a_plain_limit_sends_retry_after_only_as_a_real_header() {
    let weir = Weir::serve(&user_policy("requests_per_unit: 1, unit: year"));
    assert!(weir.admits("user=ann").await);
    let refused = post(&weir.http, "/json", &json_request("user=ann")).await;
    let wait = format!("{}s", refused.header("retry-after").unwrap());
    assert_eq!(
        (refused.status, &refused.json()["statuses"][0]["durationUntilReset"]),
        (429, &json!(wait))
    );
    assert_eq!(refused.json().get("responseHeadersToAdd"), None);
}

#[tokio::test]
async fn reads_every_spelling_that_proto3_json_allows() {
    let weir = Weir::serve(&user_policy(THREE));
    for (user, fields, remaining) in [
        ("a", r#""hitsAddend": "2""#, 1),
        ("b", r#""hits_addend": 2.0, "limit": null, "is_negative_hits": null"#, 1),
        ("c", r#""hitsAddend": 0"#, 3),
        ("d", r#""hitsAddend": null"#, 2),
        ("a", r#""isNegativeHits": true"#, 2),
        ("e", r#""limit": {"requests_per_unit": "9", "unit": 7, "unitMultiplier": 2}"#, 8),
        ("f", r#""limit": {"requestsPerUnit": 9, "unit": "HOUR"}"#, 8),
    ] {
        let body = format!(
            "\u{feff}{{\"domain\": \"test\", \"descriptors\": [{{\"entries\": [{{\"key\": \"user\", \"value\": \"{user}\"}}], {fields}}}]}}\r\n"
        );
        assert_eq!(
            post(&weir.http, "/json", &body).await.json()["statuses"][0]["limitRemaining"],
            remaining,
            "{fields}"
        );
    }
}

#[tokio::test]
async fn tells_a_caller_that_waits_its_delay() {
    let weir =
        Weir::serve(&user_policy("algorithm: leaky_bucket, limit: 2, window: 1h, wait: caller"));
    let reply = post(&weir.http, "/json", &json_request("user=a user=a")).await.json();
    assert_eq!(reply["dynamicMetadata"]["delay_ms"], 1_800_000.0);
    assert_eq!(
        reply["requestHeadersToAdd"],
        json!([{"key": "x-envoy-fault-delay-request", "value": "1800000"}])
    );
}

#[tokio::test]
async fn another_sites_page_cannot_spend_a_limit() {
    let weir = Weir::serve(&user_policy(THREE));
    let body = json_request("user=ann");
    for (origin, host) in [
        ("http://evil.example", weir.http.as_str()),
        ("null", &weir.http),
        ("http://evil.example", "evil.example"),
    ] {
        let headers = [("origin", origin.as_bytes()), ("host", host.as_bytes())];
        assert_eq!(send(&weir.http, "POST /json", &headers, body.as_bytes()).await.status, 403);
    }
    assert_eq!(weir.ask("user=ann").await.statuses[0].limit_remaining, 2);
}
