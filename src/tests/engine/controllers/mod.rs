//! Reports in, and the rate enforced. The laws themselves are tried in `benches/trial`.

mod laws;
mod replicas;
mod sharing;

use crate::{Call, ControllerStatus, Descriptor, Load, Policy, Unit};

use super::RATE_ALGORITHMS;
use crate::tests::support::rig::Rig;
use crate::tests::support::{assert_contains, user_policy};

const ROOMY: &str = "limit: 1000000, window: 1s";
const STEP: &str = "law: step, step: 30, min_rate: 20, max_rate: 100";
const LATENCY: &str = "signal: latency, target: 100ms, min_rate: 20, max_rate: 100";

fn yaml(controller: &str, limit: &str) -> String {
    format!(
        "controllers: [{{name: c, {controller}}}]\n{}",
        user_policy(&format!("{limit}, controller: c"))
    )
}

struct Controlled(Rig);

impl Controlled {
    fn new(controller: &str, limit: &str) -> Self {
        Self(Rig::with(&yaml(controller, limit), Default::default(), Default::default()))
    }

    /// A second in which each user sends so many calls, evenly. Returns how many of each passed.
    fn second<const N: usize>(&self, calls: [usize; N]) -> [usize; N] {
        let mut admitted = [0; N];
        for step in 0..100 {
            for (user, calls) in calls.into_iter().enumerate() {
                admitted[user] += self.0.admitted(&format!("user={user}"), (calls + step) / 100);
            }
            self.0.advance(0.01);
        }
        self.0.limiter.core.tick();
        admitted
    }

    fn report(&self, reporter: &str, load: Load) {
        self.0.limiter.core.report("test", "c", reporter, &load).unwrap();
    }

    fn sample(&self, entries: &[(&str, &str)]) {
        let descriptor = entries
            .iter()
            .fold(Descriptor::new("weir.report", "c"), |it, (key, value)| it.entry(*key, *value));
        assert!(self.0.decide(&Call::new("test").descriptor(descriptor)).admitted);
    }

    fn status(&self) -> ControllerStatus {
        self.0.limiter.core.controllers().remove(0)
    }
}

fn load(load: f64) -> Load {
    Load { load: Some(load), ..Load::default() }
}

fn latency(millis: f64) -> Load {
    Load { latency_ms: Some(millis), ..Load::default() }
}

#[test]
fn the_rate_follows_the_load_within_its_bounds_beside_every_algorithm() {
    for algorithm in RATE_ALGORITHMS {
        let rig = Controlled::new(STEP, &format!("algorithm: {algorithm}, {ROOMY}"));
        rig.second([300]);
        for (reported, rate) in [
            (500.0, 70),
            (500.0, 40),
            (500.0, 20),
            (500.0, 20),
            (5.0, 50),
            (50.0, 80),
            (5.0, 100),
            (5.0, 100),
        ] {
            let before = rig.status().rate;
            rig.report("", load(reported));
            let [admitted] = rig.second([300]);
            assert!(
                (admitted as f64 - before).abs() <= 2.0,
                "{algorithm}: {admitted} at a rate of {before}"
            );
            assert_eq!(rig.status().rate, f64::from(rate));
        }
    }
}

#[test]
fn the_step_law_keeps_its_interval() {
    for (interval, rate) in [("3s", 98.0), ("250ms", 76.0)] {
        let rig =
            Controlled::new(&format!("law: step, interval: {interval}, max_rate: 100"), ROOMY);
        (0..6).for_each(|_| _ = (rig.report("", load(500.0)), rig.second([0])));
        assert_eq!(rig.status().rate, rate);
    }
}

#[test]
fn a_change_of_rate_grants_no_burst_and_locks_nobody_out() {
    let rig = Controlled::new("law: step, step: 9990, min_rate: 10, max_rate: 10000", ROOMY);
    rig.report("", load(1e9));
    rig.second([20_000]);
    assert!((9..=11).contains(&rig.second([200])[0]));
    rig.report("", load(0.0));
    rig.0.advance(0.99);
    rig.0.admitted("user=0", 100);
    rig.0.advance(0.01);
    rig.0.limiter.core.tick();
    assert_eq!(rig.status().rate, 10_000.0);
    assert!(rig.0.admitted("user=0", 1_000) <= 101);
}

