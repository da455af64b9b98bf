use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::flags::{
    DecisionFlags, LogFlags, MetricsFlags, PolicyFlags, ReplyFlags, StoreFlags, TlsFlags,
    TokenFlags, TraceFlags, XdsFlags,
};
use super::{memory, values};
use crate::Settings;
use crate::net::Address;
use crate::server::{self, Access, Config, NeededPolicy, PolicySource, Ports};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Policy files, or directories of them; they are reloaded when they change
    policy: Vec<PathBuf>,
    /// Where to listen for gRPC: HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    grpc: Address,
    /// Where to listen for HTTP: /json, /healthcheck, /metrics, /v1/load and /v1/release
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    http: Address,
    /// Where to listen for the admin API; beyond loopback it needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6070")]
    admin: Address,
    #[command(flatten)]
    token: TokenFlags,
    /// Threads that answer calls [default: the CPUs that the process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The most memory that counters may take [default: 256MiB, or what fits the container]
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    max_memory: Option<usize>,
    /// The most connections, over all listeners [default: 16384, or what fits the container]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(16..))]
    max_connections: Option<u32>,
    /// Keep counters, leases and overrides in this file across restarts
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// How often the state file is written, if anything has changed
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::positive_duration)]
    state_interval: Duration,
    /// After SIGTERM, how long to go on serving while health fails
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = values::duration)]
    drain: Duration,
    /// Ask gRPC clients to reconnect after about this long, so that they rebalance; 0s never does
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = values::duration)]
    max_connection_age: Duration,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    pub xds: XdsFlags,
    #[command(flatten)]
    reading: PolicyFlags,
    #[command(flatten)]
    decisions: DecisionFlags,
    #[command(flatten)]
    replies: ReplyFlags,
    #[command(flatten)]
    pub logs: LogFlags,
    #[command(flatten)]
    pub metrics: MetricsFlags,
    #[command(flatten)]
    traces: TraceFlags,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::ensure!(
            self.policy.is_empty() == self.xds.xds.is_some(),
            "name the policy's files or directories, or an --xds server, but not both"
        );
        anyhow::ensure!(
            self.xds.xds_overlay.is_none() || self.xds.xds.is_some(),
            "--xds-overlay needs --xds"
        );
        let _logging = self.logs.start();
        super::block_on(server::run(self.config()?))?;
        Ok(ExitCode::SUCCESS)
    }

    pub fn config(self) -> anyhow::Result<Config> {
        Ok(Config {
            policy: self
                .xds
                .config()
                .map_or(PolicySource::Files { paths: self.policy, required: true }, |it| {
                    PolicySource::Xds(it.into())
                }),
            reading: self.reading.options(),
            settings: Settings {
                max_memory: memory::choose(self.max_memory),
                on_store_failure: self.store.on_store_failure,
                ..self.decisions.settings()
            },
            redis: self.store.config()?,
            replies: self.replies.options(),
            grpc: self.grpc,
            tls: self.tls.settings(),
            http: self.http,
            admin: self.admin,
            access: self.token.read()?.map_or(Access::Local, Access::Token),
            ports: Ports::Exclusive,
            threads: self
                .threads
                .or_else(|| std::thread::available_parallelism().ok())
                .unwrap_or(NonZeroUsize::MIN),
            max_connections: memory::connections(self.max_connections),
            max_connection_age: Some(self.max_connection_age).filter(|age| !age.is_zero()),
            connection_grace: Duration::from_secs(3_600),
            drain: self.drain,
            health_needs_policy: NeededPolicy::Loaded,
            health_needs_redis: false,
            statsd: self.metrics.statsd()?,
            state: self.state.map(|path| (path, self.state_interval)),
            near_limit_ratio: self.metrics.near_limit_ratio as f32,
            ratelimit_metrics: self.metrics.listener(),
            traces: self.traces.config(),
        })
    }
}
