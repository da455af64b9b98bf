use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;
use tonic::transport::{Channel, Endpoint};
use weir::proto::rate_limit_descriptor::Entry;
use weir::proto::rate_limit_response::Code;
use weir::proto::rate_limit_service_client::RateLimitServiceClient;
use weir::proto::{RateLimitDescriptor, RateLimitRequest, RateLimitResponse};

use super::{Process, directory, eventually, http, redis::with_other_store};

/// The binary, serving on free loopback ports.
pub struct Weir {
    pub process: Process,
    pub grpc: String,
    pub http: String,
    pub admin: String,
    pub ratelimit_metrics: Option<String>,
    log: Arc<Mutex<String>>,
    _files: Option<TempDir>,
}

/// What a command did.
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    command.env_clear().stdin(Stdio::null());
    command
}

/// The binary under another name, in network and mount namespaces of its own, after a shell command.
/// Its network is loopback alone.
pub fn isolated(name: &str, setup: &str) -> Command {
    let script = format!("ip link set lo up; {setup}; exec -a {name} \"$@\"");
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--mount", "bash", "-ec", &script, "bash"]);
    command.arg(env!("CARGO_BIN_EXE_weir")).env_clear().stdin(Stdio::null());
    command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin:/sbin");
    command
}

pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Weir {
    pub fn serve(policy: &str) -> Self {
        Self::serve_with(policy, &[])
    }

    pub fn serve_with(policy: &str, variables: &[(&str, &str)]) -> Self {
        let files = directory([("policy.yaml", policy)]);
        let weir = Self::start(files.path(), variables).unwrap_or_else(|log| panic!("{log}"));
        Self { _files: Some(files), ..weir }
    }

    /// Starts the server, or returns what it printed before it failed.
    pub fn start(policy: &Path, variables: &[(&str, &str)]) -> Result<Self, String> {
        Self::start_under("true", policy, variables)
    }

    /// Starts the server after a shell command, such as `ulimit`.
    pub fn start_under(
        setup: &str,
        policy: &Path,
        variables: &[(&str, &str)],
    ) -> Result<Self, String> {
        let mut command = Command::new("/bin/sh");
        command
            .args([
                "-c",
                &format!("{setup} && exec \"$@\""),
                "sh",
                env!("CARGO_BIN_EXE_weir"),
                "serve",
            ])
            .arg(policy)
            .env_clear();
        command
            .envs(["WEIR_GRPC", "WEIR_HTTP", "WEIR_ADMIN"].map(|name| (name, "127.0.0.1:0")))
            .env("WEIR_DRAIN", "0s");
        with_other_store(|url, prefix| {
            _ = command.env("WEIR_STORE", url).env("WEIR_STORE_PREFIX", prefix)
        });
        Self::spawn(command.envs(variables.iter().copied()))
    }

    pub fn spawn(command: &mut Command) -> Result<Self, String> {
        let mut process =
            Process(command.env("LOG_FORMAT", "json").stderr(Stdio::piped()).spawn().unwrap());
        let mut lines =
            BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut log = String::new();
        let serving = lines.by_ref().find_map(|line| {
            log += &format!("{line}\n");
            serde_json::from_str::<Value>(&line).ok().filter(|event| event["message"] == "serving")
        });
        let Some(serving) = serving else {
            assert!(matches!(process.0.wait().unwrap().code(), Some(1 | 2)), "{log}");
            return Err(log);
        };
        let log = Arc::new(Mutex::new(log));
        let rest = log.clone();
        std::thread::spawn(move || {
            lines.for_each(|line| *rest.lock().unwrap() += &format!("{line}\n"))
        });
        let address = |name: &str| serving[name].as_str().unwrap().to_owned();
        Ok(Self {
            process,
            grpc: address("grpc"),
            http: address("http"),
            admin: serving["admin"].as_str().unwrap_or_default().into(),
            ratelimit_metrics: serving["metrics"].as_str().map(Into::into),
            log,
            _files: None,
        })
    }

    /// Runs a command of the binary in the network of an [`isolated`] server.
    pub fn run_beside(&self, words: &str) -> Finished {
        let target = format!("--target={}", self.process.0.id());
        let mut command = Command::new("nsenter");
        command.args([
            &target,
            "--user",
            "--net",
            "--preserve-credentials",
            env!("CARGO_BIN_EXE_weir"),
        ]);
        run(command.args(words.split(' ')))
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub async fn channel(&self) -> Channel {
        let scheme = if self.grpc.starts_with("unix:") { "" } else { "http://" };
        Endpoint::from_shared(format!("{scheme}{}", self.grpc)).unwrap().connect().await.unwrap()
    }

    pub async fn client(&self) -> RateLimitServiceClient<Channel> {
        RateLimitServiceClient::new(self.channel().await)
    }

    /// Sends descriptors such as `org=acme,user=ann site=all`, in the domain `test`.
    pub async fn ask(&self, descriptors: &str) -> RateLimitResponse {
        self.client().await.should_rate_limit(request(descriptors)).await.unwrap().into_inner()
    }

    pub async fn admits(&self, descriptors: &str) -> bool {
        self.ask(descriptors).await.overall_code() == Code::Ok
    }

    pub async fn status(&self) -> Value {
        http::get(&self.admin, "/v1/status", &[]).await.json()
    }

    pub async fn metrics(&self) -> String {
        http::get(&self.http, "/metrics", &[]).await.body
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        eventually("it exits", async || self.process.0.try_wait().unwrap().is_some()).await;
        self.process.0.wait().unwrap().code()
    }

    pub fn signal(&self, name: &str) {
        super::signal(&self.process, name);
    }
}

pub fn request(descriptors: &str) -> RateLimitRequest {
    let entry = |text: &str| {
        text.split_once('=').map(|(key, value)| Entry { key: key.into(), value: value.into() })
    };
    let descriptor = |text: &str| RateLimitDescriptor {
        entries: text.split(',').map(|text| entry(text).unwrap()).collect(),
        ..RateLimitDescriptor::default()
    };
    RateLimitRequest {
        domain: "test".into(),
        descriptors: descriptors.split(' ').map(descriptor).collect(),
        hits_addend: 0,
    }
}

/// A [`request`] as JSON.
pub fn json_request(descriptors: &str) -> String {
    serde_json::to_string(&request(descriptors)).unwrap()
}
