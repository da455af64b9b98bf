use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::http::{self, Response};
use super::weir::{Weir, command, run};
use super::{Process, directory, eventually, free_port, in_repo};

tokio::task_local! {
    static PROGRAM: &'static str;
}

/// Runs `test` for Envoy 1.36, 1.39 and 1.40 in turn, and gives it 36, 39 or 40. Each [`Envoy`] that it
/// starts is of that version. Elsewhere they are of the newest.
pub async fn on_each_envoy(test: impl AsyncFn(u32)) {
    for (minor, program) in [(36, "envoy-1.36"), (39, "envoy-1.39"), (40, "envoy")] {
        println!("on Envoy 1.{minor}");
        PROGRAM.scope(program, test(minor)).await;
    }
}

/// Real Envoy on one of the configurations under `examples/`, moved to free ports.
pub struct Envoy {
    pub address: String,
    _process: Process,
    _files: TempDir,
}

impl Envoy {
    /// Starts an example's Weir and its Envoy.
    pub async fn example(name: &str) -> (Self, Weir) {
        let weir = Weir::start(&in_repo(&format!("examples/{name}/policy.yaml")), &[]).unwrap();
        (Self::start(&Self::config(name), &weir.grpc, free_port()).await, weir)
    }

    pub fn config(example: &str) -> String {
        std::fs::read_to_string(in_repo(&format!("examples/{example}/envoy.yaml"))).unwrap()
    }

    pub async fn start(config: &str, weir: &str, app_port: u16) -> Self {
        let port = free_port();
        let weir = match weir.split_once(':').unwrap() {
            ("unix", path) => format!("pipe: {{path: {path}}}"),
            (host, port) => format!("socket_address: {{address: {host}, port_value: {port}}}"),
        };
        let mut config = config
            .replace("socket_address: {address: 127.0.0.1, port_value: 8081}", &weir)
            .replace("port_value: 10000", &format!("port_value: {port}"))
            .replace("port_value: 10001", &format!("port_value: {app_port}"));
        // A busy test machine can miss the default timeout of 20 ms, and Envoy would then admit.
        if !config.contains("\n              timeout:") {
            config = config.replace("domain: demo\n", "domain: demo\n              timeout: 5s\n");
        }
        let envoy = Self::run(&config, port).await;
        listens(&format!("127.0.0.1:{app_port}")).await;
        envoy
    }

    /// Starts it on a configuration that listens on `port`.
    pub async fn run(config: &str, port: u16) -> Self {
        let files = directory([("envoy.yaml", config)]);
        let process = Command::new(PROGRAM.try_get().unwrap_or("envoy"))
            .args(["--disable-hot-restart", "--concurrency", "1", "--log-level", "critical", "-c"])
            .arg(files.path().join("envoy.yaml"))
            .spawn()
            .expect("envoy is on PATH");
        let envoy = Self {
            address: format!("127.0.0.1:{port}"),
            _process: Process(process),
            _files: files,
        };
        listens(&envoy.address).await;
        envoy
    }

    pub async fn get(&self, path: &str, headers: &[(&str, &[u8])]) -> Response {
        http::get(&self.address, path, headers).await
    }
}

async fn listens(address: &str) {
    eventually("Envoy listens", async || TcpStream::connect(address).await.is_ok()).await;
}

/// What `weir envoy-config` prints for a policy.
pub fn generated(policy: &str, flags: &str) -> String {
    let files = directory([("p.yaml", policy)]);
    let done = run(command().arg("envoy-config").arg(files.path()).args(flags.split_whitespace()));
    assert_eq!(done.stderr, "");
    done.stdout
}

/// A bootstrap like Istio's, with the patches of an `EnvoyFilter` applied. As Istio before 1.28 does,
/// it drops the rate-limit filter's own `rate_limits`.
pub fn with_istio_patches(envoy_filter: &str, port: u16, weir: &str, app: &str) -> String {
    const TYPES: &str = "type.googleapis.com/envoy.extensions";
    let filter = |name: &str, kind: &str| {
        json!({
            "name": format!("envoy.filters.http.{name}"),
            "typed_config": {"@type": format!("{TYPES}.filters.http.{name}.v3.{kind}")},
        })
    };
    let socket = |address: &str| {
        let (host, port) = address.rsplit_once(':').unwrap();
        json!({"socket_address": {"address": host, "port_value": port}})
    };
    let endpoints = |address| {
        let endpoint = json!({"endpoint": {"address": socket(address)}});
        json!({"cluster_name": "any", "endpoints": [{"lb_endpoints": [endpoint]}]})
    };
    let merge = |into: &mut Value, from: Value| {
        into.as_object_mut().unwrap().extend(from.as_object().unwrap().clone());
    };
    let mut manager = json!({
        "@type": format!("{TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "ingress",
        "normalize_path": true,
        "upgrade_configs": [{"upgrade_type": "websocket"}],
        "http_protocol_options": {"accept_http_10": true},
        "http2_protocol_options": {"allow_connect": true},
    });
    let route = json!({"match": {"prefix": "/"}, "route": {"cluster": "app"}});
    let mut host = json!({"name": "all", "domains": ["*"], "routes": [route]});
    let mut filters = vec![filter("fault", "HTTPFault")];
    let mut clusters = vec![json!({"name": "app", "load_assignment": endpoints(app)})];

    let envoy_filter: Value = serde_saphyr::from_str(envoy_filter).unwrap();
    for patch in envoy_filter["spec"]["configPatches"].as_array().unwrap() {
        let mut value = patch["patch"]["value"].clone();
        match (patch["applyTo"].as_str().unwrap(), patch["patch"]["operation"].as_str().unwrap()) {
            ("NETWORK_FILTER", "MERGE") => merge(&mut manager, value["typed_config"].take()),
            ("VIRTUAL_HOST", "MERGE") => merge(&mut host, value),
            ("CLUSTER", "ADD") => {
                value["load_assignment"] = endpoints(weir);
                clusters.push(value);
            }
            ("HTTP_FILTER", "INSERT_BEFORE") => {
                let config = value["typed_config"].as_object_mut().unwrap();
                config.remove("rate_limits");
                if let Some(service) = config.get("rate_limit_service") {
                    let name = service["grpc_service"]["envoy_grpc"]["cluster_name"].clone();
                    if name.as_str().unwrap().starts_with("outbound|") {
                        let endpoints = endpoints(weir);
                        clusters.push(json!({"name": name, "http2_protocol_options": {}, "load_assignment": endpoints}));
                    }
                    config.insert("timeout".into(), "10s".into());
                }
                filters.push(value);
            }
            other => panic!("{other:?}"),
        }
    }
    filters.push(filter("router", "Router"));
    merge(
        &mut manager,
        json!({"http_filters": filters, "route_config": {"virtual_hosts": [host]}}),
    );
    let listener = json!({
        "address": socket(&format!("127.0.0.1:{port}")),
        "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
    });
    json!({"static_resources": {"listeners": [listener], "clusters": clusters}}).to_string()
}