#[test]
fn a_daily_quota_is_slowed_and_never_shrunk_and_the_status_says_who_refused() {
    let rig = Controlled::new(STEP, "algorithm: sliding_log, limit: 500, unit: day");
    assert_eq!(rig.0.standing("user=0").limit, 500);
    let burst = rig.0.admitted("user=0", 100);
    let refused = rig.0.standing("user=0");
    assert_eq!(
        (refused.over, refused.name.as_deref(), refused.limit, refused.period),
        (true, Some("c"), 100, Some((1, Unit::Second)))
    );
    assert_eq!(1 + burst + (0..8).map(|_| rig.second([300])[0]).sum::<usize>(), 500);
}

#[test]
fn greedy_keys_share_what_polite_ones_leave_in_proportion_to_their_limits() {
    let own = "- {key: user, value: '0', rate_limit: {limit: 3000, window: 1s, controller: c}}";
    let policy = yaml("law: step, max_rate: 500", "limit: 1000, window: 1s") + own;
    let rig = Controlled(Rig::with(&policy, Default::default(), Default::default()));
    let [large, small, polite @ ..] = [(); 4].map(|()| rig.second([900, 900, 60, 40]))[3];
    assert_eq!(polite, [60, 40]);
    assert!((285..=305).contains(&large) && (94..=104).contains(&small), "{large} and {small}");
}

#[test]
fn one_wild_or_silent_reporter_moves_nothing_and_silence_undoes_a_cut_gradually() {
    let rig = Controlled::new(LATENCY, ROOMY);
    for second in 0..12 {
        rig.report("calm", latency(50.0));
        rig.report("wild", latency(1e300));
        (second < 2).then(|| rig.report("quitter", latency(50.0)));
        rig.second([300]);
        assert_eq!((rig.status().rate, rig.status().silent), (100.0, false));
    }
    ["calm", "wild"].iter().for_each(|reporter| rig.report(reporter, latency(300.0)));
    rig.second([300]);
    let rate = rig.status().rate;
    let rates = [(); 20].map(|()| (rig.second([300]), rig.status().rate).1);
    assert!(rate < 100.0 && rates[..4] == [rate; 4], "{rate}, then {rates:?}");
    assert!(rates.is_sorted() && rates.windows(2).all(|it| it[1] < 1.25 * it[0]), "{rates:?}");
    assert_eq!((rig.status().rate, rig.status().silent, rig.status().reporters), (100.0, true, 0));
}

#[test]
fn silence_undoes_a_cut_after_an_edit_too() {
    let rig = Controlled::new(LATENCY, ROOMY);
    for millis in [20.0, 20.0, 2_000.0, 2_000.0] {
        rig.report("", latency(millis));
        rig.second([300]);
    }
    assert!(rig.status().rate < 50.0);
    let edited = yaml(&LATENCY.replace("max_rate: 100", "max_rate: 200"), ROOMY);
    rig.0.limiter.core.set_policy(Policy::parse(&edited).unwrap());
    (0..20).for_each(|_| _ = rig.second([300]));
    assert_eq!(rig.status().rate, 100.0);
}

#[test]
fn late_reports_of_errors_do_not_undo_a_cut_that_helps() {
    for (demand, lag) in [(40, 0), (40, 1), (100, 1), (200, 1)] {
        let (rig, mut admitted) =
            (Controlled::new("signal: error_rate, max_rate: 1000", ROOMY), Vec::new());
        for second in 0..80_usize {
            let seen: usize = second.checked_sub(lag + 1).map_or(0, |it| admitted[it]);
            let error_rate = Some(seen.saturating_sub(demand / 2) as f64 / seen.max(1) as f64);
            rig.report("", Load { error_rate, ..Load::default() });
            admitted.push(rig.second([demand])[0]);
        }
        let load = admitted[20..].iter().sum::<usize>() as f64 / (30 * demand) as f64;
        assert!((0.9..1.35).contains(&load), "{demand}, {lag}: {load} of capacity, {admitted:?}");
    }
}

