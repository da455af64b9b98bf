//! Looks, limits of 0, and debt.

use crate::{Call, Descriptor, RequestedLimit, Unit};

use super::RATE_ALGORITHMS;
use crate::tests::support::rig::{Rig, call};

fn every_kind(size: u32) -> impl Iterator<Item = String> {
    let named = RATE_ALGORITHMS.map(|it| format!("algorithm: {it}, limit: {size}, unit: day"));
    named.into_iter().chain([
        format!("algorithm: concurrency, limit: {size}, max_wait: 1s"),
        format!("limit: {size}, window: 1h"),
    ])
}

#[test]
fn a_limit_of_zero_refuses_looks_and_stores_nothing() {
    let others = [
        "requests_per_unit: 0, unit: day",
        "limit: 0, unit: day, charge: always",
        "algorithm: token_bucket, limit: 0, unit: day, burst: 20",
    ];
    for limit in every_kind(0).chain(others.map(Into::into)) {
        let rig = Rig::limit(&limit);
        assert_eq!(
            ["user=a#0", "user=a", "user=a#9"].map(|it| rig.admitted(it, 30)),
            [0; 3],
            "{limit}"
        );
        assert_eq!(rig.limiter.memory_use().counters, 0, "{limit}");
    }
    let limit = RequestedLimit { size: 0, unit: Unit::Day, multiplier: 1 };
    let look = Call::new("test").descriptor(Descriptor::new("user", "a").limit(limit).cost(0));
    assert!(!Rig::limit("limit: 9, unit: day").decide(&look).admitted);
}

#[test]
fn a_look_is_refused_when_nothing_is_left() {
    let passes = |rig: &Rig| {
        (0..30)
            .filter(|_| rig.ask("user=a#0").admitted)
            .inspect(|_| drop(rig.ask("user=a#1")))
            .count()
    };
    for limit in every_kind(5) {
        // One hit of a leaky bucket leaves at once, and five wait.
        let expected = if limit.contains("leaky") { 6 } else { 5 };
        assert_eq!(passes(&Rig::limit(&limit)), expected, "{limit}");
    }
    assert_eq!(passes(&Rig::limit("requests_per_unit: 5, unit: day")), 6);
}

#[test]
fn a_look_in_shadow_or_quota_mode_is_over_like_any_hit() {
    let rig = Rig::rules(
        "- {key: trial, shadow_mode: true, rate_limit: {limit: 0, unit: day}}
- {key: pool, quota_mode: true, rate_limit: {limit: 1, unit: day}}",
    );
    assert!(rig.ask("trial=a#0 pool=a").admitted && rig.ask("pool=a#0 pool=b#0").admitted);
    assert!(rig.ask("pool=b").admitted && !rig.ask("pool=a#0 pool=b#0").admitted);
}

#[test]
fn one_huge_cost_leaves_a_key_at_most_a_window_behind() {
    for algorithm in RATE_ALGORITHMS {
        for (charge, huge) in
            [("", call("user=a#1000000")), (", charge: always", call("user=a").cost(1_000_000))]
        {
            let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 10, window: 1m{charge}"));
            // Half of this window is left, and half of the next is what a sliding counter needs.
            rig.advance(30.0);
            assert!(!rig.decide(&huge).admitted && !rig.decide(&huge).admitted);
            rig.advance(66.0);
            assert!(rig.ask("user=a").admitted, "{algorithm}{charge}");
        }
    }
}

#[test]
fn the_refund_of_a_huge_refused_cost_takes_only_that_back() {
    for algorithm in &RATE_ALGORITHMS[..5] {
        let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 1000, unit: day"));
        assert!(rig.ask("user=a#900").admitted && !rig.ask("user=a#5000").admitted);
        assert_eq!(rig.standing("user=a#-5000").remaining, 100, "{algorithm}");
    }
}
