use serde_json::{Value, json};

use super::per_day;
use crate::support::http::{get, post, send};
use crate::support::weir::{Weir, command, json_request, run};
use crate::support::{assert_contains, directory, eventually, policy, user_policy};

const RULES: &str = "- {key: user, rate_limit: {algorithm: token_bucket, limit: 20, unit: year, burst: 2}}
- {key: key, rate_limits: [{name: hourly, algorithm: sliding_log, limit: 5, unit: hour}, {name: open, algorithm: concurrency, limit: 1}]}
- {key: header, descriptors: [{key: PATH, value: /x, rate_limit: {limit: 1, unit: year}}]}
- {key: big, quota_mode: true, rate_limit: {requests_per_unit: 1, unit: year}}
- {key: small, quota_mode: true, rate_limit: {requests_per_unit: 2, unit: year}}";

async fn admin(weir: &Weir, path: &str, descriptors: &str) -> Value {
    post(&weir.admin, path, &json_request(descriptors)).await.json()
}

fn cli(weir: &Weir, arguments: &str) -> String {
    let finished = run(command().args(arguments.split(' ')).env("WEIR_ADMIN", &weir.admin));
    assert_eq!(finished.code, if finished.stderr.is_empty() { 0 } else { 2 });
    finished.stdout + &finished.stderr
}

#[tokio::test]
async fn usage_charges_nothing_and_reset_clears_one_key() {
    let weir = Weir::serve(&policy(RULES));
    assert!(weir.admits("user=a user=a user=b user=b key=k").await);
    for _ in 0..2 {
        let usage = admin(&weir, "/v1/usage", "key=k").await;
        let limits = usage["descriptors"][0]["limits"].as_array().unwrap().iter();
        let limits: Vec<_> =
            limits.map(|it| json!([it["name"], it["used"], it["remaining"], it["over"]])).collect();
        assert_eq!(limits, [json!(["hourly", 1, 4, false]), json!(["open", 1, 0, true])]);
    }
    assert_contains(
        &cli(&weir, "usage test user=a other=1"),
        &["user=a\n  20 per 365d, token_bucket: 2 used, 0 left", "no limit applies"],
    );
    assert_contains(&cli(&weir, "reset test user=a key=k"), &["0 used, 2 left"]);
    assert_eq!([weir.admits("user=a key=k").await, weir.admits("user=b").await], [true, false]);
}

#[tokio::test]
async fn explain_says_where_matching_stopped_and_why_a_call_passes() {
    let weir = Weir::serve(&policy(RULES));
    for (descriptor, problem, nearest) in [
        ("PATH=/x", "needs an entry `header` before it", "header > PATH=/x"),
        ("header=h", "an entry `PATH` is missing", "header > PATH=/x"),
        ("header=h,PATH=/y", "entry 2, `PATH=/y`, matches no rule", "header > PATH=/x"),
        ("user=a,more=1", "one too many", "user"),
        ("User=a", "matches no rule", "user"),
    ] {
        let explained = &admin(&weir, "/v1/explain", descriptor).await["descriptors"][0];
        assert_contains(explained["problem"].as_str().unwrap(), &[problem]);
        assert_eq!(explained["nearest"], nearest);
    }
    let other_domain =
        post(&weir.admin, "/v1/explain", &json_request("user=a").replace("test", "tests"))
            .await
            .json();
    assert_eq!(other_domain["descriptors"][0]["nearest"], "test");

    assert!(weir.admits("PATH=/x big=1 small=1").await);
    assert_contains(
        &weir.metrics().await,
        &["weir_unmatched_descriptors_total{domain=\"test\"} 1"],
    );
    let explained = admin(&weir, "/v1/explain", "big=1 small=1").await;
    assert_eq!(
        (&explained["admitted"], &explained["descriptors"][0]["rule"]),
        (&json!(true), &json!("big"))
    );
    assert_contains(explained["note"].as_str().unwrap(), &["quota mode"]);
    assert_eq!(
        [weir.admits("big=1 small=1").await, weir.admits("big=1 small=1").await],
        [true, false]
    );
}

