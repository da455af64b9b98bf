//! Tests of what `benches/trial` does not draw: poor reports, poor reporters and unequal tenants.
//!
//! They put the real engine, on a fake clock, in front of the simulated backend.

mod scenario;
mod weir;

use std::collections::VecDeque;

use self::scenario::*;
use self::weir::Weir;

const UTILIZATION: &str = "signal: utilization";

fn run(scenario: &Scenario, settings: &str) -> Run {
    scenario.run(&mut Weir::new(&scenario.rates, scenario.tenants, settings))
}

#[track_caller]
fn assert_goodput(name: &str, scenario: &Scenario, settings: &str, least: f64) {
    let goodput = run(scenario, settings).goodput();
    println!("{name}: {goodput:.1}%");
    assert!(goodput >= least, "{name}: {goodput:.1}%");
}

#[test]
fn silence_and_a_wild_reporter_cost_little() {
    assert_goodput("silence", &SILENCE, UTILIZATION, 85.0);
    assert_goodput("reporters", &REPORTERS, UTILIZATION, 83.0);
}

#[test]
fn polite_tenants_keep_their_traffic_beside_a_greedy_one() {
    for discrete in [false, true] {
        let run = run(&Scenario { plant: Plant { discrete, ..PLAIN }, ..TENANTS }, UTILIZATION);
        assert!(
            run.polite() >= 99.0 && run.goodput() >= 85.0,
            "{} {}",
            run.polite(),
            run.goodput()
        );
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
        assert_goodput(name, &Scenario { plant, ..HALVE }, UTILIZATION, 75.0);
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
        assert_goodput(name, &Scenario { plant, ..HALVE }, settings, 75.0);
    }
}
