//! Envoy on this example's configuration, with Weir, its own filter or nothing before the backend.

use std::net::TcpListener;
use std::process::Stdio;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::backend::WORKERS;
use crate::clients::{SILENT, USER};
use crate::rows::{Mix, Row};

const RATE_LIMIT: &str = "          - name: envoy.filters.http.ratelimit\n";
const ROUTER: &str = "          - name: envoy.filters.http.router\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    Weir,
    AdaptiveConcurrency,
    None,
}

/// Its processes end when it is dropped.
pub struct Proxy {
    pub port: u16,
    _processes: Vec<Child>,
    _files: TempDir,
}

impl Guard {
    pub async fn start(self, row: &Row, backend_port: u16) -> Result<Proxy> {
        let (files, port, weir_port) = (TempDir::new()?, free_port()?, free_port()?);
        let mut processes = Vec::new();
        if self == Self::Weir {
            let policy = match row.mix {
                Mix::Priorities => include_str!("priorities.yaml"),
                _ => include_str!("policy.yaml"),
            };
            let path = files.path().join("policy.yaml");
            std::fs::write(&path, policy)?;
            let mut weir = Command::new(std::env::current_exe()?);
            weir.arg("serve").arg(path).arg(format!("--grpc=127.0.0.1:{weir_port}"));
            weir.args(["--http=127.0.0.1:0", "--admin=127.0.0.1:0", "--log-level=error"]);
            processes.push(listening(&mut weir, weir_port).await.context("cannot start Weir")?);
        }
        let mut config = self.config(row)?;
        for (usual, port) in [(10000, port), (8081, weir_port), (10001, backend_port)] {
            config = edit(&config, &format!(": {usual}}}"), &format!(": {port} }}"))?;
        }
        let mut envoy = Command::new("envoy");
        envoy.args(["--disable-hot-restart", "--concurrency", "1", "--log-level", "critical"]);
        envoy.args(["--config-yaml", &config]);
        processes.push(listening(&mut envoy, port).await.context("cannot start envoy")?);
        Ok(Proxy { port, _processes: processes, _files: files })
    }

    fn config(self, row: &Row) -> Result<String> {
        let config = include_str!("envoy.yaml");
        let (before, rest) = config.split_once(RATE_LIMIT).context("no rate-limit filter")?;
        let (_, after) = rest.split_once(ROUTER).context("no router")?;
        match self {
            Self::Weir => with_weir(config, row),
            Self::AdaptiveConcurrency => Ok([before, &adaptive(), ROUTER, after].concat()),
            Self::None => Ok([before, ROUTER, after].concat()),
        }
    }
}

fn with_weir(config: &str, row: &Row) -> Result<String> {
    // Envoy admits the request of a call that times out, as one to a debug build may.
    let config = edit(config, "domain: demo\n", "domain: demo\n              timeout: 1s\n")?;
    let report = "descriptor_value: app}\n";
    let unless_silent = format!(
        "{report}                - header_value_match:
                    {{descriptor_value: heard, expect_match: false, headers: [{{name: {SILENT}}}]}}\n"
    );
    let config = edit(&config, report, &unless_silent)?;
    if row.mix != Mix::Priorities {
        return Ok(config);
    }
    let user = format!("request_headers: {{header_name: {USER}, descriptor_key: user}}");
    edit(&config, "remote_address: {}", &user)
}

/// The settings are those of the example in Envoy's manual, but for `min_concurrency`.
fn adaptive() -> String {
    format!(
        r#"          - name: envoy.filters.http.adaptive_concurrency
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.adaptive_concurrency.v3.AdaptiveConcurrency
              gradient_controller_config:
                sample_aggregate_percentile: {{value: 90}}
                concurrency_limit_params: {{concurrency_update_interval: 0.1s}}
                min_rtt_calc_params: {{interval: 60s, jitter: {{value: 10}}, request_count: 50, min_concurrency: {}}}
"#,
        WORKERS / 2
    )
}

fn edit(config: &str, from: &str, to: &str) -> Result<String> {
    ensure!(config.contains(from), "envoy.yaml lacks `{from}`");
    Ok(config.replace(from, to))
}

/// It lies below the range that the kernel hands out, so no client's connection takes it meanwhile.
fn free_port() -> Result<u16> {
    static NEXT: AtomicU16 = AtomicU16::new(24_000);
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Relaxed)).take(1_000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).context("no free port")
}

async fn listening(command: &mut Command, port: u16) -> Result<Child> {
    let mut child = command.stdout(Stdio::null()).kill_on_drop(true).spawn()?;
    while TcpStream::connect(("127.0.0.1", port)).await.is_err() {
        ensure!(child.try_wait()?.is_none(), "it has stopped");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(child)
}
