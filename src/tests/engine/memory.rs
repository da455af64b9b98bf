//! What the memory store keeps, and what it drops.

use crate::{Engine, Settings};

use super::RATE_ALGORITHMS;
use crate::tests::support::policy;
use crate::tests::support::rig::Rig;

const CAP: usize = 2 << 20;

fn capped(rules: &str) -> Rig {
    let settings = Settings { max_memory: CAP, ..Settings::default() };
    Rig::in_memory(&policy(rules), settings, Default::default())
}

fn assert_within_cap(rig: &Rig) {
    assert!(rig.limiter.memory_use().bytes <= CAP * 11 / 10, "{:?}", rig.limiter.memory_use());
}

#[test]
fn a_flood_of_keys_spares_those_that_matter_and_new_keys_are_still_limited() {
    for algorithm in ["fixed_window", "token_bucket"] {
        let rig = capped(&format!(
            "- {{key: user, rate_limit: {{algorithm: {algorithm}, limit: 100, unit: day}}}}
- {{key: login, rate_limit: {{algorithm: {algorithm}, limit: 1, unit: day}}}}
- {{key: open, rate_limit: {{algorithm: concurrency, limit: 9}}}}"
        ));
        assert_eq!(
            [("login=blocked", 2), ("user=heavy", 60), ("open=a", 1)]
                .map(|(key, times)| rig.admitted(key, times)),
            [1, 60, 1]
        );
        (0..100_000).for_each(|user| assert!(rig.ask(&format!("user={user}")).admitted));
        assert_within_cap(&rig);
        assert!(rig.limiter.memory_use().evictions > 50_000);
        assert_eq!(
            ["login=blocked", "user=heavy", "open=a"].map(|key| rig.remaining(key)),
            [0, 40, 8]
        );
        assert_eq!(rig.admitted("user=new", 200), 100);
    }
}

#[test]
fn long_logs_lose_precision_and_not_their_counts() {
    let rig =
        capped("- {key: user, rate_limit: {algorithm: sliding_log, limit: 1000000, unit: day}}");
    for hit in 0..200_000 {
        rig.ask(["user=a", "user=b"][hit % 2]);
        rig.advance(0.001);
    }
    assert_within_cap(&rig);
    assert_eq!((rig.remaining("user=a"), rig.limiter.memory_use().evictions), (900_000, 0));
    rig.advance(86_400.0);
    (0..Engine::SWEEP_PARTS).for_each(|part| rig.limiter.sweep(part));
    assert_eq!(rig.limiter.memory_use().bytes, 0);
}

#[test]
fn leases_and_huge_counts_stay_within_the_cap() {
    for (limit, cost) in
        [("algorithm: concurrency, limit: 9", 1), ("limit: 1, unit: day", 1u64 << 40)]
    {
        let rig = capped(&format!("- {{key: user, rate_limit: {{{limit}}}}}"));
        (0..40_000).for_each(|user| drop(rig.ask(&format!("user={user}#{cost}"))));
        assert_within_cap(&rig);
    }
}

#[test]
fn idle_counters_are_dropped_and_busy_ones_kept() {
    for algorithm in RATE_ALGORITHMS {
        let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 1, window: 1s"));
        (0..100).for_each(|user| assert!(rig.ask(&format!("user={user}")).admitted));
        rig.advance(2.0);
        assert!(rig.ask("user=busy").admitted && rig.ask("user=looking#0").admitted);
        (0..Engine::SWEEP_PARTS).for_each(|part| rig.limiter.sweep(part));
        assert_eq!(rig.limiter.memory_use().counters, 1, "{algorithm}");
    }
}

#[test]
fn new_keys_push_out_idle_ones_without_a_sweep() {
    let rig = Rig::limit("limit: 1, window: 1s");
    for user in 0..50_000 {
        assert!(rig.ask(&format!("user={user}")).admitted);
        rig.advance(0.01);
    }
    assert!(rig.limiter.memory_use().counters < 8 * Engine::SWEEP_PARTS);
}
