//! Compares Weir's controller with Envoy's `adaptive_concurrency` and with no guard, through real Envoy.
//!
//! `cargo run --example overload` needs `envoy` on PATH.

mod backend;
mod clients;
mod guard;
mod message;
mod rows;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, builder::PossibleValuesParser};
use futures_util::{StreamExt, TryStreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{net::TcpListener, time::Instant};
use weir::chart::{Chart, GREY, RED, TEAL};

use self::guard::Guard;
use self::rows::{ROWS, Scenario};

/// Each with its heading and its colour. Weir comes first.
const GUARDS: [(Guard, &str, &str); 3] = [
    (Guard::Weir, "Weir", TEAL),
    (Guard::AdaptiveConcurrency, "Envoy's filter", "#c99512"),
    (Guard::None, "No guard", RED),
];

/// Prints each guard's timely answers, as a percentage of the best possible.
#[derive(Parser)]
struct Options {
    /// The rows to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.map(|row| row.name)))]
    rows: Vec<String>,
    /// The length of each run
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(10..))]
    seconds: u16,
    /// How many runs go side by side; a row has three
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Fail if Weir is more than so many points behind the better of the others
    #[arg(long, default_value_t = 3.0)]
    margin: f64,
    /// Write an SVG plot of the first row here
    #[arg(long)]
    plot: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    // The example is its own copy of the `weir` command.
    if std::env::args().nth(1).is_some_and(|command| command == "serve") {
        return Ok(weir::cli::main());
    }
    // Each waiting client has a connection, here and in Envoy. Not every system allows this.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    compare(Options::parse()).map(|()| ExitCode::SUCCESS)
}

#[tokio::main]
async fn compare(Options { rows, seconds, jobs, margin, plot }: Options) -> Result<()> {
    let named = rows.iter().filter_map(|name| ROWS.into_iter().find(|row| row.name == name));
    let rows = if rows.is_empty() { ROWS.into() } else { Vec::from_iter(named) };
    let scenarios =
        Vec::from_iter(rows.into_iter().map(|row| Scenario { row, length: seconds.into() }));

    // Runs that go side by side differ in row and in guard, which spreads the costly ones.
    let turn = |turn| (0..scenarios.len()).map(move |row| (row, (row + turn) % GUARDS.len()));
    let runs = stream::iter((0..GUARDS.len()).flat_map(turn)).map(async |(row, guard)| {
        run(scenarios[row], GUARDS[guard].0).await.map(|answers| ((row, guard), answers))
    });
    let answers: BTreeMap<_, _> = runs.buffer_unordered(jobs.into()).try_collect().await?;
    let of_row = |row| answers.range((row, 0)..(row + 1, 0)).map(|(_, answers)| answers);

    println!("| Scenario | {} |\n|---|--:|--:|--:|", GUARDS.map(|it| it.1).join(" | "));
    let mut behind = Vec::new();
    for (place, scenario) in scenarios.iter().enumerate() {
        let best: f64 = clients::best_possible(*scenario).iter().sum();
        let scores = Vec::from_iter(of_row(place).map(|it| 100.0 * it.iter().sum::<f64>() / best));
        let cells = String::from_iter(scores.iter().map(|score| format!(" {score:.0} |")));
        println!("| {} |{cells}", scenario.row.title);
        let gap = scores[1].max(scores[2]) - scores[0];
        behind.extend((gap > margin).then(|| format!("{} by {gap:.1}", scenario.row.name)));
    }
    if let Some(path) = plot {
        let mut series = vec![("Best possible", GREY, clients::best_possible(scenarios[0]))];
        series
            .extend(GUARDS.iter().zip(of_row(0)).map(|(it, values)| (it.1, it.2, values.clone())));
        let chart = Chart { title: "Timely answers each second", step: 1.0, series };
        std::fs::write(path, chart.to_string())?;
    }
    ensure!(behind.is_empty(), "Weir is behind on {}", behind.join(", "));
    Ok(())
}

/// The timely answers of each second.
async fn run(scenario: Scenario, guard: Guard) -> Result<Vec<f64>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let proxy = guard.start(&scenario.row, listener.local_addr()?.port()).await?;
    let started = Instant::now();
    let backend = tokio::spawn(backend::serve(listener, scenario, started));
    let answers = tokio::spawn(clients::send(scenario, proxy.port, started)).await?;
    backend.abort();
    answers
}
