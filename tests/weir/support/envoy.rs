use std::process::Command;

use tempfile::TempDir;
use tokio::net::TcpStream;

use super::http::{self, Response};
use super::weir::Weir;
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
