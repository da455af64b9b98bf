//! A flood of new keys costs only its own limit.

use crate::{Call, Descriptor, ManualClock, Policy, RequestedLimit, Settings, Unit};

use crate::tests::support::policy;
use crate::tests::support::rig::{Rig, START};

const CAP: usize = 1 << 20;
/// A key takes at least 41 bytes.
const TEN_TIMES_THE_CAP: usize = 10 * CAP / 41;

const QUOTAS: &str = "- {key: window, rate_limit: {limit: 100, unit: month}}
- {key: bucket, rate_limit: {algorithm: token_bucket, limit: 100, unit: year}}
- {key: log, rate_limit: {algorithm: sliding_log, limit: 100, unit: hour}}
- {key: open, rate_limit: {algorithm: concurrency, limit: 100, lease: 1h}}";

fn rig_on(rules: &str, clock: ManualClock) -> Rig {
    let settings = Settings { max_memory: CAP, ..Settings::default() };
    Rig::on_clock(Policy::parse(&policy(rules)).unwrap(), settings, clock)
}

fn rig(rules: &str) -> Rig {
    rig_on(rules, ManualClock::at(START))
}

/// Keys that have used from 1% to all of their quotas, with how much each has.
fn quotas(tenants: u64) -> impl Iterator<Item = (String, u64)> {
    let others =
        ["bucket", "log", "open"].into_iter().flat_map(|rule| (0..50).map(move |it| (rule, it)));
    let all = (0..tenants).map(|tenant| ("window", tenant)).chain(others);
    all.map(|(rule, tenant)| (format!("{rule}={tenant}"), 1 + tenant % 100))
}

fn use_quotas(rig: &Rig, tenants: u64) {
    for (key, used) in quotas(tenants) {
        let hits = if key.starts_with("log") { used } else { 1 };
        (0..hits).for_each(|_| {
            assert!((rig.advance(1e-6), rig.ask(&format!("{key}#{}", used / hits))).1.admitted)
        });
    }
}

fn flood(rig: &Rig, keys: usize, descriptor: impl Fn(usize) -> String) {
    for key in 0..keys {
        rig.ask(&descriptor(key));
        assert!(key % 1_000 > 0 || rig.limiter.memory_use().bytes <= CAP);
    }
}

fn assert_whole(rig: &Rig, tenants: u64, what: &str) {
    quotas(tenants)
        .for_each(|(key, used)| assert_eq!(rig.remaining(&key), 100 - used, "{key}, {what}"));
}

#[test]
fn ten_times_the_cap_on_one_rule_leaves_the_others_whole() {
    // The quotas take most of the memory in the first case, and the flood looks more important in all.
    for (tenants, limit, cost) in [
        (13_000, "requests_per_unit: 1, unit: year", "#1000"),
        (1_000, "algorithm: token_bucket, limit: 1, window: 36500d", ""),
        (1_000, "algorithm: concurrency, limit: 1, lease: 36500d", ""),
    ] {
        let rig = rig(&format!("{QUOTAS}\n- {{key: flood, rate_limit: {{{limit}}}}}"));
        use_quotas(&rig, tenants);
        let keys =
            if limit.contains("concurrency") { TEN_TIMES_THE_CAP / 8 } else { TEN_TIMES_THE_CAP };
        flood(&rig, keys, |key| format!("flood={key}{cost}"));
        assert_whole(&rig, tenants, limit);
        assert_eq!(rig.admitted("flood=new", 5), 1, "new keys are still limited");
    }
}

#[test]
fn quotas_that_come_during_or_after_a_flood_are_whole_too() {
    let rules = format!("{QUOTAS}\n- {{key: flood, rate_limit: {{limit: 1, unit: year}}}}");
    let rig = rig(&rules);
    flood(&rig, 21_000, |key| format!("flood={key}"));
    assert!(rig.limiter.memory_use().evictions > 0);
    rig.limiter.core.set_policy(
        Policy::parse(&policy(&format!(
            "- {{key: new, rate_limit: {{limit: 1, unit: day}}}}\n{rules}"
        )))
        .unwrap(),
    );
    use_quotas(&rig, 4_000);
    flood(&rig, 30_000, |key| format!("flood=more{key}"));
    assert_whole(&rig, 4_000, "after a reload");
}

#[test]
fn a_flood_over_many_rules_or_of_limits_in_the_request_spares_the_others() {
    let route = |it| {
        format!(
            "\n- {{key: route, value: {it}, descriptors: [{{key: user, rate_limit: {{limit: 1, unit: year}}}}]}}"
        )
    };
    let rig = rig(&format!("{QUOTAS}{}", (0..500).map(route).collect::<String>()));
    use_quotas(&rig, 5_000);
    flood(&rig, 50_000, |key| format!("route={},user={key}", key % 500));
    let limit = RequestedLimit { size: 1, unit: Unit::Year, multiplier: 1 };
    for key in (0..50_000).map(|key| key.to_string()) {
        rig.decide(&Call::new("test").descriptor(Descriptor::new("window", &key).limit(limit)));
    }
    assert_whole(&rig, 5_000, "after both");
}

#[test]
fn restored_counters_are_protected_before_and_after_a_call_names_them() {
    let rules = format!("{QUOTAS}\n- {{key: flood, rate_limit: {{limit: 1, unit: year}}}}");
    let (before, mut saved) = (rig(&rules), Vec::new());
    use_quotas(&before, 12_000);
    before.limiter.save(&mut saved).unwrap();
    let after = rig_on(&rules, before.clock).restore(&saved).unwrap();
    for round in ["unnamed", "named"] {
        flood(&after, 40_000, |key| format!("flood={round}{key}"));
        assert_whole(&after, 12_000, round);
    }
}

#[test]
fn what_a_flood_has_left_goes_first_after_a_restart_too() {
    let rules = format!("{QUOTAS}\n- {{key: flood, rate_limit: {{limit: 1, unit: year}}}}");
    let mut rig = rig(&rules);
    use_quotas(&rig, 2_000);
    for round in 0..3 {
        flood(&rig, 25_000, |key| format!("flood={round}-{key}#1000"));
        let mut saved = Vec::new();
        rig.limiter.save(&mut saved).unwrap();
        rig = rig_on(&rules, rig.clock).restore(&saved).unwrap();
    }
    assert_whole(&rig, 2_000, "after three restarts");
}

#[test]
fn within_a_limit_the_keys_go_whose_loss_lets_least_in_for_the_least_time() {
    let rig = rig("- {key: user, rate_limit: {limit: 10, window: 1000s, align: first_hit}}");
    assert!(rig.ask("user=ending#10").admitted);
    rig.advance(990.0);
    assert!(rig.ask("user=fresh#2").admitted);
    flood(&rig, 60_000, |key| format!("user={key}"));
    assert_eq!(["user=ending", "user=fresh"].map(|it| rig.remaining(it)), [10, 8]);
}
