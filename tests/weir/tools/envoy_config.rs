use std::time::{Duration, Instant};

use serde_json::Value;

use super::weir;
use crate::support::{
    assert_contains, directory, envoy::Envoy, eventually, free_port, http, policy, weir::Weir,
};

const RULES: &str = "- {key: path, value: /login, descriptors: [{key: user, rate_limit: {algorithm: sliding_log, limit: 1, window: 1h}}]}
- {key: path, value: /search, descriptors: [{key: ip, value: 127.0.0.1, rate_limit: {algorithm: sliding_log, limit: 1, window: 1h}}]}
- {key: path, value: /export, rate_limit: {algorithm: concurrency, limit: 1, max_wait: 2s}}
- {key: path, value: /slow, rate_limit: {algorithm: leaky_bucket, limit: 4, window: 1s, wait: caller}}
- {key: remote_address, rate_limit: {algorithm: token_bucket, limit: 1000, window: 1s, controller: app}}
- {key: generic_key, value: \"it's: \\\"all\\\"\", rate_limit: {limit: 1000, window: 1s, controller: cpu}}
controllers:
- {name: app, signal: latency, target: 5s, min_rate: 500, max_rate: 1000}
- {name: cpu, signal: utilization, target: 0.8, min_rate: 500, max_rate: 1000}";

fn generate(flags: &str) -> String {
    let words = format!(
        "envoy-config p.yaml --map user=header:X-User --map ip=address --timeout 5s {flags}"
    );
    let done = weir(directory([("p.yaml", policy(RULES).as_str())]), &words);
    assert_eq!(done.stderr, "");
    done.stdout
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn the_bootstrap_limits_releases_delays_and_reports_in_real_envoy() {
    // Another Weir is an application that answers every path.
    let (server, app, port) =
        (Weir::serve(&policy(RULES)), Weir::serve(&policy(RULES)), free_port());
    let config = generate(&format!(
        "--weir {} --listen 127.0.0.1:{port} --upstream {}",
        server.grpc,
        app.http.replace("127.0.0.1", "localhost")
    ));
    let envoy = Envoy::run(&config, port).await;
    let refused =
        async |path, headers: &[(&str, &[u8])]| match envoy.get(path, headers).await.status {
            status @ (404 | 429) => status == 429,
            other => panic!("{other}"),
        };
    assert!(!refused("/login", &[("x-user", b"ann")]).await);
    for path in ["/login", "/login?again", "//login", "/a/../login"] {
        assert!(refused(path, &[("x-user", b"ann")]).await, "{path}");
    }
    assert!(!refused("/login", &[]).await);
    assert!(refused("/login", &[]).await && refused("/login", &[("x-user", b"")]).await);
    assert!(!refused("/login", &[("x-user", b"caf\xe9")]).await);
    assert!(refused("/login", &[("x-user", b"caf\xe9")]).await);
    assert!(!refused("/search", &[]).await);
    assert!(
        refused("/search", &[("x-weir-address", b"10.0.0.1"), ("x-forwarded-for", b"10.0.0.1")])
            .await
    );
    for _ in 0..3 {
        assert!(!refused("/export", &[]).await, "the lease before was not released");
    }
    let started = Instant::now();
    for _ in 0..3 {
        assert!(!refused("/slow", &[("x-envoy-fault-delay-request-percentage", b"0")]).await);
    }
    assert!(started.elapsed() >= Duration::from_millis(450));
    eventually("the controller has a reading", async || {
        refused("/", &[]).await;
        server.status().await["controllers"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "app" && it["reading"].is_number())
    })
    .await;
    let rules = http::get(&server.admin, "/v1/rules", &[]).await.body;
    assert_contains(
        &rules,
        &[
            r#"generic_key=it's: \"all\"""#,
            r#""rule":"path=/login > user","admitted":3,"refused":7"#,
        ],
    );
}

#[test]
fn istio_gets_the_same_filters() {
    let parse = |flags| serde_saphyr::from_str::<Value>(&generate(flags)).unwrap();
    let (bootstrap, istio) =
        (parse("--weir weir.edge:8081"), parse("--weir weir.edge:8081 --istio"));
    let manager = &bootstrap["static_resources"]["listeners"][0]["filter_chains"][0]["filters"][0];
    let mut expected = manager["typed_config"]["http_filters"].as_array().unwrap().clone();
    assert_eq!(expected.pop().unwrap()["name"], "envoy.filters.http.router");
    expected[2]["typed_config"]["rate_limit_service"]["grpc_service"]["envoy_grpc"] =
        serde_json::json!({"cluster_name": "outbound|8081||weir.edge", "authority": "weir.edge"});
    let patches = istio["spec"]["configPatches"].as_array().unwrap();
    assert_eq!(patches.iter().map(|it| it["patch"]["value"].clone()).collect::<Vec<_>>(), expected);
}

#[test]
fn a_key_without_a_source_is_named() {
    let files = directory([("p.yaml", policy(RULES).as_str())]);
    assert_contains(
        &weir(&files, "envoy-config p.yaml").stderr,
        &["--map ip=SOURCE --map user=SOURCE"],
    );
    assert_contains(&weir(&files, "envoy-config p.yaml --map usr=path").stderr, &["no key `usr`"]);
    assert_contains(
        &weir(&files, "envoy-config p.yaml --map path=const:/typo").stderr,
        &["no rule matches `path=/typo`"],
    );
}
