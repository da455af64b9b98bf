//! Starts one server, and measures it.

use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

const WEIR: &str = env!("CARGO_BIN_EXE_weir");
const SERVER_CORE: &str = "0";
const LOAD_CORE: &str = "1";

pub struct Contender {
    pub name: String,
    port: u16,
    process: Child,
    _policy: NamedTempFile,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Figures {
    pub calls_per_second: f64,
    pub server_cpu_us_per_call: f64,
    pub p50_us: f64,
    pub p99_us: f64,
}

impl Contender {
    pub fn weir(algorithm: &str) -> Result<Self> {
        let limit = format!("{{algorithm: {algorithm}, limit: 1000000, window: 1h}}");
        let policy = format!(
            "domain: bench\ndescriptors: [{{key: route, value: r0, descriptors: [{{key: user, rate_limit: {limit}}}]}}]"
        );
        Self::start(
            &format!("Weir, {algorithm}"),
            WEIR,
            &policy,
            "serve {policy} --grpc 127.0.0.1:{port} --http 127.0.0.1:0",
        )
    }

    pub fn limitador(binary: &Path) -> Result<Self> {
        let limits = r#"[{namespace: bench, max_value: 1000000, seconds: 3600,
            conditions: ["descriptors[0].route == 'r0'"], variables: ["descriptors[0].user"]}]"#;
        Self::start(
            "Limitador",
            binary,
            limits,
            "-b 127.0.0.1 -p {port} -B 127.0.0.1 -P 0 {policy} memory",
        )
    }

    pub fn stock_tonic() -> Result<Self> {
        Self::start("stock tonic", std::env::current_exe()?, "", "--stock-tonic {port}")
    }

    fn start(
        name: &str,
        program: impl AsRef<OsStr>,
        policy: &str,
        arguments: &str,
    ) -> Result<Self> {
        let file = NamedTempFile::new()?;
        std::fs::write(&file, policy)?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let fill = |argument: &str| {
            argument
                .replace("{port}", &port.to_string())
                .replace("{policy}", &file.path().to_string_lossy())
        };
        let process = pinned(SERVER_CORE, program)
            .args(arguments.split(' ').map(fill))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let contender = Self { name: name.into(), port, process, _policy: file };
        let listens = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        ensure!((0..200).any(listens), "{name} did not start");
        contender.measure("3s")?;
        Ok(contender)
    }

    pub fn measure(&self, duration: &str) -> Result<Figures> {
        let (address, pid) = (format!("127.0.0.1:{}", self.port), self.process.id().to_string());
        let output = pinned(LOAD_CORE, WEIR)
            .args(["bench", "bench", "route=r0,user=u{key}", "--json"])
            .args(["--grpc", &address, "--pid", &pid, "--duration", duration])
            .output()?;
        ensure!(
            output.status.success(),
            "{}: {}",
            self.name,
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Figures {
    pub fn median(runs: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> f64| {
            let mut values: Vec<_> = runs.iter().map(figure).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self {
            calls_per_second: median(|it| it.calls_per_second),
            server_cpu_us_per_call: median(|it| it.server_cpu_us_per_call),
            p50_us: median(|it| it.p50_us),
            p99_us: median(|it| it.p99_us),
        }
    }
}

fn pinned(core: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program);
    command
}
