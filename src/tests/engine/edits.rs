//! What was used outlasts an edit of the policy.

use crate::Policy;

use super::RATE_ALGORITHMS;
use crate::tests::support::redis::Deployment;
use crate::tests::support::rig::Rig;
use crate::tests::support::{policy, user_policy};

fn edit(rig: &Rig, rules: &str) {
    rig.limiter.core.set_policy(Policy::parse(&policy(rules)).unwrap());
}

#[test]
fn a_smaller_size_erases_nothing() {
    for algorithm in RATE_ALGORITHMS {
        for (small, meanwhile) in [(0, "user=a"), (1, "user=a"), (1, "user=a#0"), (40, "user=a#5")]
        {
            let limit = |size| format!("algorithm: {algorithm}, limit: {size}, unit: day");
            let rig = Rig::limit(&limit(1_000));
            assert!(rig.ask("user=a#1000").admitted);
            rig.admitted("user=a", 1);
            rig.change_limit(&limit(small));
            rig.advance(1.0);
            assert_eq!(rig.admitted(meanwhile, 3), 0);
            rig.change_limit(&limit(1_000));
            assert_eq!(rig.admitted("user=a", 3), 0, "{algorithm} after {meanwhile} at {small}");
        }
    }
}

#[test]
fn a_bucket_refills_while_it_is_blocked_and_takes_no_refund() {
    let limit = |size| format!("algorithm: token_bucket, limit: {size}, window: 100s");
    let rig = Rig::limit(&limit(100));
    assert!(rig.ask("user=a#100").admitted);
    rig.change_limit(&limit(0));
    rig.advance(10.0);
    assert!(!rig.ask("user=a").admitted && rig.ask("user=a#-5").admitted);
    rig.change_limit(&limit(100));
    assert_eq!(rig.admitted("user=a", 100), 10);
}

#[test]
#[ignore = "needs redis-server"]
fn replicas_in_a_rollout_of_a_smaller_size_admit_no_more_than_the_larger() {
    let redis = Deployment::single();
    // The smaller limit's refused bills are debt, until it is a window behind at 80.
    for (algorithm, call, expected) in [
        ("token_bucket", "user=a", 100),
        ("token_bucket", "user=a#1", 80),
        ("leaky_bucket", "user=a", 101),
    ] {
        let replicas = [100, 40].map(|size| {
            let limit = format!("algorithm: {algorithm}, limit: {size}, window: 1h");
            Rig::on_redis_under(&user_policy(&limit), &redis.url, &format!("{algorithm}{call}"))
        });
        let admitted: usize = (0..500).flat_map(|_| &replicas).map(|it| it.admitted(call, 1)).sum();
        assert_eq!(admitted, expected, "{algorithm} {call}");
    }
}

#[test]
fn a_limit_can_be_added_beside_a_used_up_one() {
    let (month, burst) = ("limit: 3, unit: month", "{name: burst, limit: 1, unit: second}");
    for (before, after) in [
        (month.to_owned(), format!("rate_limits: [{burst}, {{{month}}}]")),
        (
            format!("name: m, {month}"),
            format!("rate_limit: {{name: m, {month}}}, rate_limits: [{burst}]"),
        ),
    ] {
        let rig = Rig::limit(&before);
        assert_eq!(rig.admitted("user=a", 5), 3);
        edit(&rig, &format!("- {{key: user, {after}}}"));
        assert_eq!([rig.admitted("user=a", 5), rig.admitted("user=b", 5)], [0, 1], "{after}");
    }
}

#[test]
fn an_address_keeps_its_own_count_when_it_comes_to_be_counted_by_network() {
    let limits = RATE_ALGORITHMS[..5].iter().map(|it| format!("algorithm: {it}, unit: day"));
    for limit in limits.chain(["algorithm: concurrency".into()]) {
        let rule = |more| format!("- {{key: ip, {more}rate_limit: {{limit: 10, {limit}}}}}");
        let rig = Rig::rules(&rule(""));
        assert_eq!(rig.admitted("ip=2001:db8::1", 6), 6);
        edit(&rig, &rule("cidr: '::/0', "));
        assert_eq!(rig.admitted("ip=2001:db8::1", 10), 4, "{limit}");
        assert_eq!(rig.admitted("ip=2001:db8::2", 10), 6, "{limit}");
    }
}

#[test]
fn calls_from_a_network_leave_no_counter_for_each_address() {
    let yaml = policy("- {key: ip, prefix: {}, rate_limit: {limit: 1000, unit: day}}");
    let rig = Rig::in_memory(&yaml, Default::default(), Default::default());
    assert!((0..100).all(|host| rig.ask(&format!("ip=2001:db8::{host}")).admitted));
    assert_eq!(rig.limiter.memory_use().counters, 1);
}
