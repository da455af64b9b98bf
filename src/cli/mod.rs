//! The command line. Each command has a file.

mod bench;
mod check;
mod options;
mod serve;
mod values;
mod variables;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::policy::Mistakes;

/// A rate-limit decision server for Envoy, Istio and any gRPC client.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    /// Answer ShouldRateLimit calls over gRPC and HTTP
    Serve(Box<serve::Serve>),
    /// Report every mistake in a policy
    Check(check::Check),
    /// Send load to any ShouldRateLimit server, and measure it
    Bench(bench::Bench),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let matches = Command::command().mut_subcommands(variables::bind).get_matches();
    let outcome = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => check.run(),
        Command::Bench(bench) => bench.run(),
    };
    outcome.unwrap_or_else(|error| {
        let _ = match error.downcast_ref::<Mistakes>() {
            Some(mistakes) => writeln!(std::io::stderr(), "{mistakes}"),
            None => writeln!(std::io::stderr(), "error: {error:#}"),
        };
        ExitCode::FAILURE
    })
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
