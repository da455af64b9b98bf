//! Both stores get the same random calls, and must give the same answers to the microsecond.

use std::time::Duration;

use crate::Settings;
use proptest::prelude::*;

use crate::tests::support::redis::Deployment;
use crate::tests::support::rig::{Rig, call};
use crate::tests::support::{policy, seeded};

const ALGORITHMS: [&str; 10] = [
    "fixed_window",
    "fixed_window, align: first_hit",
    "sliding_log",
    "sliding_counter",
    "sliding_window, slices: 7",
    "sliding_window, slices: 3600",
    "token_bucket",
    "token_bucket, burst: 3",
    "leaky_bucket",
    "leaky_bucket, wait: caller, queue: 2",
];

/// Sizes, windows and costs of very different magnitudes, since Lua's numbers are floats.
fn amount() -> impl Strategy<Value = u64> {
    prop_oneof![6 => 0..6u64, 2 => 0..60u64, 1 => 0..1_000_000_000_000_000u64, 1 => Just(999_999_999_999_989)]
}

fn rules(sizes: &[u64], rules: &[(usize, &str, &str, &str)]) -> String {
    let rule = |(key, (size, (algorithm, window, charge, mode))): (
        usize,
        (_, &(usize, _, _, _)),
    )| {
        format!(
            "- {{key: k{key}, {mode} rate_limit: {{algorithm: {}, limit: {size}, window: {window}{charge}}}}}\n",
            ALGORITHMS[*algorithm]
        )
    };
    let fixed = "- {key: k3, rate_limit: {requests_per_unit: 4, unit: second}}
- {key: k4, rate_limit: {algorithm: concurrency, limit: 4, lease: 2s}}
- {key: k5, rate_limit: {limit: 4, unit: day, align: calendar, time_zone: Asia/Kolkata}}
- {key: k6, rate_limit: {algorithm: sliding_log, limit: 90, window: 9s, controller: c}}
- {key: k7, prefix: {}, rate_limits: [{limit: 3, window: 1s}, {name: b, algorithm: token_bucket, limit: 2, window: 1s}]}
controllers: [{name: c, law: step, max_rate: 30}]";
    policy(&(sizes.iter().zip(rules).enumerate().map(rule).collect::<String>() + fixed))
}

#[test]
#[ignore = "needs redis-server"]
fn memory_and_redis_answer_alike() {
    let redis = Deployment::single();
    let pick = |choices: &'static [&'static str]| prop::sample::select(choices);
    let rule = (
        0..ALGORITHMS.len(),
        pick(&["1s", "1s", "1337ms", "1h", "36499d"]),
        pick(&["", ", charge: always", ", charge: admitted"]),
        pick(&["", "", "shadow_mode: true,", "quota_mode: true,"]),
    );
    let cost = prop_oneof![4 => Just(String::new()), 2 => amount().prop_map(|it| format!("#{it}")), 1 => amount().prop_map(|it| format!("#-{it}"))];
    let descriptors = prop::collection::vec(
        (0..8, cost).prop_map(|(key, cost)| format!("k{key}=::1{cost}")),
        1..4,
    );
    let wait = prop_oneof![8 => 0..40_000u64, 3 => 0..1_500_000u64, 1 => 0..40_000_000_000u64];
    let step = (
        wait,
        descriptors,
        prop::option::of(0..2_000u64),
        prop::option::weighted(0.03, [amount(), amount(), amount()]),
        any::<bool>(),
    );
    proptest!(seeded(), |(sizes in [amount(), amount(), amount()], kinds in prop::collection::vec(rule, 3), steps in prop::collection::vec(step, 1..120))| {
        let memory = Rig::in_memory(&rules(&sizes, &kinds), Settings::default(), Default::default());
        let shared = Rig::on_redis(&rules(&sizes, &kinds), &redis.url);
        for (wait, descriptors, patience, sizes, release) in steps {
            let descriptors = descriptors.join(" ");
            let [ours, theirs] = [&memory, &shared].map(|rig| {
                rig.clock.advance(Duration::from_micros(wait));
                sizes.inspect(|sizes| rig.limiter.core.set_policy(crate::Policy::parse(&rules(sizes, &kinds)).unwrap()));
                let mut decision = rig.decide(&patience.into_iter().map(Duration::from_millis).fold(call(&descriptors), crate::Call::patience));
                let released = decision.lease.take().map(|lease| release && rig.release(&lease));
                (decision, released)
            });
            prop_assert_eq!(ours, theirs, "{}", descriptors);
        }
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_long_log_is_paged_in_and_compacted_without_loss() {
    let (redis, mut random) = (Deployment::single(), fastrand::Rng::with_seed(5));
    let rules = policy("- {key: k, rate_limit: {algorithm: sliding_log, limit: 400, window: 1s}}");
    let rigs = [
        Rig::in_memory(&rules, Settings::default(), Default::default()),
        Rig::on_redis(&rules, &redis.url),
    ];
    for _ in 0..4_000 {
        let longest = if random.u8(..) == 0 { 700_000 } else { 5_000 };
        let wait = Duration::from_micros(random.u64(..longest));
        let descriptor = random
            .choice([["k=a#-90", "k=a#150", "k=a#-2"].as_slice(), &["k=a"; 200]].concat())
            .unwrap();
        let [ours, theirs] =
            rigs.each_ref().map(|rig| (rig.clock.advance(wait), rig.ask(descriptor)).1);
        assert_eq!(ours, theirs);
    }
}
