//! Who is charged what.

use std::time::Duration;

use crate::{RefusedCalls, Settings, policy::Options};

use super::RATE_ALGORITHMS;
use crate::tests::support::policy;
use crate::tests::support::rig::{Rig, call};

const SITE: &str = "- {key: site, rate_limit: {requests_per_unit: 5, unit: minute}}";
const BLOCKED: &str = "- {key: blocked, rate_limit: {requests_per_unit: 0, unit: minute}}";

fn rig_with(rules: &str, change: impl FnOnce(&mut Settings)) -> Rig {
    let mut settings = Settings::default();
    change(&mut settings);
    Rig::with(&policy(rules), settings, Options::default())
}

#[test]
fn a_blocked_user_does_not_drain_a_shared_limit() {
    let rig = Rig::rules(&format!(
        "{SITE}\n- {{key: user, rate_limit: {{requests_per_unit: 2, unit: minute}}}}"
    ));
    assert_eq!(rig.admitted("user=a site=all", 10), 2);
    assert_eq!(rig.admitted("user=b site=all", 2), 2);
    assert_eq!(rig.remaining("site=all"), 1);
}

#[test]
fn refused_calls_are_charged_as_the_limit_and_the_settings_say() {
    use RefusedCalls::*;
    let (plain, named) =
        ("requests_per_unit: 10, unit: hour", "algorithm: fixed_window, limit: 10, window: 1h");
    let (admitted, always) =
        (format!("{plain}, charge: admitted"), format!("{named}, charge: always"));
    // Whether the limit is charged when: another refuses, another refuses a bill, it is over, a bill is over.
    for (limit, refused_calls, charged) in [
        (plain, ChargeBills, [false, true, true, true]),
        (named, ChargeBills, [false, true, false, true]),
        (plain, ChargeBillsIfOver, [false, false, true, true]),
        (named, ChargeBillsIfOver, [false, false, false, true]),
        (named, ChargeAll, [true; 4]),
        (&admitted, ChargeAll, [false; 4]),
        (&always, ChargeBillsIfOver, [true; 4]),
        ("algorithm: leaky_bucket, limit: 10, window: 1h, queue: 9", ChargeBills, [false; 4]),
    ] {
        let rules = format!("{BLOCKED}\n- {{key: user, rate_limit: {{{limit}}}}}");
        let calls = [
            call("user=a blocked=x"),
            call("user=a#1 blocked=x"),
            call("user=a").cost(11),
            call("user=a#11"),
        ];
        let found = calls.map(|call| {
            let rig = rig_with(&rules, |settings| settings.refused_calls = refused_calls);
            assert!(!rig.decide(&call).admitted);
            rig.remaining("user=a") < 10
        });
        assert_eq!(found, charged, "{limit} with {refused_calls:?}");
    }
}

#[test]
fn a_look_costs_nothing() {
    let rig = Rig::rules(SITE);
    assert_eq!(rig.admitted("site=all#0", 10), 10);
    assert_eq!(
        rig.decide(&call("site=all").cost(0)).statuses()[0].standing().unwrap().remaining,
        4
    );
}

#[test]
fn a_bill_is_recorded_in_full_as_debt() {
    for (algorithm, paid_off_in) in [("fixed_window", 60_000), ("token_bucket", 12_060)] {
        let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 1000, window: 1m"));
        assert!(rig.ask("user=a#0").admitted);
        assert!(!rig.ask("user=a#1200").admitted);
        assert_eq!(rig.ask("user=a#0").retry_after, Some(Duration::from_millis(paid_off_in)));
    }
}

#[test]
fn debt_stops_growing_a_whole_window_behind() {
    let rig = Rig::limit("algorithm: token_bucket, limit: 1000, window: 1m");
    assert_eq!(rig.admitted("user=a#500", 50), 2);
    assert_eq!(rig.ask("user=a#0").retry_after, Some(Duration::from_millis(60_060)));
}

#[test]
fn a_reservation_can_be_partly_refunded() {
    let rig = Rig::limit("limit: 1000, window: 1h, charge: admitted");
    assert_eq!(rig.admitted("user=a#400", 3), 2);
    assert_eq!(rig.standing("user=a#-300").remaining, 500);
    assert!(rig.ask("user=a#400").admitted);
}

