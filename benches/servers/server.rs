//! Starts one server, and measures it.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use crate::process::{LOAD_CORE, Process, SERVER_CORE, pinned, value_after};

/// It makes the load, and is the server unless `WEIR_BINARY` names another build.
const WEIR: &str = env!("CARGO_BIN_EXE_weir");

pub fn served() -> PathBuf {
    std::env::var_os("WEIR_BINARY").map_or(WEIR.into(), Into::into)
}

/// How to start a server. In its words and a load's, `{port}`, `{http}` and `{dir}` are filled in.
#[derive(Default)]
pub struct Server {
    program: PathBuf,
    /// Its arguments, and its variables as `NAME=VALUE`.
    words: String,
    policy: String,
    /// Redis and Envoy run on the load's core.
    redis: bool,
    envoy: bool,
}

pub struct Running {
    pub process: Process,
    values: Vec<(&'static str, String)>,
    redis: Option<(Process, redis::Client)>,
    _envoy: Option<Process>,
    _files: TempDir,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub calls_per_second: f64,
    pub cpu_us: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub resident_mib: f64,
    pub redis_cpu_us: f64,
    pub redis_bytes_per_key: Option<f64>,
    admitted: f64,
    pub refused: f64,
}

impl Server {
    pub fn weir(policy: String) -> Self {
        let words = "serve {dir}/policy.yaml WEIR_GRPC=127.0.0.1:{port} --http 127.0.0.1:{http} --admin 127.0.0.1:{admin}";
        Self { program: "{dir}/weir".into(), words: words.into(), policy, ..Self::default() }
    }

    pub fn as_ratelimit(policy: String) -> Self {
        let words = "RUNTIME_ROOT={dir} RUNTIME_APPDIRECTORY=policy.yaml USE_STATSD=false HOST=127.0.0.1 PORT={http} \
            GRPC_HOST=127.0.0.1 GRPC_PORT={port} DEBUG_HOST=127.0.0.1 DEBUG_PORT={admin}";
        Self { program: "{dir}/ratelimit".into(), words: words.into(), policy, ..Self::default() }
    }

    pub fn limitador(binary: &Path, rules: usize) -> Self {
        let limit = |route| {
            format!(
                "- {{namespace: bench, max_value: 1000000000, seconds: 3600, variables: ['descriptors[0].user'],
   conditions: [\"descriptors[0].route == 'r{route}'\"]}}\n"
            )
        };
        let words = "-b 127.0.0.1 -p {port} -B 127.0.0.1 -P {http} {dir}/policy.yaml memory".into();
        Self {
            program: binary.into(),
            words,
            policy: (0..rules).map(limit).collect(),
            ..Self::default()
        }
    }

    pub fn stock_tonic() -> Self {
        let program = std::env::current_exe().unwrap_or_default();
        Self { program, words: "--stock-tonic {port}".into(), ..Self::default() }
    }

    pub fn is_weir(&self) -> bool {
        self.program.starts_with("{dir}")
    }

    pub fn with(self, words: &str) -> Self {
        Self { words: format!("{} {words}", self.words), ..self }
    }

    pub fn on_redis(self) -> Self {
        let words = match self.words.strip_suffix("memory") {
            Some(limitador) => format!("{limitador}redis {{redis}}"),
            None => format!("{} --store {{redis}}", self.words),
        };
        Self { words, redis: true, ..self }
    }

    pub fn behind_envoy(self) -> Self {
        Self { envoy: true, ..self }
    }
}

impl Running {
    /// `weir` is the build that serves, if the server is Weir.
    pub fn start(server: &Server, weir: &Path) -> Result<Self> {
        let files = TempDir::new()?;
        let write = |name, text: &str| std::fs::write(files.path().join(name), text);
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        write("policy.yaml", &server.policy)?;
        write("cert.pem", &identity.cert.pem())?;
        write("key.pem", &identity.signing_key.serialize_pem())?;
        for name in ["weir", "ratelimit"] {
            std::os::unix::fs::symlink(std::path::absolute(weir)?, files.path().join(name))?;
        }

        let sockets = [(); 6].map(|()| TcpListener::bind("127.0.0.1:0"));
        let [port, http, admin, redis_port, envoy_port, app] =
            sockets.map(|it| it.and_then(|it| it.local_addr()).map_or(0, |it| it.port()));
        let url = format!("redis://127.0.0.1:{redis_port}");
        let ports =
            [("{port}", port), ("{http}", http), ("{admin}", admin), ("{envoy}", envoy_port)];
        let mut values = ports.map(|(name, port)| (name, port.to_string())).to_vec();
        values.extend([("{redis}", url.clone()), ("{dir}", files.path().display().to_string())]);

        let redis = server.redis.then(|| {
            let arguments =
                ["--bind", "127.0.0.1", "--save", "", "--port", &redis_port.to_string()];
            let process =
                Process::listening(pinned(LOAD_CORE, "redis-server").args(arguments), redis_port)?;
            anyhow::Ok((process, redis::Client::open(url)?))
        });
        let redis = redis.transpose()?;
        let mut command = pinned(SERVER_CORE, fill(&server.program.to_string_lossy(), &values));
        for word in fill(&server.words, &values).split_whitespace() {
            match word.split_once('=') {
                Some((name, value)) => command.env(name, value),
                None => command.arg(word),
            };
        }
        let process = Process::listening(
            &mut command,
            if server.words.contains("unix:") { http } else { port },
        )?;
        let envoy = server.envoy.then(|| {
            let config = include_str!("envoy.yaml").to_owned();
            let moves = [(8081, port), (10000, envoy_port), (10001, app)];
            let config = moves.iter().fold(config, |it, (from, to)| {
                it.replace(&format!(": {from}}}"), &format!(": {to}}}"))
            });
            let arguments =
                ["--disable-hot-restart", "--concurrency", "1", "--config-yaml", &config];
            Process::listening(pinned(LOAD_CORE, "envoy").args(arguments), envoy_port)
        });
        Ok(Self { process, values, redis, _envoy: envoy.transpose()?, _files: files })
    }

