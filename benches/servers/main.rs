//! Compares servers in one run: each on one core, with `weir bench` on another. Linux only.
//!
//! `cargo bench --bench servers -- --help`

mod baseline;
mod footprint;
mod http_load;
mod matrix;
mod process;
mod server;
mod stock_tonic;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use self::matrix::{Row, Table, Target};
use self::server::{Figures, Running, served};

#[derive(Parser)]
struct Options {
    /// Run only the tables whose names contain one of these
    tables: Vec<String>,
    /// A limitador-server binary to compare with
    #[arg(long)]
    limitador: Option<PathBuf>,
    /// An earlier build of Weir, to compare with in place of the targets; a row may lose 3%
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Interleaved runs of each row; the median is shown
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The length of each run
    #[arg(long, default_value_t = 2)]
    seconds: u64,
    /// Serve as the stock tonic baseline on this port
    #[arg(long, hide = true)]
    stock_tonic: Option<u16>,
    /// Send HTTP load: PORT PATH BODY
    #[arg(long, hide = true, num_args = 3)]
    post: Vec<String>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(port) = options.stock_tonic {
        return stock_tonic::serve(port);
    } else if let [port, path, body] = &options.post[..] {
        return http_load::run(port.parse()?, path, body, Duration::from_secs(options.seconds));
    }
    let chosen =
        |name: &str| options.tables.is_empty() || options.tables.iter().any(|it| name.contains(it));
    let (limitador, mut misses) = (options.limitador.as_deref(), 0);
    for table in matrix::tables(limitador).iter().filter(|table| chosen(table.name)) {
        misses += match &options.baseline {
            Some(earlier) => baseline::run(table, earlier, &options)?,
            None => print(table, &measure(table, &options)?),
        };
    }
    if chosen("footprint") && options.baseline.is_none() {
        misses += footprint::run(limitador)?;
    }
    anyhow::ensure!(misses == 0, "missed {misses} of the targets");
    Ok(())
}

/// Each row's medians.
fn measure(table: &Table, options: &Options) -> Result<Vec<Figures>> {
    let start = |row: &Row| Ok((Running::start(&row.server, &served())?, Vec::new()));
    let mut rows: Vec<_> = table.rows.iter().map(start).collect::<Result<_>>()?;
    // The first round only warms up.
    for round in 0..=options.rounds {
        for (row, (server, runs)) in table.rows.iter().zip(&mut rows) {
            let figures = run(row, server, round, options.seconds)?;
            runs.extend((round > 0).then_some(figures));
        }
    }
    Ok(rows.iter().map(|(_, runs)| Figures::median(runs)).collect())
}

fn run(row: &Row, server: &Running, round: u8, seconds: u64) -> Result<Figures> {
    std::thread::scope(|scope| {
        let load = scope
            .spawn(|| server.measure(&row.load.replace("{round}", &round.to_string()), seconds));
        if let Some(disturb) = row.meanwhile {
            std::thread::sleep(Duration::from_secs(seconds) / 4);
            disturb(server)?;
        }
        load.join().map_err(|_| anyhow::anyhow!("the load panicked"))?
    })
}

/// Prints a table in Markdown, and returns how many targets it misses.
fn print(table: &Table, medians: &[Figures]) -> usize {
    let first = &medians[0];
    let fastest = medians.iter().map(|it| it.calls_per_second).fold(0.0, f64::max);
    let redis = |text: String| if first.redis_cpu_us > 0.0 { text } else { String::new() };
    let more = redis(" Redis CPU, µs | Redis bytes a key |".into());
    println!(
        "\n| {} | calls/s | ratio | CPU, µs | p50 | p99 | p99.9 | MiB |{more} targets |",
        table.name
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|{}---|", redis("--:|--:|".into()));
    let mut misses = 0;
    for (row, figures) in table.rows.iter().zip(medians) {
        let Figures {
            calls_per_second: rate, cpu_us, p50_us, p99_us, p999_us, resident_mib, ..
        } = *figures;
        let ratio = rate / first.calls_per_second;
        let judge = |target: &Target| {
            let (name, met) = match *target {
                Target::Rate(least) => (format!("{least:.2}×"), ratio >= least),
                Target::Latency => ("a third of the p99".into(), p99_us <= first.p99_us / 3.0),
                Target::Tail => ("p99.9 within 12 × p50".into(), p999_us <= 12.0 * p50_us),
                Target::NearFastest => ("0.8 × the fastest".into(), rate >= 0.8 * fastest),
                // A release counts as a call, so `cpu_us` is half of the pair's.
                Target::CpuWithRelease(most) => (
                    format!("all admitted, {most} × the CPU for both"),
                    figures.refused == 0.0 && 2.0 * cpu_us <= most * first.cpu_us,
                ),
            };
            misses += usize::from(!met);
            name + if met { "" } else { " **missed**" }
        };
        let targets = row.targets.iter().map(judge).collect::<Vec<_>>().join("; ");
        let bytes = figures.redis_bytes_per_key.map_or(String::new(), |it| format!("{it:.0}"));
        let more = redis(format!(" {:.2} | {bytes} |", figures.redis_cpu_us));
        println!(
            "| {} | {rate:.0} | {ratio:.2} | {cpu_us:.2} | {p50_us} | {p99_us} | {p999_us} | {resident_mib:.0} |{more} {targets} |",
            row.name
        );
    }
    misses
}
