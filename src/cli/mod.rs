//! The command line. Each command has a file.

mod admin;
mod bench;
mod check;
mod flags;
mod ratelimit;
mod report;
mod serve;
mod values;
mod variables;

use std::io::{self, Write};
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
    /// Show what is used and left of a descriptor's limits, without charging them
    Usage(admin::Counters),
    /// Clear a descriptor's counters
    Reset(admin::Counters),
    /// Give one key a limit of its own, with no edit of the policy
    #[command(subcommand)]
    Override(admin::Overrides),
    /// Report a backend's load to a controller
    Report(report::Report),
    /// Send load to any ShouldRateLimit server, and measure it
    Bench(bench::Bench),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let program = std::env::args_os().next().map(std::path::PathBuf::from);
    if program.is_some_and(|path| path.ends_with("ratelimit")) {
        return ratelimit::run().unwrap_or_else(|error| fail(&error, 1));
    }
    let matches = Command::command().mut_subcommands(variables::bind).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // For a command that calls a server, 1 is an answer and 2 a failure.
    let failure = if matches!(command, Command::Serve(_) | Command::Check(_)) { 1 } else { 2 };
    let outcome = match command {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => check.run(),
        Command::Usage(counters) => counters.run("/v1/usage"),
        Command::Reset(counters) => counters.run("/v1/reset"),
        Command::Override(overrides) => overrides.run(),
        Command::Report(report) => report.run(),
        Command::Bench(bench) => bench.run(),
    };
    outcome.unwrap_or_else(|error| fail(&error, failure))
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    let _ = match (error.downcast_ref::<Mistakes>(), error.downcast_ref::<io::Error>()) {
        (Some(mistakes), _) => writeln!(io::stderr(), "{mistakes}"),
        // Whoever read the output has seen enough.
        (_, Some(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => writeln!(io::stderr(), "error: {error:#}"),
    };
    ExitCode::from(code)
}

fn print(text: String) -> anyhow::Result<ExitCode> {
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup or a reload that is still running must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