    /// `load` is the arguments of `weir bench` after the domain, or `--post PORT PATH BODY`.
    pub fn measure(&self, load: &str, seconds: u64) -> Result<Figures> {
        let mut command = if load.starts_with("--post") {
            let mut command = pinned(LOAD_CORE, std::env::current_exe()?);
            command.args(["--seconds", &seconds.to_string()]);
            command
        } else {
            let mut command = pinned(LOAD_CORE, WEIR);
            command.args(["bench", "bench", "--json"]).env("WEIR_DURATION", format!("{seconds}s"));
            command.env("WEIR_GRPC", self.fill("127.0.0.1:{port}"));
            command
        };
        let redis_cpu = || self.redis.as_ref().map_or(Ok(0.0), |(process, _)| process.cpu_us());
        let before = (self.process.cpu_us()?, redis_cpu()?);
        let output = command.args(self.fill(load).split(' ')).output()?;
        ensure!(output.status.success(), "{load}: {}", String::from_utf8_lossy(&output.stderr));
        let mut figures: Figures = serde_json::from_slice(&output.stdout)?;
        let calls = figures.admitted + figures.refused;
        figures.cpu_us = (self.process.cpu_us()? - before.0) / calls;
        figures.redis_cpu_us = (redis_cpu()? - before.1) / calls;
        figures.resident_mib = self.process.resident_mib()?;
        if let Some((_, client)) = &self.redis {
            let mut connection = client.get_connection()?;
            let keys: f64 = redis::cmd("DBSIZE").query(&mut connection)?;
            let info: String = redis::cmd("INFO").query(&mut connection)?;
            let used =
                value_after(&info, "used_memory:") - value_after(&info, "used_memory_startup:");
            // Redis's own buffers would outweigh a few keys.
            figures.redis_bytes_per_key = (keys >= 10_000.0).then_some(used / keys);
            let fallbacks =
                value_after(&self.get("{http}", "/metrics")?, "weir_store_fallbacks_total ");
            ensure!(fallbacks == 0.0, "some calls were answered without Redis");
        }
        Ok(figures)
    }

    pub fn get(&self, port: &str, path: &str) -> Result<String> {
        let mut stream = TcpStream::connect(self.fill(&format!("127.0.0.1:{port}")))?;
        write!(stream, "GET {path} HTTP/1.0\r\nhost: localhost\r\n\r\n")?;
        Ok(std::io::read_to_string(stream)?)
    }

    fn fill(&self, text: &str) -> String {
        fill(text, &self.values)
    }
}

fn fill(text: &str, values: &[(&str, String)]) -> String {
    values.iter().fold(text.to_owned(), |it, (name, value)| it.replace(name, value))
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
            cpu_us: median(|it| it.cpu_us),
            p50_us: median(|it| it.p50_us),
            p99_us: median(|it| it.p99_us),
            p999_us: median(|it| it.p999_us),
            redis_cpu_us: median(|it| it.redis_cpu_us),
            ..runs[runs.len() - 1]
        }
    }
}
