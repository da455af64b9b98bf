//! Starts one server, and measures it.

use std::ffi::OsStr;
use std::io::Write;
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
    /// With a Redis of its own, on the load's core.
    redis: bool,
}

pub struct Running {
    port: u16,
    http_port: u16,
    process: Process,
    redis: Option<(Process, redis::Client)>,
    _policy: NamedTempFile,
}

struct Process(Child);

#[derive(Clone, Copy, Deserialize)]
pub struct Figures {
    pub calls_per_second: f64,
    pub server_cpu_us_per_call: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    #[serde(skip)]
    pub redis_cpu_us_per_call: f64,
    #[serde(skip)]
    pub redis_bytes_per_key: f64,
    admitted: f64,
    refused: f64,
}

impl Server {
    pub fn weir(policy: String) -> Self {
        Self {
            program: WEIR.into(),
            arguments:
                "serve {policy} --grpc 127.0.0.1:{port} --http 127.0.0.1:{http} --admin 127.0.0.1:0"
                    .into(),
            policy,
            redis: false,
        }
    }

    pub fn limitador(binary: &Path) -> Self {
        let limits = r#"[{namespace: bench, max_value: 1000000000, seconds: 3600,
            conditions: ["descriptors[0].route == 'r0'"], variables: ["descriptors[0].user"]}]"#;
        let arguments = "-b 127.0.0.1 -p {port} -B 127.0.0.1 -P {http} {policy} memory".into();
        Self { program: binary.into(), arguments, policy: limits.into(), redis: false }
    }

    pub fn stock_tonic() -> Self {
        let program = std::env::current_exe().unwrap_or_default();
        Self {
            program,
            arguments: "--stock-tonic {port}".into(),
            policy: String::new(),
            redis: false,
        }
    }

    pub fn on_redis(self) -> Self {
        let arguments = match self.arguments.strip_suffix("memory") {
            Some(limitador) => format!("{limitador}redis {{redis}}"),
            None => format!("{} --store {{redis}}", self.arguments),
        };
        Self { arguments, redis: true, ..self }
    }
}

impl Running {
    pub fn start(server: &Server) -> Result<Self> {
        let file = NamedTempFile::new()?;
        std::fs::write(&file, &server.policy)?;
        let sockets = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0")?.local_addr());
        let [port, http_port, redis_port] = sockets.map(|socket| socket.map_or(0, |it| it.port()));
        let url = format!("redis://127.0.0.1:{redis_port}");
        let mut redis = None;
        if server.redis {
            let mut command = pinned(LOAD_CORE, "redis-server");
            command.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis_port.to_string()]);
            redis = Some((
                Process::listening(command, redis_port)?,
                redis::Client::open(url.as_str())?,
            ));
        }
        let values = [
            ("{port}", port.to_string()),
            ("{http}", http_port.to_string()),
            ("{redis}", url),
            ("{policy}", file.path().display().to_string()),
        ];
        let fill = |argument: &str| {
            values.iter().fold(argument.to_owned(), |it, (name, value)| it.replace(name, value))
        };
        let mut command = pinned(SERVER_CORE, &server.program);
        command.args(server.arguments.split(' ').map(fill));
        Ok(Self {
            port,
            http_port,
            process: Process::listening(command, port)?,
            redis,
            _policy: file,
        })
    }

    pub fn measure(&self, load: &str, duration: &str) -> Result<Figures> {
        let (address, pid) = (format!("127.0.0.1:{}", self.port), self.process.0.id().to_string());
        let redis_cpu =
            || anyhow::Ok(self.redis_info("used_cpu_sys")? + self.redis_info("used_cpu_user")?);
        let before = redis_cpu()?;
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
        let mut figures: Figures = serde_json::from_slice(&output.stdout)?;
        if let Some((_, client)) = &self.redis {
            figures.redis_cpu_us_per_call =
                1e6 * (redis_cpu()? - before) / (figures.admitted + figures.refused);
            let keys: f64 = redis::cmd("DBSIZE").query(&mut client.get_connection()?)?;
            figures.redis_bytes_per_key =
                (self.redis_info("used_memory")? - self.redis_info("used_memory_startup")?) / keys;
            ensure!(
                self.metric("weir_store_fallbacks_total")? == 0.0,
                "some calls were answered without Redis"
            );
        }
        Ok(figures)
    }

    fn redis_info(&self, field: &str) -> Result<f64> {
        let Some((_, client)) = &self.redis else { return Ok(0.0) };
        Ok(value_after(
            &redis::cmd("INFO").query::<String>(&mut client.get_connection()?)?,
            &format!("{field}:"),
        ))
    }

    fn metric(&self, name: &str) -> Result<f64> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.http_port))?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        Ok(value_after(&std::io::read_to_string(stream)?, &format!("{name} ")))
    }
}

/// The number on the line that starts with `label`, or 0.
fn value_after(text: &str, label: &str) -> f64 {
    text.lines()
        .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
        .unwrap_or(0.0)
}

impl Process {
    fn listening(mut command: Command, port: u16) -> Result<Self> {
        let process = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        let listens = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        ensure!((0..200).any(listens), "this did not start: {command:?}");
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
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
            redis_cpu_us_per_call: median(|it| it.redis_cpu_us_per_call),
            ..runs[runs.len() - 1]
        }
    }
}

fn pinned(core: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program);
    command
}
