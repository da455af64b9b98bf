//! Who gets the rate.

use super::{Controlled, ROOMY, yaml};
use crate::tests::support::rig::Rig;

const FIXED: &str = "law: step, max_rate: 100";

fn with_rules(controller: &str, rules: &str) -> Controlled {
    let policy = yaml(controller, "limit: 10, window: 1s") + rules;
    Controlled(Rig::with(&policy, Default::default(), Default::default()))
}

/// Sends each descriptor so often a second, each time with one of so many values. Returns what passed
/// each second, once that has settled.
fn passing<const N: usize>(rig: &Controlled, traffic: [(&str, usize, u32); N]) -> [usize; N] {
    let (mut admitted, mut random) = ([0; N], fastrand::Rng::with_seed(1));
    for step in 0..800 {
        for (place, (key, calls, values)) in traffic.into_iter().enumerate() {
            for _ in 0..calls * (step + 1) / 100 - calls * step / 100 {
                let decision = rig.0.ask(&format!("{key}={}", random.u32(..values)));
                decision.lease.inspect(|lease| _ = rig.0.release(lease));
                admitted[place] += usize::from(decision.admitted && step >= 300);
            }
        }
        rig.0.advance(0.01);
        rig.0.limiter.core.tick();
    }
    admitted.map(|it| it / 5)
}

#[test]
fn a_lower_tier_is_shed_before_a_higher_one_loses_anything() {
    let rules = format!(
        "- {{key: batch, rate_limit: {{{ROOMY}, controller: c, priority: sheddable}}}}
- {{key: pay, rate_limit: {{limit: 1000, window: 1s, controller: c, priority: critical}}}}"
    );
    for controller in [FIXED, "max_rate: 100", "signal: error_rate, max_rate: 100"] {
        for (pay, user, expected) in [(30, 40, [30, 40, 30]), (60, 200, [60, 40, 0])] {
            let rig = with_rules(controller, &rules);
            let got =
                passing(&rig, [("pay", pay, 1), ("user", user, 2_000), ("batch", 400, 2_000)]);
            let is_near = got.iter().zip(expected).all(|(got, it)| got.abs_diff(it) <= 4);
            assert!(is_near && got[0] == pay, "{controller}: {got:?}");
        }
    }
}

#[test]
fn many_small_keys_do_not_outweigh_a_large_limit() {
    let rig =
        with_rules(FIXED, &format!("- {{key: partner, rate_limit: {{{ROOMY}, controller: c}}}}"));
    let [small, partner] = passing(&rig, [("user", 400, 2_000), ("partner", 50, 1)]);
    assert!(partner == 50 && (45..=52).contains(&small), "{partner} and {small}");
}

#[test]
fn a_shadow_rule_that_comes_first_does_not_stand_in_for_an_enforced_one() {
    let rules = format!(
        "- {{key: tried, shadow_mode: true, rate_limit: {{{ROOMY}, controller: c}}}}
- {{key: route, rate_limit: {{{ROOMY}, controller: c}}}}"
    );
    let rig = with_rules("law: step, max_rate: 20", &rules);
    assert!((10..=11).contains(&rig.0.admitted("tried=a route=a", 300)));
}

#[test]
fn one_huge_cost_holds_up_only_its_own_key() {
    let rig = Controlled::new(FIXED, ROOMY);
    assert!(rig.0.ask("user=huge#9000").admitted);
    rig.0.advance(0.01);
    assert_eq!([(); 3].map(|()| rig.second([20, 20])), [[20, 20]; 3]);
    assert!(rig.0.standing("user=huge").reset_in.as_secs() > 80);
}

#[test]
fn a_stream_of_large_costs_among_small_ones_counts_in_full() {
    let (rig, mut hits) = (Controlled::new(FIXED, ROOMY), 0);
    for second in 0..200 {
        hits += 1_000 * rig.0.admitted(&format!("user=large{second}#1000"), 1) + rig.second([6])[0];
    }
    assert!((15_000..23_000).contains(&hits), "{hits}");
}

#[test]
fn costs_that_are_all_large_count_in_full() {
    let rig = Controlled::new(FIXED, ROOMY);
    let admitted = (0..1_000).filter(|user| {
        rig.0.advance(0.1);
        rig.0.ask(&format!("user={user}#500")).admitted
    });
    assert!((20..=26).contains(&admitted.count()));
}
