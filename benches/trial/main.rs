//! Puts controllers in front of simulated backends, in scenarios that are drawn from seeds.
//!
//! `cargo bench --bench trial -- [SIGNAL] [FIRST_SEED] [COUNT]`. Seeds below 100,000 are for tuning.

#![allow(clippy::unwrap_used, reason = "a failed step should end the run")]

mod backend;
mod ideal;
mod run;
mod scenario;
mod weir;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::scenario::{Discipline, Scenario};
use self::weir::Weir;

const SIGNALS: [&str; 4] = ["in_flight", "latency", "error_rate", "utilization"];
/// The rate signals act once a second and so need long runs, which a faster backend would make slow.
const MOST_CAPACITY: f64 = 500.0;

/// A run beside the ideal's, in percent and for the p99 as a factor.
struct Score {
    goodput: f64,
    p99: f64,
    critical: f64,
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|it| it != "--bench"));
    let number =
        |place: usize, default| arguments.get(place).map_or(default, |it| it.parse().unwrap());
    let seeds = number(1, 100_000)..number(1, 100_000) + number(2, 500);
    println!(
        "| signal | | median | worst 5% | p99, times the ideal's | critical requests served |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    for signal in SIGNALS.into_iter().filter(|it| arguments.first().is_none_or(|only| only == it)) {
        for (overloaded, name) in [(true, "overloaded"), (false, "not overloaded")] {
            let scores = on_all_cores(&seeds, |seed| score(signal, seed, overloaded));
            let show = |figure: fn(&Score) -> f64, part: f64, digits| {
                let mut all = Vec::from_iter(scores.iter().map(figure).filter(|it| it.is_finite()));
                all.sort_by(f64::total_cmp);
                all.get((part * all.len() as f64) as usize)
                    .map(|it| format!("{it:.digits$}"))
                    .unwrap_or_default()
            };
            let (median, worst) = (show(|it| it.goodput, 0.5, 1), show(|it| it.goodput, 0.05, 1));
            let (p99, critical) = (show(|it| it.p99, 0.5, 2), show(|it| it.critical, 0.5, 1));
            println!("| `{signal}` | {name} | {median} | {worst} | {p99} | {critical} |");
        }
    }
}

/// There is none for an overload that the signal cannot see.
fn score(signal: &'static str, seed: u64, overloaded: bool) -> Option<Score> {
    let most_capacity = if signal == "in_flight" { f64::INFINITY } else { MOST_CAPACITY };
    let scenario = Scenario::draw(seed, overloaded, most_capacity);
    let rejects = matches!(scenario.discipline, Discipline::Rejecting(_));
    if overloaded && signal == if rejects { "latency" } else { "error_rate" } {
        return None;
    }
    let ideal = ideal::ideal(&scenario, overloaded);
    let ours = run::run(&scenario, &mut Weir::new(&scenario, signal));
    Some(Score {
        goodput: 100.0 * ours.good as f64 / ideal.good as f64,
        p99: ours.p99 / ideal.p99,
        critical: 100.0 * ours.good_critical as f64 / ideal.good_critical as f64,
    })
}

fn on_all_cores(
    seeds: &std::ops::Range<u64>,
    score: impl Fn(u64) -> Option<Score> + Sync,
) -> Vec<Score> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(mine.take_while(|seed| seeds.contains(seed)).filter_map(&score))
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().unwrap().get();
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        threads.into_iter().flat_map(|it| it.join().unwrap()).collect()
    })
}
