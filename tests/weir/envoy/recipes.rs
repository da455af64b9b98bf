//! The hand-written configurations have no way round their limits either.

use serde_json::Value;

use super::raw::Backend;
use crate::support::envoy::{Envoy, generated, on_each_envoy, with_istio_patches};
use crate::support::{assert_contains, eventually, free_port, in_repo, weir::Weir};

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repo(path)).unwrap()
}

/// A plain limit of one request.
fn once(domain: &str, rule: &str) -> Weir {
    let limit = "rate_limit: {unit: year, requests_per_unit: 1}";
    Weir::serve(&format!("{{domain: {domain}, descriptors: [{{{rule}, {limit}}}]}}"))
}

async fn passes_once(envoy: &Envoy, path: &str, headers: &[(&str, &[u8])]) {
    assert_eq!(envoy.get(path, headers).await.status, 200);
    let refused = envoy.get(path, headers).await;
    assert_eq!(refused.status, 429);
    assert_eq!(
        refused.header("retry-after").unwrap(),
        refused.header("x-ratelimit-reset").unwrap()
    );
}

#[test]
fn their_scripts_are_what_envoy_config_writes() {
    let script = |config: &str| {
        let lines = config.lines().skip_while(|line| !line.ends_with("inline_string: |"));
        let indent = |line: &str| line.len() - line.trim_start().len();
        let depth = indent(lines.clone().next().unwrap());
        let lines = lines.skip(1).take_while(|line| line.is_empty() || indent(line) > depth);
        Vec::from_iter(lines.map(str::trim)).join("\n")
    };
    let chart: Value = serde_saphyr::from_str(&read("deploy/helm/values.yaml")).unwrap();
    let example = |name| read(&format!("examples/{name}/policy.yaml"));
    for (file, policy, flags) in [
        ("examples/quickstart/envoy.yaml", example("quickstart"), "--map user=header:x-user"),
        ("examples/shaping/envoy.yaml", example("shaping"), ""),
        (
            "examples/token-budget/envoy.yaml",
            example("token-budget"),
            "--map tenant=header:x-tenant",
        ),
        (
            "deploy/compose/envoy.yaml",
            read("deploy/compose/policy/demo.yaml"),
            "--map user=header:x-user",
        ),
        // It has to suit a policy of the user's own too, which may have no `prefix`.
        (
            "deploy/istio/gateway.yaml",
            chart["policy"].as_str().unwrap().replace("prefix:", "# prefix:"),
            "",
        ),
    ] {
        assert_eq!(script(&read(file)), script(&generated(&policy, flags)), "{file}");
    }
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn the_quickstart_and_compose_read_one_user() {
    let compose = read("deploy/compose/envoy.yaml")
        .replace("address: 0.0.0.0", "address: 127.0.0.1")
        .replace("address: weir", "address: 127.0.0.1");
    on_each_envoy(async |_| {
        for config in [&Envoy::config("quickstart"), &compose] {
            let weir = once("demo", "key: user");
            let envoy = Envoy::start(config, &weir.grpc, free_port()).await;
            passes_once(&envoy, "/", &[("x-user", b"ann")]).await;
            assert_eq!(envoy.get("/", &[("x-user", b"1"), ("x-user", b"ann")]).await.status, 400);
            passes_once(&envoy, "/", &[]).await;
            assert_eq!(envoy.get("/", &[("x-user", b"")]).await.status, 429);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn shaping_reads_one_path() {
    on_each_envoy(async |_| {
        let weir = once("demo", "key: path, value: /held");
        let envoy = Envoy::start(&Envoy::config("shaping"), &weir.grpc, free_port()).await;
        passes_once(&envoy, "/held", &[]).await;
        for path in ["/held?again", "//held", "/%68eld;x"] {
            assert_eq!(envoy.get(path, &[]).await.status, 429, "{path}");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn istio_limits_at_the_gateway_and_in_the_sidecar() {
    on_each_envoy(async |_| {
        for (file, domain, rule) in
            [("gateway", "gateway", "key: remote_address"), ("sidecar", "app", "key: scope")]
        {
            let (weir, backend, port) = (once(domain, rule), Backend::start().await, free_port());
            let filter = read(&format!("deploy/istio/{file}.yaml"));
            // As `numTrustedProxies: 1` does.
            let config = with_istio_patches(&filter, port, &weir.grpc, &backend.address)
                .replace(r#""stat_prefix""#, r#""xff_num_trusted_hops":1,"stat_prefix""#);
            let envoy = Envoy::run(&config, port).await;
            passes_once(&envoy, "/", &[("x-forwarded-for", b"2001:db8::1")]).await;
            assert_eq!(envoy.get("/", &[("x-forwarded-for", b"2001:db8::2")]).await.status, 429);
        }
    })
    .await;
}

/// By default Envoy has 1,024 calls under way at most, and admits the requests beyond them.
#[test]
fn no_circuit_breaker_keeps_calls_from_weir() {
    let examples =
        ["quickstart", "shaping", "token-budget", "concurrency", "overload", "load-reports"];
    let others = ["deploy/compose/envoy.yaml", "deploy/istio/sidecar.yaml"];
    for config in examples.map(Envoy::config).into_iter().chain(others.map(read)) {
        assert_contains(&config, &["max_requests: 1000000000, max_pending_requests: 1000000000"]);
    }
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_bill_above_envoys_bound_still_uses_up_the_budget() {
    let config = Envoy::config("token-budget").replace(r#""600""#, r#""2000000000""#);
    on_each_envoy(async |_| {
        let weir =
            Weir::serve(&read("examples/token-budget/policy.yaml").replace("1000", "900000000"));
        let envoy = Envoy::start(&config, &weir.grpc, free_port()).await;
        assert_eq!(envoy.get("/", &[]).await.status, 200);
        eventually("the bill arrives", async || envoy.get("/", &[]).await.status == 429).await;
    })
    .await;
}