#[test]
fn a_bad_report_is_named_and_moves_nothing() {
    let rig = Controlled::new(LATENCY, ROOMY);
    for (controller, reporter, load, cause) in [
        ("c", "", latency(f64::NAN), "NaN"),
        ("c", "", latency(-1.0), "-1"),
        (
            "c",
            "",
            Load { utilization: Some(f64::INFINITY), ..latency(900.0) },
            "utilization must be",
        ),
        ("c", "", Load { error_rate: Some(5.0), ..latency(900.0) }, "at most 1"),
        ("c", "", load(900.0), "needs latency_ms"),
        ("c", &"x".repeat(257), latency(900.0), "longer than 256"),
        ("d", "", latency(900.0), r#"no controller "d""#),
    ] {
        assert_contains(
            &rig.0
                .limiter
                .core
                .report("test", controller, reporter, &load)
                .unwrap_err()
                .to_string(),
            &[cause],
        );
    }
    for bad in [
        ("latency", "NaN"),
        ("latency", "-5s"),
        ("latency", "soon"),
        ("status", "ok"),
        ("orca", "TEXT cpu_utilization=-1"),
    ] {
        rig.sample(&[("flags", "4"), bad]);
    }
    assert!(rig.0.ask("weir.report=d,latency=9s").admitted);
    rig.second([300]);
    let status = rig.status();
    assert_eq!(
        (status.rate, status.reading, status.invalid_reports, rig.0.limiter.core.stray_reports()),
        (100.0, None, 11, 1)
    );
}

#[test]
fn envoys_samples_are_averaged_without_our_own_refusals() {
    let served = |latency| vec![("status", "200"), ("flags", "0"), ("latency", latency)];
    let (ours, left, reset) = (
        vec![("status", "429"), ("flags", "2048")],
        vec![("flags", "16384")],
        vec![("status", "503"), ("flags", "64")],
    );
    let orca = |header| vec![("status", "200"), ("orca", header)];
    for (controller, samples, reading) in [
        (
            LATENCY,
            vec![served("250ms"), served("1.5s"), served("500us"), served("249.5")],
            Some(0.5),
        ),
        (LATENCY, vec![served("0")], Some(0.0)),
        (LATENCY, vec![], None),
        (LATENCY, vec![left.clone()], Some(0.5)),
        ("signal: error_rate, max_rate: 9", vec![served("1s"), left], Some(0.5)),
        (LATENCY, vec![reset.clone()], Some(0.2)),
        (
            "signal: error_rate, max_rate: 9",
            vec![served("1s"), served("1s"), reset.clone(), vec![("status", "500")]],
            Some(0.5),
        ),
        (
            "signal: utilization, max_rate: 9",
            vec![
                orca("TEXT cpu_utilization=0.9, application_utilization=0.25"),
                orca(r#"JSON {"cpu_utilization": 0.75}"#),
                orca("TEXT cpu_utilization=7"),
                reset.clone(),
            ],
            Some(0.75),
        ),
    ] {
        let rig = Controlled::new(controller, ROOMY);
        samples.iter().chain([&ours]).for_each(|sample| rig.sample(sample));
        rig.second([0]);
        assert_eq!(
            (rig.status().reading, rig.status().invalid_reports),
            (reading, 0),
            "{samples:?}"
        );
    }
}

#[test]
fn orca_is_read_in_every_form_and_zero_means_unset() {
    for (header, reading) in [
        ("BIN CQAAAAAAAOg/", Some(0.75)),
        // With `rps`, a named metric and an application's utilization.
        ("BIN CQAAAAAAAOg/GKwCQgwKAWERAAAAAAAA8D9JAAAAAAAA0D8=", Some(0.25)),
        ("BIN CQAAAAAAAOg/GKwCQgwKAWERAAAAAAAA8D9JAAAAAAAA0D8", Some(0.25)),
        (r#"JSON {"cpuUtilization": "0.75"}"#, Some(0.75)),
        (r#"JSON {"cpu_utilization": 0.75, "application_utilization": 0}"#, Some(0.75)),
        ("TEXT application_utilization=0, cpu_utilization=0.75", Some(0.75)),
        ("BIN CQAAAAAA", None),
        ("BIN Qv///////////wE=", None),
    ] {
        let rig = Controlled::new("signal: utilization, max_rate: 9", ROOMY);
        rig.sample(&[("status", "200"), ("orca", header)]);
        rig.second([0]);
        let ControllerStatus { reading: read, invalid_reports, .. } = rig.status();
        assert_eq!((read, invalid_reports), (reading, reading.is_none().into()), "{header}");
    }
}

#[test]
fn a_new_policy_keeps_the_rate_within_its_new_bounds() {
    let rig = Controlled::new(STEP, ROOMY);
    rig.report("", load(500.0));
    rig.second([0]);
    for (controller, rate) in [(STEP, 70.0), (LATENCY, 70.0), ("law: step, max_rate: 50", 50.0)] {
        rig.0
            .limiter
            .core
            .set_policy(Policy::parse(&yaml(controller, "limit: 5, unit: day")).unwrap());
        assert_eq!(rig.status().rate, rate);
    }
}

#[test]
fn mistakes_in_controllers_are_named() {
    for (policy, cause) in [
        (yaml("law: step, target: 0.5, max_rate: 9", ROOMY), "needs `signal`"),
        (yaml("signal: in_flight, law: step", ROOMY), "sets no rate"),
        (user_policy("limit: 1, window: 1s, priority: critical"), "without a `controller`"),
        (yaml("signal: latency, max_rate: 9", ROOMY), "needs `target`"),
        (yaml("signal: utilization", ROOMY), "needs `max_rate`"),
        (yaml("signal: utilization, target: 90, max_rate: 9", ROOMY), "from 0.1 to 0.99"),
        (yaml("signal: utilization, max_rate: .nan", ROOMY), "write a number"),
        (yaml("signal: utilization, min_rate: 10, max_rate: 9", ROOMY), "above `max_rate`"),
        (yaml("signal: utilization, step: 2, max_rate: 9", ROOMY), "set `law: step`"),
        (yaml(&format!("{STEP}}}, {{name: c, {STEP}"), ROOMY), "also that of"),
        (yaml(STEP, ROOMY).replace("name: c", "name: cc"), "did you mean `cc`?"),
        (yaml(STEP, "algorithm: concurrency, limit: 1"), "limits no rate"),
        (user_policy("algorithm: concurrency, limit: 1, window: 1s"), "limits no rate"),
        (user_policy("algorithm: concurency, limit: 1"), "did you mean `concurrency`?"),
        (
            user_policy("algorithm: concurrency, limit: 1, max_wait: 0s, charge: always"),
            "no lease to release",
        ),
    ] {
        assert_contains(&Policy::parse(&policy).unwrap_err().to_string(), &[cause, "1 mistake"]);
    }
}

#[test]
fn no_sample_or_lease_causes_a_panic_or_an_impossible_rate() {
    let number = "(-?[0-9]{1,20}(\\.[0-9]{1,9})?(e-?[0-9]{1,3})?|NaN|inf|)";
    let value = format!(
        "({number}(ms|s|us|h|y)?|TEXT cpu_utilization={number}|JSON \\{{\"cpu_utilization\":{number}\\}}|\\PC{{0,80}})"
    );
    let entries = proptest::collection::vec(("latency|status|flags|orca", value.as_str()), 0..4);
    for controller in [
        LATENCY,
        "signal: utilization, min_rate: 20, max_rate: 100",
        "signal: error_rate, min_rate: 20, max_rate: 100",
    ] {
        let rig = Controlled::new(controller, ROOMY);
        proptest::proptest!(crate::tests::support::seeded(), |(entries in &entries)| {
            rig.sample(&entries.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect::<Vec<_>>());
            assert!(entries.iter().all(|(_, value)| !rig.0.release(value)));
            rig.second([entries.len()]);
            assert!((20.0..=100.0).contains(&rig.status().rate) && rig.status().reading.is_none_or(f64::is_finite));
        });
    }
}
