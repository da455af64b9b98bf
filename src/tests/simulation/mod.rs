//! Real limiters that share a simulated Redis, on simulated time.
//!
//! A seed draws a [`Scenario`], running it gives a history, and the checks hold that history against
//! the manual. To add an operation, draw it in `scenario.rs` and perform it in `cluster.rs`. To tighten
//! a check, remove a variant from `known.rs`.
//!
//! `WEIR_SIMULATION_SEEDS` sets how many seeds run, and `WEIR_SIMULATION_SEED` runs one and prints it.

mod checks;
mod cluster;
mod history;
mod known;
mod link;
mod network;
mod rules;
mod scenario;
mod server;
mod store;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use self::{known::Known, scenario::Scenario};

const DEFAULT_SEEDS: u64 = 1_000;

/// Simulated time, in the whole milliseconds of Tokio's timers.
type Millis = u64;

#[test]
fn replicas_keep_the_promises_of_the_manual() {
    let only = variable("WEIR_SIMULATION_SEED");
    let count = variable("WEIR_SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS);
    assert!(count > 0, "WEIR_SIMULATION_SEEDS must be at least 1");
    let (mut failures, mut known) = (Vec::new(), BTreeMap::<Known, Vec<u64>>::new());
    for seed in only.map_or(0..=count - 1, |seed| seed..=seed) {
        match catch_unwind(|| simulate(seed, only.is_some())) {
            Ok(findings) => {
                findings.known.into_keys().for_each(|it| known.entry(it).or_default().push(seed));
                failures.extend(findings.violations.into_iter().next().map(|it| (seed, it)));
            }
            Err(_) => failures.push((seed, "it panicked".into())),
        }
    }
    for (weakness, seeds) in &known {
        println!("{weakness:?} shows in {} seeds, first in {}", seeds.len(), seeds[0]);
    }
    if let Some((first, _)) = failures.first() {
        let lines = failures.iter().take(10).map(|(seed, it)| format!("seed {seed}: {it}\n"));
        panic!(
            "{} seeds failed\n{}To run one alone:\n  WEIR_SIMULATION_SEED={first} \
             cargo test --lib tests::simulation::replicas -- --nocapture",
            failures.len(),
            String::from_iter(lines),
        );
    }
    if only.is_none() && count >= DEFAULT_SEEDS {
        for weakness in Known::ALL {
            assert!(
                known.contains_key(weakness),
                "no seed shows {weakness:?}; if mended, remove it"
            );
        }
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let run = |seed| cluster::run(&Scenario::draw(seed).into()).to_string();
    let runs = Vec::from_iter((0..20).map(run));
    for (seed, first) in (0..).zip(&runs) {
        assert!(*first == run(seed), "seed {seed} gave two different runs");
    }
    assert!(runs.array_windows().all(|[a, b]| a != b), "two seeds gave the same run");
}

fn simulate(seed: u64, verbose: bool) -> checks::Findings {
    let scenario = Scenario::draw(seed).into();
    let history = cluster::run(&scenario);
    let findings = checks::all(&scenario, &history);
    if verbose {
        println!("{scenario}\n{history}\n{findings:#?}");
    }
    findings
}

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not `{text}`")))
}
