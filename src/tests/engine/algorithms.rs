//! Worked examples, and the faults that textbook versions have.

use std::time::Duration;

use crate::{Settings, Unit, policy::Options};

use super::RATE_ALGORITHMS;
use crate::tests::support::rig::{Rig, call};
use crate::tests::support::user_policy;

#[test]
fn only_a_fixed_window_admits_two_bursts_across_a_boundary() {
    for (algorithm, second_burst) in [
        ("fixed_window", 10),
        ("sliding_log", 0),
        ("sliding_counter", 0),
        ("sliding_window", 0),
        ("token_bucket", 0),
    ] {
        let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 10, window: 1m"));
        rig.advance(59.5);
        assert_eq!(rig.admitted("user=a", 10), 10);
        rig.advance(0.5);
        assert_eq!(rig.admitted("user=a", 10), second_burst, "{algorithm}");
    }
}

#[test]
fn a_window_may_be_any_length() {
    let rig = Rig::limit("limit: 2, window: 10m");
    assert_eq!(rig.admitted("user=a", 2), 2);
    let refused = rig.standing("user=a");
    assert_eq!(
        (refused.over, refused.reset_in.as_secs(), refused.period),
        (true, 600, Some((10, Unit::Minute)))
    );
    rig.advance(600.0);
    assert!(rig.ask("user=a").admitted);
}

#[test]
fn a_month_follows_the_calendar_on_request() {
    let calendar = Options { calendar_months: true, ..Options::default() };
    for (limit, options, renewed) in [
        ("requests_per_unit: 1, unit: month", calendar, true),
        ("requests_per_unit: 1, unit: month", Options::default(), false),
        ("limit: 1, unit: month, align: calendar", Options::default(), true),
        (
            "limit: 1, unit: month, align: calendar, time_zone: America/New_York",
            Options::default(),
            false,
        ),
    ] {
        let rig = Rig::with(&user_policy(limit), Settings::default(), options);
        // To 2027-02-28 23:59:59 UTC.
        rig.advance(56.0 * 86_400.0 - 1.0);
        assert_eq!(rig.admitted("user=a", 2), 1);
        assert_eq!(rig.standing("user=a").reset_in == Duration::from_secs(1), renewed, "{limit}");
        rig.advance(1.0);
        assert_eq!(rig.ask("user=a").admitted, renewed, "{limit}");
    }
}

#[test]
fn no_span_of_a_sliding_log_holds_more_than_the_limit() {
    let rig = Rig::limit("algorithm: sliding_log, limit: 10, window: 1m");
    let each_second = (0..180).map(|_| (rig.admitted("user=a", 1), rig.advance(1.0)).0);
    let admitted: Vec<_> = each_second.collect();
    assert!(admitted.windows(60).all(|span| span.iter().sum::<usize>() == 10));
}

#[test]
fn a_sliding_counter_forgets_old_windows_and_keeps_its_boundaries() {
    let rig = Rig::limit("algorithm: sliding_counter, limit: 100, window: 1m");
    rig.advance(45.0);
    assert_eq!(rig.admitted("user=a", 101), 100);
    rig.advance(30.0);
    assert_eq!(rig.remaining("user=a"), 25);
    rig.advance(60.0);
    assert_eq!(rig.remaining("user=a"), 100);
}

#[test]
fn a_sliding_counter_caps_the_previous_window_from_the_first_instant_of_the_next() {
    let rig = Rig::limit("algorithm: sliding_counter, limit: 10, window: 1m");
    rig.ask("user=a#50");
    rig.advance(60.0);
    let usage = rig.finish(rig.limiter.usage(&call("user=a"))).unwrap();
    assert_eq!(usage.descriptors[0].limits[0].used, 20);
}

#[test]
fn a_token_bucket_refills_gradually() {
    let rig = Rig::limit("algorithm: token_bucket, limit: 60, window: 1h, burst: 60");
    assert_eq!(rig.admitted("user=a", 61), 60);
    assert_eq!(rig.ask("user=a").retry_after, Some(Duration::from_secs(60)));
    rig.advance(60.0);
    assert_eq!(rig.admitted("user=a", 2), 1);
}

#[test]
fn a_token_bucket_keeps_fractions_under_frequent_calls() {
    let rig = Rig::limit("algorithm: token_bucket, limit: 7, window: 3s, burst: 2");
    let admitted: usize =
        (0..=3_000).map(|_| (rig.admitted("user=a", 1), rig.advance(0.001)).0).sum();
    assert_eq!(admitted, 2 + 7);
}

#[test]
fn a_leaky_bucket_spaces_hits_and_bounds_its_queue() {
    let rig = Rig::limit("algorithm: leaky_bucket, limit: 10, window: 1s, queue: 3");
    let holds: Vec<_> = (0..5)
        .map(|_| rig.ask("user=a"))
        .map(|it| it.admitted.then_some(it.hold.as_millis()))
        .collect();
    assert_eq!(holds, [Some(0), Some(100), Some(200), Some(300), None]);
    rig.advance(0.1);
    let look = rig.ask("user=a#0");
    assert_eq!((look.admitted, look.hold), (true, Duration::ZERO));
}

#[test]
fn a_turn_beyond_the_callers_patience_is_refused_unless_the_caller_waits() {
    let impatient = call("user=a").patience(Duration::from_millis(150));
    let rig = Rig::limit("algorithm: leaky_bucket, limit: 10, window: 1s");
    assert_eq!([(); 3].map(|()| rig.decide(&impatient).admitted), [true, true, false]);
    assert_eq!(rig.decide(&impatient).retry_after, Some(Duration::from_millis(50)));
    assert_eq!(rig.ask("user=a").hold, Duration::from_millis(200));

    let rig = Rig::limit("algorithm: leaky_bucket, limit: 10, window: 1s, wait: caller");
    let waits = [(); 3]
        .map(|()| rig.decide(&impatient))
        .map(|it| (it.hold.as_millis(), it.delay.unwrap().as_millis()));
    assert_eq!(waits, [(0, 0), (0, 100), (0, 200)]);
}

#[test]
fn a_limit_of_zero_admits_nothing() {
    for algorithm in RATE_ALGORITHMS {
        let rig = Rig::limit(&format!("algorithm: {algorithm}, limit: 0, window: 1s"));
        let decision = rig.ask("user=a");
        assert_eq!((decision.admitted, decision.retry_after), (false, None), "{algorithm}");
    }
}

#[test]
fn the_largest_numbers_do_not_overflow() {
    for algorithm in RATE_ALGORITHMS {
        for (limit, window) in
            [(1_000_000_000_000_000u64, "36500d"), (1_000_000_000_000_000, "1ms"), (1, "36500d")]
        {
            let rig = Rig::limit(&format!(
                "algorithm: {algorithm}, limit: {limit}, window: {window}, charge: always"
            ));
            assert!(rig.ask(&format!("user=a#{limit}")).admitted, "{algorithm} {limit} {window}");
            assert_eq!(rig.admitted(&format!("user=a#{0} user=a#{0}", u64::MAX), 3), 0);
            assert!(!rig.ask("user=a#2").admitted);
            assert!(rig.ask(&format!("user=a#-{} user=a#{limit}", u64::MAX)).admitted);
        }
    }
}
