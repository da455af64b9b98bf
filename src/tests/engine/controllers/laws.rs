//! The default law in front of ten workers of 100 ms, as Envoy reports them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Controlled, ROOMY, latency, yaml};
use crate::{Load, Policy};

const EXAMPLE: &str = "signal: latency, target: 200ms, min_rate: 10, max_rate: 1000";
const ERRORS: &str = "signal: error_rate, min_rate: 10, max_rate: 1000";

/// What holds in one second. Times are in milliseconds.
#[derive(Clone, Copy)]
struct Conditions {
    demand: u32,
    work: u32,
    /// Latency that takes no worker, and the percentage of requests that have it.
    waiting: (u32, u32),
    /// The percentage that fails at once.
    failing: u32,
    /// A request that would queue for longer fails at once.
    longest_queue: u32,
    patience: u32,
}

type Timeline = fn(u32) -> Conditions;

const CALM: Conditions = Conditions {
    demand: 50,
    work: 100,
    waiting: (0, 0),
    failing: 0,
    longest_queue: u32::MAX,
    patience: 1_000,
};
const FLOOD: Conditions = Conditions { demand: 300, ..CALM };

/// Timely answers as a percentage of the most possible, and failures as one of the admitted requests.
fn run(controller: &str, seconds: u32, conditions: Timeline) -> (u32, u32) {
    let (rig, mut random) = (Controlled::new(controller, ROOMY), fastrand::Rng::with_seed(1));
    let (mut free_at, mut ends) = ([0; 10], BinaryHeap::new());
    let (mut good, mut possible, mut admitted, mut failed) = (0, 0.0, 0, 0);
    for now in 0..1_000 * seconds {
        let it = conditions(now / 1_000);
        let arrives = random.u32(..1_000) < it.demand;
        let fails = random.u32(..100) < it.failing;
        if it.demand * it.work <= 10_000 {
            possible += f64::from(arrives && !fails);
        } else {
            possible += 10.0 / f64::from(it.work);
        }
        if arrives && rig.0.ask(&format!("user={}", random.u8(..20))).admitted {
            let worker = free_at.iter_mut().min().unwrap();
            admitted += 1;
            if fails || u32::saturating_sub(*worker, now) > it.longest_queue {
                failed += 1;
                ends.push(Reverse((now, "503", 0)));
            } else {
                *worker = now.max(*worker) + it.work;
                let waits = u32::from(random.u32(..100) < it.waiting.1);
                let latency = *worker - now + waits * it.waiting.0;
                let status = if latency <= it.patience { "200" } else { "0" };
                good += u32::from(status == "200");
                ends.push(Reverse((now + latency.min(it.patience), status, latency)));
            }
        }
        while let Some(&Reverse((_, status, latency))) = ends.peek().filter(|it| it.0.0 <= now) {
            ends.pop();
            match status {
                "0" => rig.sample(&[("status", status), ("flags", "16384")]),
                _ => rig.sample(&[("status", status), ("latency", &latency.to_string())]),
            }
        }
        rig.0.advance(0.001);
        rig.0.limiter.core.tick();
    }
    ((100.0 * f64::from(good) / possible) as u32, 100 * failed / admitted)
}

fn assert_goodput(least: u32, runs: &[(&str, &str, u32, Timeline)]) {
    let goodput = |&(name, controller, seconds, it)| (name, run(controller, seconds, it).0);
    let all = Vec::from_iter(runs.iter().map(goodput));
    println!("{all:?}");
    assert!(all.iter().all(|it| it.1 >= least), "{all:?}");
}

#[test]
fn overload_is_overcome_though_clients_hang_up() {
    let slow = "signal: latency, target: 7s, min_rate: 0.1, max_rate: 1000";
    assert_goodput(
        70,
        &[
            ("cold start", EXAMPLE, 120, |_| FLOOD),
            ("spike", EXAMPLE, 120, |at| Conditions {
                demand: if at < 20 { 50 } else { 500 },
                ..CALM
            }),
            ("heavier", EXAMPLE, 120, |at| Conditions {
                work: if at < 20 { 100 } else { 400 },
                ..CALM
            }),
            ("slow", slow, 600, |_| Conditions {
                demand: 6,
                work: 3_500,
                patience: 20_000,
                ..CALM
            }),
        ],
    );
}

/// Errors show a queue only once it is too long, so this signal suits it badly.
#[test]
fn a_queue_that_shows_only_as_timeouts_is_drained() {
    assert_goodput(50, &[("cold start", ERRORS, 120, |_| FLOOD)]);
}

#[test]
fn a_cut_that_does_not_help_is_undone() {
    assert_goodput(
        90,
        &[
            ("long polls", EXAMPLE, 120, |_| Conditions {
                waiting: (4_000, 5),
                patience: 9_000,
                ..CALM
            }),
            ("dependency", EXAMPLE, 120, |at| Conditions {
                waiting: (300, 100 * u32::from(at / 30 == 1)),
                ..CALM
            }),
            ("503s", EXAMPLE, 120, |_| Conditions { failing: 10, ..CALM }),
            ("503s as errors", ERRORS, 120, |_| Conditions { failing: 30, ..CALM }),
            ("outage", EXAMPLE, 120, |at| Conditions {
                failing: 100 * u32::from(at / 5 == 4),
                ..CALM
            }),
        ],
    );
}

#[test]
fn a_backend_that_rejects_is_spared_most_of_the_excess() {
    for controller in [ERRORS, EXAMPLE] {
        let (goodput, failed) = run(controller, 120, |_| Conditions { longest_queue: 50, ..FLOOD });
        println!("{goodput}% goodput, {failed}% failed");
        assert!(goodput >= 90 && failed <= 25, "{controller}: {goodput}% and {failed}%");
    }
}

#[test]
fn one_slow_request_among_few_cuts_nothing() {
    let rig = Controlled::new(EXAMPLE, ROOMY);
    for millis in ["100", "100", "300", "100"] {
        rig.sample(&[("status", "200"), ("latency", millis)]);
        rig.second([1]);
    }
    assert_eq!(rig.second([100]), [100]);
}

#[test]
fn an_edited_controller_starts_from_the_rate_in_force() {
    for signal in ["latency, target: 100ms", "error_rate", "utilization"] {
        let rig = Controlled::new("law: step, max_rate: 60", ROOMY);
        let edited = yaml(&format!("signal: {signal}, max_rate: 100000"), ROOMY);
        rig.0.limiter.core.set_policy(Policy::parse(&edited).unwrap());
        (0..10).for_each(|_| _ = rig.second([300]));
        assert_eq!((rig.status().rate, rig.status().silent), (60.0, true));
        rig.report("", Load { utilization: Some(0.1), error_rate: Some(0.0), ..latency(10.0) });
        rig.second([300]);
        assert!((60.0..=120.0).contains(&rig.status().rate), "{signal}: {:?}", rig.status());
    }
}
