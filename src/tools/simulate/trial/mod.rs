//! Puts the real engine, on a fake clock, in front of a simulated backend.
//!
//! `WEIR_TRIAL_SEEDS=20 cargo test --release --lib trial -- --nocapture` prints the figures.

mod limiters;
mod scenario;

use std::collections::VecDeque;

use self::limiters::{Aimd, Weir};
use self::scenario::*;

const UTILIZATION: &str = "signal: utilization";

const SCENARIOS: [(&str, Scenario, f64); 7] = [
    ("cold", COLD, 83.0),
    ("halve", HALVE, 85.0),
    ("spike", SPIKE, 88.0),
    ("silence", SILENCE, 85.0),
    ("reporters", REPORTERS, 83.0),
    ("small", SMALL, 85.0),
    ("large", LARGE, 85.0),
];

/// One run for each seed.
struct Runs(Vec<Run>);

impl Runs {
    fn of<L: Limiter>(scenario: &Scenario, limiter: impl Fn() -> L) -> Self {
        let seeds = std::env::var("WEIR_TRIAL_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
        Self((0..seeds).map(|seed| scenario.run(&mut limiter(), seed)).collect())
    }

    fn weir(scenario: &Scenario, settings: &str) -> Self {
        Self::of(scenario, || Weir::new(scenario, settings))
    }

    /// Prints a figure, and returns its least and greatest value.
    fn range(&self, label: &str, figure: impl Fn(&Run) -> f64) -> (f64, f64) {
        let mut values: Vec<_> = self.0.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        let (least, most) = (values[0], values[values.len() - 1]);
        println!("{label}: median {:.1}, from {least:.1} to {most:.1}", values[values.len() / 2]);
        (least, most)
    }

    fn least_goodput(&self, label: &str) -> f64 {
        self.range(&format!("goodput, {label}"), Run::goodput).0
    }
}

#[test]
fn the_capacity_law_meets_its_targets_and_beats_the_simple_laws_when_load_changes() {
    for (name, scenario, target) in SCENARIOS {
        let ours = Runs::weir(&scenario, UTILIZATION).least_goodput(name);
        let step = Runs::weir(&scenario, "signal: utilization, law: step")
            .least_goodput(&format!("{name}, step"));
        let aimd =
            Runs::of(&scenario, || Aimd::new(&scenario)).least_goodput(&format!("{name}, AIMD"));
        assert!(ours >= target && ours > step && (ours > aimd || name == "silence"), "{name}");
    }
}

#[test]
fn it_settles_soon_and_then_stays_still() {
    let runs = Runs::weir(&HALVE, UTILIZATION);
    let figures = [
        runs.range("seconds to settle from cold", |run| run.settling(0)).1 <= 10.0,
        runs.range("seconds to settle after halving", |run| run.settling(120)).1 <= 10.0,
        runs.range("seconds to settle after recovery", |run| run.settling(240)).1 <= 5.0,
        runs.range("steady p99 over base", Run::steady_p99).1 <= 1.6,
        runs.range("oscillation", Run::oscillation).1 <= 3.5,
    ];
    assert_eq!(figures, [true; 5]);
}

#[test]
fn polite_tenants_keep_their_traffic_beside_a_greedy_one() {
    for discrete in [false, true] {
        let runs =
            Runs::weir(&Scenario { plant: Plant { discrete, ..PLAIN }, ..TENANTS }, UTILIZATION);
        assert!(runs.range(&format!("polite, discrete {discrete}"), Run::polite).0 >= 99.0);
        assert!(runs.least_goodput("tenants") >= 85.0);
    }
}

#[test]
fn it_copes_with_harder_backends() {
    let smoothed = |busy: &VecDeque<f64>| busy.iter().take(10).sum::<f64>() / 10.0;
    let decaying = |busy: &VecDeque<f64>| {
        busy.iter().take(99).rfold(0.0, |mean, it| mean + (it - mean) * 0.095)
    };
    let all = Plant { discrete: true, retries: true, noise: 0.15, meter: smoothed, ..PLAIN };
    for (name, plant) in [
        ("discrete arrivals that retry", Plant { discrete: true, retries: true, ..PLAIN }),
        ("noise of 15%", Plant { noise: 0.15, ..PLAIN }),
        ("rejecting", Plant { max_wait: 0.0, ..PLAIN }),
        ("mean of 10 s", Plant { meter: smoothed, ..PLAIN }),
        ("decaying over 10 s", Plant { meter: decaying, ..PLAIN }),
        ("all, rejecting", Plant { max_wait: 0.0, ..all }),
        ("all, queueing", all),
        ("3 s late", Plant { delay: 3, ..PLAIN }),
        ("busy when idle", Plant { meter: |busy| 0.2 + 0.8 * busy[0], ..PLAIN }),
        ("curved", Plant { meter: |busy| busy[0].powf(1.5), ..PLAIN }),
    ] {
        assert!(
            Runs::weir(&Scenario { plant, ..HALVE }, UTILIZATION).least_goodput(name) >= 75.0,
            "{name}"
        );
    }
}

#[test]
fn it_steers_by_latency_or_errors_too() {
    let (latency, errors) = ("signal: latency, target: 150ms", "signal: error_rate");
    let hard = Plant { discrete: true, retries: true, noise: 0.15, ..PLAIN };
    for (name, settings, plant) in [
        ("latency", latency, PLAIN),
        ("latency, hard", latency, hard),
        ("latency that is flat until work queues", latency, Plant { slows: false, ..hard }),
        ("errors, rejecting", errors, Plant { max_wait: 0.0, ..hard }),
    ] {
        assert!(
            Runs::weir(&Scenario { plant, ..HALVE }, settings).least_goodput(name) >= 75.0,
            "{name}"
        );
    }
}
