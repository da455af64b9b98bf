//! Times the engine as a library, against the `limitador` crate and `governor`'s keyed check, which
//! matches no policy.
//!
//! `cargo bench --bench library`

use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use weir::{Call, Descriptor, Engine, Policy};

const KEYS: usize = 100_000;
const RUN: Duration = Duration::from_millis(500);
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    // A full bucket is forgotten, so a fast refill would leave next to no keys to hold.
    let policy = "domain: bench
descriptors:
- {key: user, rate_limit: {algorithm: token_bucket, limit: 60, window: 1h, burst: 1000000}}";
    let engine = Engine::new(Policy::parse(policy)?);
    let ours = |user: &String| {
        let call = Call::new("bench").descriptor(Descriptor::new("user", user));
        engine.decide(&call).is_ok_and(|decision| decision.admitted)
    };
    let quota = governor::Quota::per_hour(60.try_into()?).allow_burst(1_000_000.try_into()?);
    let limiter = governor::RateLimiter::keyed(quota);
    let governor = |user: &String| limiter.check_key(user).is_ok();

    let peer = limitador::RateLimiter::new(10 * KEYS as u64);
    peer.add_limit(limitador::limit::Limit::new(
        "bench",
        1_000_000,
        3_600,
        [],
        ["user".try_into()?],
    ));
    let namespace = "bench".into();
    let limitador = |user: &String| {
        let values = HashMap::from([("user".to_owned(), user.clone())]).into();
        peer.check_rate_limited_and_update(&namespace, &values, 1).is_ok_and(|it| !it.limited)
    };

    let rows: [(&str, &dyn Fn() -> f64); 5] = [
        ("Weir", &|| calls_per_second(1, ours)),
        ("governor", &|| calls_per_second(1, governor)),
        ("limitador", &|| calls_per_second(1, limitador)),
        ("Weir, two threads", &|| calls_per_second(2, ours)),
        ("governor, two threads", &|| calls_per_second(2, governor)),
    ];
    let runs: Vec<_> = (0..ROUNDS).map(|_| rows.map(|(_, run)| run())).collect();
    let medians = [0, 1, 2, 3, 4].map(|row| {
        let mut rates: Vec<_> = runs.iter().map(|run| run[row]).collect();
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    println!("| library | calls/s | ns a call |\n|---|--:|--:|");
    for ((name, _), rate) in rows.iter().zip(medians) {
        println!("| {name} | {rate:.0} | {:.0} |", 1e9 / rate);
    }
    let [one, governor, limitador, two, _] = medians;
    let ratios = [
        ("limitador", one / limitador, 10.0),
        ("governor", one / governor, 0.5),
        ("one thread, with two", two / one, 1.8),
    ];
    println!();
    ratios
        .iter()
        .for_each(|(name, ratio, target)| println!("{ratio:.2} × {name} (target {target})"));
    ensure!(ratios.iter().all(|(_, ratio, target)| ratio >= target), "missed a target");
    Ok(())
}

/// Each thread has keys of its own, and visits them in a scattered order.
fn calls_per_second(threads: usize, admits: impl Fn(&String) -> bool + Sync) -> f64 {
    let keys =
        |thread| (0..KEYS).map(|key| format!("user-{thread}-{}", key * 7_919 % KEYS)).collect();
    let keys: Vec<Vec<String>> = (0..threads).map(keys).collect();
    let run = |keys: &[String]| {
        let (started, mut calls) = (Instant::now(), 0);
        while started.elapsed() < RUN {
            assert!(keys.iter().all(|key| admits(black_box(key))));
            calls += keys.len();
        }
        calls as f64 / started.elapsed().as_secs_f64()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = keys.iter().map(|keys| scope.spawn(|| run(keys))).collect();
        threads.into_iter().map(|thread| thread.join().expect("every call is admitted")).sum()
    })
}
