//! Matching beyond what the conformance cases cover.

use crate::{Call, Descriptor, RequestedLimit, Status, Unit};

use crate::tests::support::rig::Rig;

fn rule(selector: &str, limit: u32) -> String {
    format!("- {{{selector}, rate_limit: {{requests_per_unit: {limit}, unit: day}}}}\n")
}

#[test]
fn precedence_is_exact_then_longest_range_then_wildcard_then_key() {
    let rig = Rig::rules(
        &[
            rule("key: ip", 1),
            rule("key: ip, value: '1*'", 2),
            rule("key: ip, cidr: [10.0.0.0/8, 'fd00::/8']", 3),
            rule("key: ip, cidr: [10.1.2.3/16, '::ffff:192.0.2.0/120', 198.51.100.7]", 4),
            rule("key: ip, value: 10.1.0.1", 5),
        ]
        .concat(),
    );
    for (address, limit) in [
        ("203.0.113.9", 1),
        ("nonsense", 1),
        ("11.0.0.1", 2),
        ("10.2.0.1", 3),
        ("fd12::1", 3),
        ("10.1.0.2", 4),
        ("::ffff:10.1.0.2", 4),
        ("192.0.2.200", 4),
        ("198.51.100.7", 4),
        ("10.1.0.1", 5),
    ] {
        assert_eq!(rig.standing(&format!("ip={address}")).limit, limit, "{address}");
    }
}

#[test]
fn internal_ranges_can_be_exempt() {
    let exempt = "- {key: ip, cidr: [10.0.0.0/8, 'fd00::/8'], rate_limit: {unlimited: true}}";
    let rig = Rig::rules(&(rule("key: ip", 1) + exempt));
    for (address, admitted) in
        [("10.1.2.3", 3), ("fd00::1", 3), ("203.0.113.9", 1), ("2001:db8::1", 1)]
    {
        assert_eq!(rig.admitted(&format!("ip={address}"), 3), admitted, "{address}");
    }
}

#[test]
fn a_range_counts_each_address_however_it_is_spelt() {
    let rig = Rig::rules(&rule("key: ip, cidr: [0.0.0.0/0, '::/0']", 9));
    let spellings =
        ["2001:db8::1", "2001:DB8:0:0::0001", "2001:db9::1", "10.0.0.1", "::ffff:10.0.0.1"];
    assert_eq!(
        spellings.map(|address| rig.standing(&format!("ip={address}")).remaining),
        [8, 7, 8, 8, 7]
    );
}

#[test]
fn a_shared_range_has_one_counter() {
    let rig = Rig::rules(
        &(rule("key: ip, cidr: [10.0.0.0/8, 11.0.0.0/8], share_threshold: true", 9)
            + &rule("key: ip", 9)),
    );
    let values = ["10.0.0.1", "10.9.9.9", "11.0.0.1", "10.0.0.0/8", "10.0.0.0/7"];
    assert_eq!(values.map(|value| rig.standing(&format!("ip={value}")).remaining), [8, 7, 8, 6, 8]);
}

#[test]
fn a_key_may_have_a_wildcard() {
    let rig = Rig::rules(
        &[
            rule("key: 'x-*', value: 'a*'", 1),
            rule("key: x-user, value: '*'", 2),
            rule("key: 'x-*'", 3),
        ]
        .concat(),
    );
    assert_eq!(
        ["x-user=ann", "x-user=bob", "x-team=red"].map(|it| rig.standing(it).limit),
        [1, 2, 3]
    );
    assert_eq!(rig.ask("user=ann").statuses(), [Status::Unmatched]);
}

#[test]
fn one_of_several_limits_can_be_replaced() {
    let rig = Rig::rules(
        "- {key: user, rate_limits: [{name: low, limit: 1, unit: day}, {name: high, limit: 3, unit: day}]}
- {key: plan, rate_limit: {unlimited: true, replaces: [{name: low}]}}",
    );
    assert_eq!(rig.admitted("user=a plan=gold", 5), 3);
}

#[test]
fn a_limit_in_the_request_bypasses_the_algorithm_and_may_span_several_units() {
    let rig = Rig::limit("algorithm: token_bucket, limit: 100, window: 30s");
    let limit = RequestedLimit { size: 1, unit: Unit::Second, multiplier: 30 };
    let call = Call::new("test").descriptor(Descriptor::new("user", "a").limit(limit));
    assert!(rig.decide(&call).admitted);
    assert_eq!(rig.decide(&call).retry_after.unwrap().as_secs(), 30);
    assert_eq!(rig.remaining("user=a"), 100);
}

#[test]
fn counters_of_other_windows_and_algorithms_are_apart() {
    let rig = Rig::limit("limit: 1, unit: hour");
    for (limit, fresh) in [
        ("limit: 1, unit: hour", true),
        ("requests_per_unit: 1, window: 60m, name: renamed", false),
        ("limit: 1, unit: day", true),
        ("limit: 1, unit: day, align: first_hit", true),
        ("limit: 1, unit: day, align: calendar", true),
        ("limit: 1, unit: day, align: calendar, time_zone: utc", false),
        ("limit: 1, unit: day, align: calendar, time_zone: Asia/Tokyo", true),
        ("limit: 1, unit: day, algorithm: sliding_window", true),
        ("limit: 1, unit: day, algorithm: sliding_window, slices: 10", false),
        ("limit: 1, unit: day, algorithm: sliding_window, slices: 2", true),
    ] {
        rig.change_limit(limit);
        assert_eq!(rig.ask("user=a").admitted, fresh, "{limit}");
    }
}