#[tokio::test]
async fn an_override_resizes_one_key_keeps_its_use_and_outlives_a_reload() {
    let weir = Weir::serve(&policy(RULES));
    assert!(weir.admits("user=a user=a user=b user=b").await);
    assert_eq!(cli(&weir, "override set test user=a 50"), "test user=a: 50\n");
    weir.signal("HUP");
    eventually("it reloads", async || weir.status().await["reload"]["successes"] == 2).await;
    let status = weir.ask("user=a").await.statuses.remove(0);
    assert_eq!(
        (status.current_limit.unwrap().requests_per_unit, status.limit_remaining),
        (50, 2),
        "the burst grows with the limit"
    );
    assert!(!weir.admits("user=b").await);
    assert_eq!(cli(&weir, "override list"), "test user=a: 50\n");
    assert_eq!(cli(&weir, "override remove test user=a"), "removed\n");
    assert!(!weir.admits("user=a").await);

    assert_contains(
        &cli(&weir, "override set test key=k 0 --name hourly --expires-in 2s"),
        &["(hourly): 0 until"],
    );
    assert!(!weir.admits("key=k").await);
    eventually("it expires", async || weir.admits("key=k").await).await;
    assert_eq!(cli(&weir, "override list"), "");
    for (bad, cause) in [
        ("key=k 1", "hourly, open"),
        ("nobody=1 1", "no limit applies"),
        ("user=a 1 --expires-in soon", "duration"),
    ] {
        assert_contains(&cli(&weir, &format!("override set test {bad}")), &[cause]);
    }
}

#[tokio::test]
async fn other_sites_and_other_machines_are_kept_out() {
    let weir = Weir::serve(&per_day(1));
    let own = format!("http://{}", weir.admin);
    for (header, value, status) in [
        ("origin", own.as_str(), 200),
        ("host", "localhost:1", 200),
        ("origin", "http://evil.example", 403),
        ("host", "evil.example", 403),
    ] {
        assert_eq!(
            get(&weir.admin, "/v1/status", &[(header, value.as_bytes())]).await.status,
            status,
            "{value}"
        );
    }
    assert_eq!(get(&weir.admin, "/v1/reset", &[]).await.status, 405);
    assert_eq!(send(&weir.http, "POST /v1/reset", &[], b"").await.status, 404);

    let files = directory([("policy", per_day(1).as_str()), ("token", "\u{feff}s3cret\r\n")]);
    let (policy, token) =
        (files.path().join("policy"), files.path().join("token").display().to_string());
    assert_contains(
        &Weir::start(&policy, &[("WEIR_ADMIN", "0.0.0.0:0")]).err().unwrap(),
        &["WEIR_ADMIN_TOKEN"],
    );
    let weir =
        Weir::start(&policy, &[("WEIR_ADMIN_TOKEN_FILE", &token), ("LOG_LEVEL", "debug")]).unwrap();
    for (offered, status) in
        [("", 401), ("Bearer s3cre", 401), ("Basic s3cret", 401), ("bearer s3cret", 200)]
    {
        let headers = [("authorization", offered.as_bytes()), ("host", b"weir.example")];
        assert_eq!(get(&weir.admin, "/v1/status", &headers).await.status, status);
    }
    assert_contains(&cli(&weir, "usage test user=a"), &["needs the admin token"]);
    assert_contains(
        &cli(&weir, &format!("usage test user=a --admin-token-file {token}")),
        &["1 left"],
    );
    assert!(!weir.log().contains("s3cret"));
}

#[tokio::test]
async fn rules_count_what_shadow_mode_admits_as_admitted() {
    for (shadow, expected) in [("false", [1, 2, 0]), ("true", [3, 0, 2])] {
        let weir = Weir::serve_with(
            &user_policy("limit: 1, window: 1d, align: first_hit"),
            &[("SHADOW_MODE", shadow)],
        );
        for _ in 0..3 {
            weir.ask(&format!("user={}", "a".repeat(101))).await;
        }
        let rule = &get(&weir.admin, "/v1/rules", &[]).await.json()["rules"][0];
        assert_eq!(
            ["admitted", "refused", "shadowed"].map(|name| rule[name].as_u64().unwrap()),
            expected
        );
        if shadow == "false" {
            assert_eq!(
                weir.status().await["most_refused"][0]["descriptor"],
                format!("user={}…", "a".repeat(100))
            );
        }
    }
}
