//! Compares this build with an earlier one.
//!
//! On a shared machine, runs that follow each other differ by more than the 3% that is to be found. So
//! both builds serve at the same time on one core, and their CPU a call is compared.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::Options;
use crate::matrix::{Row, Table};
use crate::server::{Running, served};

const LEAST_RATIO: f64 = 0.97;

/// Prints a table, and returns how many of its rows have lost too much.
pub fn run(table: &Table, baseline: &Path, options: &Options) -> Result<usize> {
    println!("\n| {} | calls a CPU second, times the baseline |\n|---|--:|", table.name);
    let mut misses = 0;
    for row in table.rows.iter().filter(|row| row.server.is_weir()) {
        let ratio = compare(row, baseline, options)?;
        misses += usize::from(ratio < LEAST_RATIO);
        println!(
            "| {} | {ratio:.3}{} |",
            row.name,
            if ratio < LEAST_RATIO { " **missed**" } else { "" }
        );
    }
    Ok(misses)
}

fn compare(row: &Row, baseline: &Path, options: &Options) -> Result<f64> {
    let (ours, theirs) =
        (Running::start(&row.server, &served())?, Running::start(&row.server, baseline)?);
    let round = |round| {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| crate::run(row, &theirs, round, options.seconds));
            let ours = crate::run(row, &ours, round, options.seconds)?;
            Ok(other.join().map_err(|_| anyhow!("the load panicked"))??.cpu_us / ours.cpu_us)
        })
    };
    // The first round only warms up.
    let mut ratios = (0..=options.rounds).map(round).collect::<Result<Vec<_>>>()?.split_off(1);
    ratios.sort_by(f64::total_cmp);
    Ok(ratios[ratios.len() / 2])
}
