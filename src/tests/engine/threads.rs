//! Exact counts under contention.

use super::RATE_ALGORITHMS;
use crate::tests::support::rig::Rig;

fn in_parallel(work: impl Fn(usize) -> usize + Sync) -> usize {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

#[test]
fn many_threads_on_one_key_admit_exactly_the_limit() {
    for algorithm in RATE_ALGORITHMS {
        let queue = if algorithm == "leaky_bucket" { ", queue: 4999" } else { "" };
        let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 5000, window: 1h{queue}"));
        assert_eq!(in_parallel(|_| rig.admitted("user=hot", 2_000)), 5_000, "{algorithm}");
    }
}

#[test]
fn calls_that_share_counters_in_any_order_are_each_one_step() {
    let rig = Rig::rules(
        "- {key: a, rate_limit: {limit: 3000, unit: day}}
- {key: b, rate_limit: {algorithm: token_bucket, limit: 9000, unit: day}}
- {key: c, rate_limit: {algorithm: sliding_log, limit: 9000, unit: day}}",
    );
    let orders = ["a=1 b=1 c=1", "c=1 b=1 a=1", "b=1 a=1 c=1"];
    assert_eq!(in_parallel(|thread| rig.admitted(orders[thread % 3], 1_000)), 3_000);
    assert_eq!((rig.remaining("b=1"), rig.remaining("c=1")), (6_000, 6_000));
}
