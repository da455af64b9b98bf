//! Times the engine as a library, against `governor`'s keyed check, which matches no policy.
//!
//! `cargo bench --bench library`

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Instant;

use anyhow::{Result, ensure};
use weir::{Call, Descriptor, Engine, Policy};

const KEYS: usize = 100_000;
const CALLS: usize = 2_000_000;
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let policy = "domain: bench
descriptors: [{key: user, rate_limit: {algorithm: token_bucket, limit: 1000000, window: 1h}}]";
    let engine = Engine::new(Policy::parse(policy)?);
    let ours = |user: &String| {
        let call = Call::new("bench").descriptor(Descriptor::new("user", user));
        engine.decide(&call).is_ok_and(|decision| decision.admitted)
    };
    let limiter =
        governor::RateLimiter::keyed(governor::Quota::per_hour(NonZeroU32::try_from(1_000_000)?));
    let governor = |user: &String| limiter.check_key(user).is_ok();

    let rows: [(&str, &dyn Fn() -> f64); 4] = [
        ("governor", &|| calls_per_second(1, governor)),
        ("Weir", &|| calls_per_second(1, ours)),
        ("Weir, two threads", &|| calls_per_second(2, ours)),
        ("governor, two threads", &|| calls_per_second(2, governor)),
    ];
    let runs: Vec<_> = (0..ROUNDS).map(|_| rows.map(|(_, run)| run())).collect();
    let medians = [0, 1, 2, 3].map(|row| {
        let mut rates: Vec<_> = runs.iter().map(|run| run[row]).collect();
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    println!("| library | calls/s | ns a call |\n|---|--:|--:|");
    for ((name, _), rate) in rows.iter().zip(medians) {
        println!("| {name} | {rate:.0} | {:.0} |", 1e9 / rate);
    }
    let (against, scaling) = (medians[1] / medians[0], medians[2] / medians[1]);
    println!(
        "\n{against:.2} × governor (target 0.5); two threads make {scaling:.2} × one (target 1.8)"
    );
    ensure!(against >= 0.5 && scaling >= 1.8, "missed a target");
    Ok(())
}

/// Each thread has keys of its own, and visits them in a scattered order.
fn calls_per_second(threads: usize, admits: impl Fn(&String) -> bool + Sync) -> f64 {
    let keys =
        |thread| (0..KEYS).map(|key| format!("user-{thread}-{}", key * 7_919 % KEYS)).collect();
    let keys: Vec<Vec<String>> = (0..threads).map(keys).collect();
    let started = Instant::now();
    std::thread::scope(|scope| {
        for keys in &keys {
            scope.spawn(|| {
                assert!(keys.iter().cycle().take(CALLS).all(|key| admits(black_box(key))))
            });
        }
    });
    (threads * CALLS) as f64 / started.elapsed().as_secs_f64()
}
