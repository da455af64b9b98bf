//! What replicas share.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;

use super::{admitted, fallbacks, replica};
use crate::support::http::post;
use crate::support::redis::Deployment;
use crate::support::weir::{command, json_request, run};
use crate::support::{eventually, policy, user_policy};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn three_replicas_on_one_hot_key_admit_exactly_the_limit() {
    let limits = [
        "fixed_window, unit: year",
        "sliding_log, unit: year",
        "sliding_counter, unit: year",
        "sliding_window, unit: year",
        "token_bucket, unit: year",
        "leaky_bucket, unit: year, queue: 999, wait: caller",
        "concurrency, lease: 1h",
    ];
    let rules: String = limits
        .iter()
        .enumerate()
        .map(|(key, limit)| {
            format!("- {{key: k{key}, rate_limit: {{limit: 1000, algorithm: {limit}}}}}\n")
        })
        .collect();
    for store in [Deployment::single(), Deployment::cluster(false)] {
        let replicas = [(); 3].map(|()| replica(&store.url, &policy(&rules)));
        for (key, limit) in limits.iter().enumerate() {
            let descriptor = format!("k{key}=hot");
            let each =
                join_all(replicas.iter().map(|weir| admitted(weir, &descriptor, 5_000, 50))).await;
            assert!(
                each.iter().sum::<usize>() == 1_000 && each.iter().all(|it| *it > 0),
                "{limit} on {}: {each:?}",
                store.url
            );
        }
        assert_eq!(join_all(replicas.iter().map(fallbacks)).await, [0; 3]);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_spreads_keys_that_all_expire_and_a_refusal_leaves_nothing_charged() {
    let cluster = Deployment::cluster(false);
    let weir = replica(&cluster.url, &policy(
        "- {key: user, rate_limits: [{name: a, limit: 5, unit: year}, {name: b, algorithm: token_bucket, limit: 5, unit: year}, {name: c, algorithm: concurrency, limit: 5}]}
- {key: blocked, rate_limit: {limit: 0, unit: year}}",
    ));
    let users: Vec<_> = (0..100).map(|user| format!("user={}{user}", "x".repeat(500))).collect();
    assert!(weir.admits(&users.join(" ")).await);
    assert!(!weir.admits(&format!("{} blocked=1", users.join(" "))).await);
    let usage = post(&weir.admin, "/v1/usage", &json_request(&users.join(" "))).await.json();
    let limits = usage["descriptors"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["limits"].as_array().unwrap());
    assert_eq!(limits.filter(|limit| limit["used"] == 1).count(), 300);
    for node in &cluster.servers {
        let keys: Vec<String> = node.run("KEYS *");
        assert!(keys.len() > 50, "{}", keys.len());
        assert!(keys.iter().all(|key| key.starts_with("weir:v1:{")
            && (key.len() == 34 || key.ends_with("}lease-secret"))
            && node.run::<i64>(&format!("PTTL {key}")) > 0));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn leases_overrides_usage_and_reset_cross_replicas() {
    let mut redis = Deployment::single();
    let rules = policy(
        "- {key: user, rate_limit: {limit: 1, unit: year}}\n- {key: open, rate_limit: {algorithm: concurrency, limit: 1, max_wait: 20s}}",
    );
    let [a, b] = [(); 2].map(|()| replica(&redis.url, &rules));
    let lease = json!({"lease": post(&a.http, "/json", &json_request("open=1")).await.json()["dynamicMetadata"]["lease"]}).to_string();
    let release = async |weir: &crate::support::weir::Weir| {
        post(&weir.http, "/v1/release", &lease).await.json()["released"].clone()
    };
    assert_eq!(tokio::join!(a.admits("open=1"), release(&b)), (true, json!(true)));
    assert_eq!(release(&a).await, false);

    assert!(a.admits("user=x").await && !b.admits("user=x").await);
    assert_eq!(post(&b.admin, "/v1/reset", &json_request("user=x")).await.status, 200);
    assert!(a.admits("user=x").await);
    let edit = |words: &str| {
        assert_eq!(run(command().args(words.split(' ')).env("WEIR_ADMIN", &a.admin)).code, 0)
    };
    let limit_on = async |weir: &crate::support::weir::Weir| {
        weir.ask("user=x").await.statuses[0].current_limit.as_ref().unwrap().requests_per_unit
    };
    edit("override set test user=x 1000");
    eventually("the other has it", async || limit_on(&b).await == 1_000).await;

    redis.servers[0].restart();
    eventually("it is written back", async || redis.servers[0].says("KEYS *", "overrides")).await;
    assert_eq!(limit_on(&replica(&redis.url, &rules)).await, 1_000);
    edit("override remove test user=x");
    eventually("the other has lost it", async || limit_on(&b).await == 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_report_to_any_replica_sets_one_total_rate() {
    let redis = Deployment::single();
    let controller = "controllers: [{name: c, law: step, step: 500, interval: 200ms, min_rate: 50, max_rate: 2000}]\n";
    let rules =
        format!("{controller}{}", user_policy("limit: 1000000, unit: second, controller: c"));
    let mut replicas: Vec<_> = (0..3).map(|_| replica(&redis.url, &rules)).collect();
    for (load, rate) in [(1e6, 50.0), (0.0, 2_000.0)] {
        let report = json!({"domain": "test", "controller": "c", "load": load}).to_string();
        eventually("all have the rate", async || {
            post(&replicas[replicas.len() - 1].http, "/v1/load", &report).await;
            join_all(replicas.iter().map(|weir| weir.status()))
                .await
                .iter()
                .all(|it| it["controllers"][0]["rate"] == rate)
        })
        .await;
        let (started, mut total) = (Instant::now(), 0);
        while started.elapsed() < Duration::from_secs(2) {
            total += join_all(replicas.iter().map(|weir| admitted(weir, "user=a", 50, 10)))
                .await
                .iter()
                .sum::<usize>();
        }
        assert!(
            total > 50 && total as f64 <= rate * (started.elapsed().as_secs_f64() + 0.3),
            "{total} at {rate}"
        );
        // The first to start has led. Another must take over.
        replicas.remove(0);
    }
}
