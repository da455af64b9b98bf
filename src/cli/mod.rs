//! The command line. Each command has a file.

mod admin;
mod ask;
mod bench;
mod check;
mod entrypoint;
mod envoy_config;
mod explain;
mod flags;
mod memory;
mod ratelimit;
mod report;
mod serve;
mod simulate;
mod values;
mod variables;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::policy::Mistakes;

/// A rate-limit decision server for Envoy, Istio and any gRPC client.
#[derive(Parser)]
#[command(
    name = "weir",
    version,
    after_help = "Examples:
  weir serve policy.yaml
  weir ask demo user=ann
  weir simulate policy.yaml --pattern burst --compare"
)]
enum Command {
    /// Answer ShouldRateLimit calls over gRPC and HTTP
    #[command(after_help = "Examples:
  weir serve policy.yaml
  weir serve policies/ --grpc 0.0.0.0:8081 --store redis://redis:6379")]
    Serve(Box<serve::Serve>),
    /// Report every mistake in a policy
    #[command(after_help = "Example:\n  weir check policies/ configmap.yaml")]
    Check(check::Check),
    /// Ask a server for a decision, and charge it
    Ask(ask::Ask),
    /// Show which rule each descriptor matches, or why none does; needs no server
    Explain(explain::Explain),
    /// Replay an access log or a pattern of traffic, and show who would be refused
    Simulate(simulate::Simulate),
    /// Print the Envoy or Istio configuration that a policy needs
    EnvoyConfig(envoy_config::EnvoyConfig),
    /// Show what is used and left of a descriptor's limits, without charging them
    #[command(after_help = "Example:\n  weir usage demo user=ann")]
    Usage(admin::Counters),
    /// Clear a descriptor's counters
    #[command(after_help = "Example:\n  weir reset demo user=ann")]
    Reset(admin::Counters),
    /// Give one key a limit of its own, with no edit of the policy
    #[command(
        subcommand,
        after_help = "Example:\n  weir override set demo user=ann 500 --expires-in 1d"
    )]
    Override(admin::Overrides),
    /// Report a backend's load to a controller
    #[command(after_help = "Example:\n  weir report demo app --latency-ms 340")]
    Report(report::Report),
    /// Send load to any ShouldRateLimit server, and measure it
    #[command(after_help = "Examples:
  weir bench demo 'user={key}'
  weir bench demo 'user={key}' --rate 5000 --duration 30s")]
    Bench(bench::Bench),
    /// Print a JSON Schema of policies, for editors
    #[command(after_help = "Example:\n  weir schema > weir.schema.json")]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(weir completions bash)")]
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let is_named =
        |words: &[OsString], name| words.first().is_some_and(|it| Path::new(it).ends_with(name));
    let mut words: Vec<_> = std::env::args_os().collect();
    if is_named(&words, "weir-entrypoint") {
        words = entrypoint::command_line(&words[1..]);
    }
    if is_named(&words, "ratelimit") {
        return ratelimit::run().unwrap_or_else(|error| fail(&error, 1));
    }
    let matches = Command::command().mut_subcommands(variables::bind).get_matches_from(words);
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // For the other commands, 1 is an answer and 2 a failure.
    let failure = if matches!(command, Command::Serve(_) | Command::Check(_)) { 1 } else { 2 };
    let outcome = match command {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => check.run(),
        Command::Usage(counters) => counters.run("/v1/usage"),
        Command::Reset(counters) => counters.run("/v1/reset"),
        Command::Override(overrides) => overrides.run(),
        Command::Report(report) => report.run(),
        Command::Bench(bench) => bench.run(),
        Command::Ask(ask) => ask.run(),
        Command::Explain(explain) => explain.run(),
        Command::Simulate(simulate) => simulate.run(),
        Command::EnvoyConfig(config) => config.run(),
        Command::Schema => print(crate::policy::schema()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "weir", &mut script);
            print(String::from_utf8_lossy(&script).into())
        }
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
    print_and_exit(text, ExitCode::SUCCESS)
}

fn print_and_exit(text: String, code: ExitCode) -> anyhow::Result<ExitCode> {
    io::stdout().write_all(text.as_bytes())?;
    Ok(code)
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup or a reload that is still running must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
