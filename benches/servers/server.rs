//! Starts one server, and measures it.

use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

const WEIR: &str = env!("CARGO_BIN_EXE_weir");
const SERVER_CORE: &str = "0";
const LOAD_CORE: &str = "1";

/// How to start a server. In `arguments`, `{port}` and `{policy}` are filled in.
pub struct Server {
    program: PathBuf,
    arguments: String,
    policy: String,
}

pub struct Running {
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

impl Server {
    pub fn weir(policy: String) -> Self {
        Self {
            program: WEIR.into(),
            arguments:
                "serve {policy} --grpc 127.0.0.1:{port} --http 127.0.0.1:0 --admin 127.0.0.1:0"
                    .into(),
            policy,
        }
    }

    pub fn limitador(binary: &Path) -> Self {
        let limits = r#"[{namespace: bench, max_value: 1000000, seconds: 3600,
            conditions: ["descriptors[0].route == 'r0'"], variables: ["descriptors[0].user"]}]"#;
        let arguments = "-b 127.0.0.1 -p {port} -B 127.0.0.1 -P 0 {policy} memory".into();
        Self { program: binary.into(), arguments, policy: limits.into() }
    }

    pub fn stock_tonic() -> Self {
        let program = std::env::current_exe().unwrap_or_default();
        Self { program, arguments: "--stock-tonic {port}".into(), policy: String::new() }
    }
}

impl Running {
    pub fn start(server: &Server) -> Result<Self> {
        let file = NamedTempFile::new()?;
        std::fs::write(&file, &server.policy)?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let fill = |argument: &str| {
            argument
                .replace("{port}", &port.to_string())
                .replace("{policy}", &file.path().to_string_lossy())
        };
        let mut command = pinned(SERVER_CORE, &server.program);
        let process = command
            .args(server.arguments.split(' ').map(fill))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let running = Self { port, process, _policy: file };
        let listens = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        ensure!((0..200).any(listens), "this did not start: {command:?}");
        Ok(running)
    }

    pub fn measure(&self, load: &str, duration: &str) -> Result<Figures> {
        let (address, pid) = (format!("127.0.0.1:{}", self.port), self.process.id().to_string());
        let output = pinned(LOAD_CORE, WEIR)
            .args([
                "bench",
                "bench",
                "--json",
                "--grpc",
                &address,
                "--pid",
                &pid,
                "--duration",
                duration,
            ])
            .args(load.split(' '))
            .output()?;
        ensure!(output.status.success(), "{load}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

impl Drop for Running {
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
