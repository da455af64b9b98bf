//! Redis misbehaves, under load.

use std::time::Duration;

use tokio::task::block_in_place;
use weir::proto::rate_limit_response::Code;

use super::{admitted, fallbacks, replica};
use crate::support::redis::{Deployment, Redis};
use crate::support::traffic::Traffic;
use crate::support::weir::{Weir, request};
use crate::support::{assert_contains, eventually, http, policy};

const RULES: &str =
    "- {key: busy, rate_limit: {algorithm: sliding_log, limit: 1000000, unit: year}}
- {key: one, rate_limit: {limit: 1, unit: year}}
- {key: two, rate_limit: {limit: 2, unit: year}}
- {key: hundred, rate_limit: {limit: 100, unit: year}}
- {key: open, rate_limit: {limit: 0, unit: year, on_store_failure: allow}}
- {key: closed, rate_limit: {limit: 9, unit: year, on_store_failure: deny}}";

async fn is_available(weir: &Weir) -> bool {
    weir.status().await["store"]["available"] == true
}

/// Whether what one replica admits counts on the other, on keys all over a cluster.
async fn shares(replicas: &[Weir; 2]) -> bool {
    for key in std::iter::repeat_with(|| format!("one={}", fastrand::u64(..))).take(20) {
        if !replicas[0].admits(&key).await || replicas[1].admits(&key).await {
            return false;
        }
    }
    true
}

/// Does `harm` under load. No call may fail, and counting must come to be shared again.
async fn survives(mut store: Deployment, harm: impl AsyncFnOnce(&mut Vec<Redis>, &[Weir; 2])) {
    let replicas = [(); 2].map(|()| replica(&store.url, &policy(RULES)));
    eventually("counting is shared", async || shares(&replicas).await).await;
    let traffic = Traffic::start(&replicas[0].channel().await, "busy=1 busy=2 busy=3", 8);
    harm(&mut store.servers, &replicas).await;
    eventually("counting is shared again", async || {
        shares(&replicas).await && is_available(&replicas[0]).await
    })
    .await;
    let tally = traffic.stop().await;
    assert!(tally.failures.is_empty() && tally.refused == 0, "{tally:?}");
}

