//! Compares servers in one run: each on one core, with `weir bench` on another. Linux only.
//!
//! `cargo bench --bench servers -- --help`

mod matrix;
mod server;
mod stock_tonic;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use self::matrix::Table;
use self::server::{Figures, Running};

#[derive(Parser)]
struct Options {
    /// Run only the tables whose names contain one of these
    tables: Vec<String>,
    /// A limitador-server binary to compare with
    #[arg(long)]
    limitador: Option<PathBuf>,
    /// Interleaved runs of each row; the median is shown
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// The length of each run
    #[arg(long, default_value = "2s")]
    duration: String,
    /// Serve as the stock tonic baseline on this port
    #[arg(long, hide = true)]
    stock_tonic: Option<u16>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(port) = options.stock_tonic {
        return stock_tonic::serve(port);
    }
    let chosen = |table: &Table| {
        options.tables.is_empty() || options.tables.iter().any(|it| table.name.contains(it))
    };
    let mut misses = 0;
    for table in matrix::tables(&options).into_iter().filter(chosen) {
        misses += run(&table, &options)?;
    }
    anyhow::ensure!(misses == 0, "missed {misses} of the targets");
    Ok(())
}

/// Prints a table in Markdown, and returns how many of its rows miss their target.
fn run(table: &Table, options: &Options) -> Result<usize> {
    let servers: Vec<_> =
        table.rows.iter().map(|row| Running::start(&row.server)).collect::<Result<_>>()?;
    let mut runs = vec![Vec::new(); servers.len()];
    // The first round only warms up.
    for _ in 0..=options.rounds {
        for ((row, server), runs) in table.rows.iter().zip(&servers).zip(&mut runs) {
            runs.push(server.measure(&row.load, &options.duration)?);
        }
    }
    let medians: Vec<_> = runs.iter().map(|runs| Figures::median(&runs[1..])).collect();
    let redis = medians[0].redis_cpu_us_per_call > 0.0;
    println!(
        "\n| {} | calls/s | ratio | target | CPU, µs | p50, µs | p99, µs |{}",
        table.name,
        if redis { " Redis CPU, µs | Redis bytes a key |" } else { "" }
    );
    println!("|---|--:|--:|--:|--:|--:|--:|{}", if redis { "--:|--:|" } else { "" });
    let mut misses = 0;
    for (row, figures) in table.rows.iter().zip(&medians) {
        let Figures {
            calls_per_second,
            server_cpu_us_per_call,
            p50_us,
            p99_us,
            redis_cpu_us_per_call,
            redis_bytes_per_key,
            ..
        } = figures;
        let ratio = calls_per_second / medians[0].calls_per_second;
        let missed = row.target.is_some_and(|target| ratio < target);
        let target = row
            .target
            .map_or(String::new(), |it| format!("{it}{}", if missed { ", missed" } else { "" }));
        let more = if redis {
            format!(" {redis_cpu_us_per_call:.2} | {redis_bytes_per_key:.0} |")
        } else {
            String::new()
        };
        println!(
            "| {} | {calls_per_second:.0} | {ratio:.2} | {target} | {server_cpu_us_per_call:.2} | {p50_us} | {p99_us} |{more}",
            row.name
        );
        misses += usize::from(missed);
    }
    Ok(misses)
}
