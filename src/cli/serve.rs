use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use super::options::{DecisionFlags, LogFlags, PolicyFlags, ReplyFlags};
use crate::server::{self, Address};
use crate::{Engine, Policy, SystemClock};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Policy files, or directories of them
    #[arg(required = true)]
    policy: Vec<PathBuf>,
    /// Where to listen for gRPC: HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    grpc: Address,
    /// Where to listen for HTTP: /json and /healthcheck
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    http: Address,
    /// Threads that answer calls [default: the CPUs that the process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    reading: PolicyFlags,
    #[command(flatten)]
    decisions: DecisionFlags,
    #[command(flatten)]
    replies: ReplyFlags,
    #[command(flatten)]
    logs: LogFlags,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.logs.start();
        let policy = Policy::load(&self.policy, self.reading.options())?;
        let engine = Engine::with(policy, self.decisions.settings(), SystemClock::default());
        let cpus = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let config = server::Config {
            grpc: self.grpc,
            http: self.http,
            threads: self.threads.unwrap_or(cpus),
            replies: self.replies.options(),
        };
        super::block_on(server::run(engine, config))?;
        Ok(ExitCode::SUCCESS)
    }
}