#[test]
fn a_refund_happens_in_a_refused_call_and_rescues_no_quota() {
    let rig = rig_with(&format!("{SITE}\n{BLOCKED}"), |settings| settings.quota_mode = true);
    assert!(rig.ask("site=all#5").admitted);
    assert!(!rig.ask("site=all#-2 blocked=x").admitted);
    assert_eq!(rig.remaining("site=all"), 2);
}

#[test]
fn a_raised_limit_keeps_what_was_used_and_no_more() {
    for algorithm in RATE_ALGORITHMS {
        let limit = |size| format!("algorithm: {algorithm}, limit: {size}, window: 1h");
        let rig = Rig::limit(&limit(10));
        rig.admitted("user=a", 50);
        rig.change_limit(&limit(20));
        assert_eq!(rig.admitted("user=a", 50), 10, "{algorithm}");
        rig.change_limit(&limit(5));
        assert_eq!(rig.admitted("user=a", 1), 0, "{algorithm}");
    }
}

#[test]
fn a_lowered_bucket_is_at_most_a_window_behind() {
    let rig = Rig::limit("algorithm: token_bucket, limit: 10000, window: 1h");
    assert!(rig.ask("user=a#10000").admitted);
    rig.change_limit("algorithm: token_bucket, limit: 10, window: 1h");
    // A window to pay the debt, and a tenth of one for the hit.
    assert_eq!(rig.ask("user=a").retry_after, Some(Duration::from_secs(3_960)));
}

#[test]
fn a_descriptor_repeated_in_a_call_is_judged_on_both_costs() {
    for algorithm in ["sliding_log", "token_bucket"] {
        let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 3, window: 1h"));
        assert_eq!(rig.admitted("user=a user=a", 2), 1);
        assert_eq!(rig.remaining("user=a"), 1);
    }
}

#[test]
fn all_the_limits_of_a_rule_must_pass() {
    let rig = Rig::rules(
        "- key: user
  rate_limits:
  - {name: second, limit: 5, window: 1s, charge: admitted}
  - {name: half, limit: 60, window: 30s, charge: admitted}
  - {name: five, limit: 100, window: 300s, charge: admitted}",
    );
    let admitted: Vec<_> =
        (0..=300).map(|_| (rig.admitted("user=a", 5), rig.advance(1.0)).0).collect();
    let expected =
        (0..=300).map(|second| if matches!(second, 0..12 | 30..38 | 300) { 5 } else { 0 });
    assert_eq!(admitted, expected.collect::<Vec<_>>());
}

#[test]
fn the_limit_that_binds_gives_the_status_and_the_retry_time() {
    let rig = Rig::rules(
        "- key: user
  rate_limits:
  - {name: second, algorithm: fixed_window, limit: 1, unit: second}
  - {name: minute, algorithm: fixed_window, limit: 2, unit: minute}",
    );
    assert_eq!(rig.standing("user=a").name.as_deref(), Some("second"));
    rig.advance(10.0);
    assert_eq!(rig.ask("user=a").retry_after, None);
    assert_eq!(rig.ask("user=a").retry_after, Some(Duration::from_secs(50)));
    assert_eq!(rig.standing("user=a").name.as_deref(), Some("minute"));
    rig.advance(50.0);
    assert!(rig.ask("user=a").admitted);
}

#[test]
fn quotas_can_be_retried_when_the_first_is_ready() {
    let rig = Rig::rules(
        "- {key: big, quota_mode: true, rate_limit: {requests_per_unit: 1, unit: hour}}
- {key: small, quota_mode: true, rate_limit: {requests_per_unit: 2, unit: minute}}",
    );
    assert_eq!(rig.admitted("big=a small=a", 3), 2);
    assert_eq!(rig.ask("big=a small=a").retry_after, Some(Duration::from_secs(60)));
}

#[test]
fn a_shadowed_limit_neither_refuses_nor_delays() {
    for wait in ["server", "caller"] {
        let limit =
            format!("rate_limit: {{algorithm: leaky_bucket, limit: 2, window: 1s, wait: {wait}}}");
        for rig in [
            Rig::rules(&format!("- {{key: user, shadow_mode: true, {limit}}}")),
            rig_with(&format!("- {{key: user, {limit}}}"), |settings| settings.shadow_mode = true),
        ] {
            for decision in (0..5).map(|_| rig.ask("user=a")) {
                assert!(decision.admitted && decision.hold.is_zero());
                assert_eq!((decision.delay, decision.retry_after), (None, None));
            }
        }
    }
}