async fn notices(replicas: &[Weir; 2]) {
    eventually("the outage shows", async || {
        !is_available(&replicas[0]).await && fallbacks(&replicas[0]).await > 0
    })
    .await;
    assert_contains(&replicas[0].metrics().await, &["weir_store_up 0"]);
    assert_eq!(http::get(&replicas[0].http, "/healthcheck", &[]).await.status, 200);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn frozen_killed_full_demoted_or_flushed() {
    survives(Deployment::single(), async |servers, replicas| {
        let redis = &mut servers[0];
        type Step = fn(&mut Redis);
        let harms: [(Step, Step); 4] = [
            (|it| it.signal("STOP"), |it| it.signal("CONT")),
            (Redis::kill, Redis::restart),
            (|it| it.run("CONFIG SET maxmemory 1"), |it| it.run("CONFIG SET maxmemory 0")),
            (|it| it.run("REPLICAOF 127.0.0.1 1"), |it| it.run("REPLICAOF NO ONE")),
        ];
        for (harm, mend) in harms {
            block_in_place(|| harm(redis));
            notices(replicas).await;
            block_in_place(|| mend(redis));
            eventually("counting is shared again", async || {
                shares(replicas).await && is_available(&replicas[0]).await
            })
            .await;
        }
        let before = fallbacks(&replicas[0]).await;
        redis.run::<()>("SCRIPT FLUSH");
        assert!(shares(replicas).await && fallbacks(&replicas[0]).await == before);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn a_sentinel_failover() {
    survives(Deployment::sentinels(), async |servers, replicas| {
        servers[0].kill();
        notices(replicas).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn a_cluster_failover_of_the_only_seed() {
    survives(Deployment::cluster(true), async |servers, replicas| {
        servers[0].kill();
        notices(replicas).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn a_slot_migration_loses_no_count() {
    survives(Deployment::cluster(false), async |servers, [weir, _]| {
        let keys = |server: &Redis| server.run::<Vec<String>>("KEYS *");
        let before: Vec<_> = servers.iter().flat_map(keys).collect();
        assert_eq!(admitted(weir, "hundred=a", 20, 5).await, 20);
        let is_ours = |server: &Redis, key: &String| {
            !before.contains(key)
                && server.run::<usize>(&format!("STRLEN {key}")) == 33
                && server.run::<Vec<u8>>(&format!("GETRANGE {key} 1 8")) == 20f64.to_le_bytes()
        };
        let (from, key) = servers
            .iter()
            .find_map(|server| {
                Some((server, keys(server).into_iter().find(|key| is_ours(server, key))?))
            })
            .unwrap();
        let to = servers.iter().find(|it| it.port != from.port).unwrap();
        let (slot, id) = (from.run::<u16>(&format!("CLUSTER KEYSLOT {key}")), |server: &Redis| {
            server.run::<String>("CLUSTER MYID")
        });

        to.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
        from.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
        assert_eq!(admitted(weir, "hundred=a", 20, 5).await, 20);
        for key in from.run::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1000")) {
            from.run::<()>(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", to.port));
        }
        assert_eq!(admitted(weir, "hundred=a", 20, 5).await, 20);
        [to, from]
            .iter()
            .for_each(|server| server.run(&format!("CLUSTER SETSLOT {slot} NODE {}", id(to))));
        assert_eq!((admitted(weir, "hundred=a", 100, 5).await, fallbacks(weir).await), (40, 0));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_starts_without_redis_and_each_limit_fails_its_own_way() {
    let mut redis = Redis::start("");
    redis.kill();
    let replicas = [(); 2].map(|()| replica(&redis.url(), &policy(RULES)));
    let weir = &replicas[0];
    for (descriptor, count) in
        [("open=a", 3), ("closed=a", 0), ("two=a", 2), ("two=b closed=a", 0), ("two=b", 2)]
    {
        assert_eq!(admitted(weir, descriptor, 3, 1).await, count, "{descriptor}");
    }
    let denying = Weir::serve_with(
        &policy(RULES),
        &[("WEIR_STORE", &redis.url()), ("WEIR_ON_STORE_FAILURE", "deny")],
    );
    assert!(!denying.admits("two=a").await && denying.admits("open=a").await);
    assert_eq!(
        http::post(&weir.admin, "/v1/reset", &crate::support::weir::json_request("two=a"))
            .await
            .status,
        503
    );
    redis.restart();
    eventually("counting is shared", async || shares(&replicas).await).await;
    assert_eq!([weir.admits("open=a").await, weir.admits("closed=a").await], [false, true]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stall_is_answered_within_the_deadline_and_hands_out_no_second_allowance() {
    let redis = Redis::start("");
    let weir = replica(&redis.url(), &policy(RULES));
    assert_eq!(admitted(&weir, "hundred=a", 40, 4).await, 40);
    redis.signal("STOP");
    let mut call = tonic::Request::new(request("hundred=a"));
    call.set_timeout(Duration::from_millis(400));
    assert_eq!(
        weir.client().await.should_rate_limit(call).await.unwrap().get_ref().overall_code(),
        Code::Ok
    );
    eventually("the breaker opens", async || !is_available(&weir).await).await;
    weir.admits("busy=1").await;
    assert_eq!(admitted(&weir, "hundred=a", 29, 1).await, 29);
    redis.signal("CONT");
    eventually("it is back", async || is_available(&weir).await).await;
    assert_eq!(admitted(&weir, "hundred=a", 100, 4).await, 30);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_smaller_size_erases_nothing_from_the_local_copy() {
    let mut redis = Redis::start("");
    let rules = "- {key: user, rate_limit: {algorithm: token_bucket, limit: 100, unit: year}}";
    let weir = replica(&redis.url(), &policy(rules));
    assert_eq!(admitted(&weir, "user=a", 100, 1).await, 100);
    let target = r#"{"domain": "test", "entries": [{"key": "user", "value": "a"}], "limit": 5}"#;
    for method in ["PUT", "DELETE"] {
        assert!(!weir.admits("user=a").await);
        let line = format!("{method} /v1/overrides");
        assert_eq!(http::send(&weir.admin, &line, &[], target.as_bytes()).await.status, 200);
    }
    redis.kill();
    assert_eq!(admitted(&weir, "user=a", 10, 1).await, 0);
}
