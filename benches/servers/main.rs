//! Compares servers in one run: each on one core, with `weir bench` on another. Linux only.
//!
//! `cargo bench --bench servers -- --help`

mod contender;
mod stock_tonic;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use self::contender::{Contender, Figures};

const ALGORITHMS: [&str; 5] =
    ["fixed_window", "sliding_log", "sliding_counter", "sliding_window", "token_bucket"];

#[derive(Parser)]
struct Options {
    /// A limitador-server binary, to compare with in place of stock tonic
    #[arg(long)]
    limitador: Option<PathBuf>,
    /// Interleaved runs of each server; the median is shown
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// The length of each run
    #[arg(long, default_value = "3s")]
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
    let target = if options.limitador.is_some() { 3.0 } else { 1.9 };
    let mut contenders: Vec<_> =
        options.limitador.iter().map(|it| Contender::limitador(it)).collect::<Result<_>>()?;
    contenders.push(Contender::stock_tonic()?);
    let peers = contenders.len();
    for algorithm in ALGORITHMS {
        contenders.push(Contender::weir(algorithm)?);
    }

    let mut runs = vec![Vec::new(); contenders.len()];
    for _ in 0..options.rounds {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            runs.push(contender.measure(&options.duration)?);
        }
    }
    let medians: Vec<_> = runs.iter().map(|runs| Figures::median(runs)).collect();
    println!(
        "| Server | calls/s | × {} | CPU a call, µs | p50, µs | p99, µs |",
        contenders[0].name
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let ratio = |figures: &Figures| figures.calls_per_second / medians[0].calls_per_second;
    for (contender, it) in contenders.iter().zip(&medians) {
        println!(
            "| {} | {:.0} | {:.2} | {:.2} | {} | {} |",
            contender.name,
            it.calls_per_second,
            ratio(it),
            it.server_cpu_us_per_call,
            it.p50_us,
            it.p99_us
        );
    }
    anyhow::ensure!(
        medians[peers..].iter().all(|it| ratio(it) >= target),
        "missed the target of {target}×"
    );
    Ok(())
}
