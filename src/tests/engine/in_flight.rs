//! The default controller, in front of a small backend. `benches/trial` tries its law at large.

use std::collections::VecDeque;

use fastrand::Rng;

use super::RATE_ALGORITHMS;
use crate::tests::support::rig::{Rig, call};
use crate::tests::support::{assert_contains, policy};
use crate::{ControllerStatus, InFlightStatus, Load, Outcome, Policy, Settings};

const ROOMY: &str = "limit: 1000000, unit: day, controller: app";
const WORKERS: usize = 10;
/// A step is 10 ms. The backend does 100 requests a second.
const SERVICE_STEPS: u32 = 10;

fn yaml(controller: &str, rules: &str) -> String {
    format!("controllers: [{{name: app, {controller}}}]\n{}", policy(rules))
}

fn users() -> String {
    format!("- {{key: user, rate_limit: {{{ROOMY}}}}}\n")
}

fn rig(controller: &str, rules: &str) -> Rig {
    // It draws the secret, and so which keys collide in a sketch.
    fastrand::seed(1);
    Rig::with(&yaml(controller, rules), Settings::default(), Default::default())
}

fn status(rig: &Rig) -> ControllerStatus {
    rig.advance(1.0);
    rig.limiter.core.tick();
    rig.limiter.core.controllers().remove(0)
}

fn in_flight(rig: &Rig) -> InFlightStatus {
    status(rig).in_flight.unwrap()
}

/// Admits requests until the controller refuses one, and returns their leases.
fn fill(rig: &Rig) -> Vec<String> {
    (0..).map_while(|user| rig.ask(&format!("user=filler{user}")).lease).collect()
}

/// Workers and their queue, behind a limiter.
struct Site {
    rig: Rig,
    random: Rng,
    /// Each request's lease, and the steps that it still needs.
    held: VecDeque<(Option<String>, u32)>,
    releases: bool,
    most_held: usize,
}

impl Site {
    fn new(controller: &str, rules: &str) -> Self {
        let (random, held) = (Rng::with_seed(1), VecDeque::new());
        Self { rig: rig(controller, rules), random, held, releases: true, most_held: 0 }
    }

    /// Each source sends so many calls a second, in which `*` stands for one of 2,000 values. Returns
    /// how many a second passed.
    fn run<const N: usize>(&mut self, seconds: u32, sources: [(&str, u32); N]) -> [f64; N] {
        let mut admitted = [0.0; N];
        self.most_held = 0;
        for _ in 0..100 * seconds {
            let tries = (0..10).flat_map(|_| 0..N);
            let mut due =
                Vec::from_iter(tries.filter(|&it| self.random.u32(..1_000) < sources[it].1));
            self.random.shuffle(&mut due);
            for source in due {
                let decision = self
                    .rig
                    .ask(&sources[source].0.replace('*', &self.random.u32(..2_000).to_string()));
                admitted[source] += f64::from(decision.admitted);
                self.held.extend(decision.admitted.then_some((decision.lease, SERVICE_STEPS)));
            }
            self.most_held = self.most_held.max(self.held.len());
            self.rig.advance(0.01);
            self.rig.limiter.core.tick();
            self.held.iter_mut().take(WORKERS).for_each(|(_, steps)| *steps -= 1);
            while let Some((lease, _)) = self.held.pop_front_if(|(_, steps)| *steps == 0) {
                lease.filter(|_| self.releases).inspect(|lease| _ = self.rig.release(lease));
            }
        }
        admitted.map(|count| count / f64::from(seconds))
    }

    fn status(&self) -> ControllerStatus {
        self.rig.limiter.core.controllers().remove(0)
    }
}

#[test]
fn a_name_is_enough_to_keep_an_overloaded_backend_busy_and_its_queue_short() {
    let mut site = Site::new("", &users());
    site.run(5, [("user=*", 300)]);
    let [admitted] = site.run(20, [("user=*", 300)]);
    assert!(admitted > 96.0 && site.most_held < 4 * WORKERS, "{admitted}, {}", site.most_held);
    let status = site.status();
    assert_eq!((status.signal, status.target, status.silent), ("in_flight", None, false));
    let base = status.in_flight.unwrap().base_latency.unwrap();
    assert!((0.09..0.13).contains(&base), "{base}");
}

#[test]
fn a_backend_with_room_loses_nothing() {
    let [ours, unlimited] = ["user=*", "other=*"].map(|source| {
        let mut site = Site::new("", &users());
        [site.run(10, [(source, 10)]), site.run(20, [(source, 75)])]
    });
    assert_eq!(ours, unlimited);
}

#[test]
fn a_start_with_hardly_any_traffic_does_not_slow_it_down() {
    let mut site = Site::new("", &users());
    for _ in 0..30 {
        site.held.push_back((site.rig.ask("user=a").lease, SERVICE_STEPS));
        site.run(1, []);
        site.rig.advance(3_600.0);
    }
    site.run(3, [("user=*", 300)]);
    let [admitted] = site.run(10, [("user=*", 300)]);
    assert!(admitted > 95.0 && site.most_held < 4 * WORKERS, "{admitted}, {}", site.most_held);
}

#[test]
fn bursts_that_the_backend_gets_through_are_soon_admitted_whole() {
    for (size, pause) in [(60, 2), (200, 30), (40, 1)] {
        let mut site = Site::new("", &users());
        site.run(20, [("user=*", 2)]);
        let admitted = [(); 12].map(|()| {
            let leases = (0..size).filter_map(|_| site.rig.ask("user=a").lease);
            site.held.extend(leases.map(|lease| (Some(lease), SERVICE_STEPS)));
            let admitted = site.held.len();
            site.run(pause, []);
            admitted
        });
        assert!(admitted[3..].iter().all(|it| *it == size), "{admitted:?}");
    }
}

#[test]
fn a_lower_tier_is_shed_first_however_many_keys_it_has() {
    let tier = |name| format!("- {{key: {name}, rate_limit: {{{ROOMY}, priority: {name}}}}}\n");
    let mut site = Site::new("", &["critical", "Normal", "sheddable"].map(tier).concat());
    let mut shares = |critical, normal| {
        let sources = [("critical=a", critical), ("Normal=*", normal), ("sheddable=*", 300)];
        site.run(5, sources);
        site.run(20, sources)
    };
    let [critical, normal, sheddable] = shares(30, 30);
    assert!(
        critical > 28.0 && normal > 28.0 && critical + normal + sheddable > 96.0,
        "{critical}, {normal}, {sheddable}"
    );
    let [critical, normal, sheddable] = shares(50, 300);
    assert!(
        critical > 47.0 && normal > 43.0 && sheddable < 2.0,
        "{critical}, {normal}, {sheddable}"
    );
    let [critical, normal, sheddable] = shares(300, 300);
    assert!(critical > 93.0 && normal + sheddable < 4.0, "{critical}, {normal}, {sheddable}");
    assert!(site.most_held < 5 * WORKERS, "{}", site.most_held);
}

#[test]
fn heavy_keys_share_what_light_ones_leave_in_proportion_to_their_limits() {
    let large = "- {key: large, rate_limit: {limit: 3000000, unit: day, controller: app}}";
    let mut site = Site::new("", &(users() + large));
    let sources = [("large=a", 300), ("user=a", 600), ("user=b", 10), ("user=*", 10)];
    site.run(15, sources);
    let [large, small, light, many] = site.run(30, sources);
    assert!(light > 9.0 && many > 9.0, "{light}, {many}");
    assert!((2.3..3.5).contains(&(large / small)) && large + small > 76.0, "{large}, {small}");
}

#[test]
fn a_refusal_names_the_controller_and_charges_no_limit() {
    for algorithm in RATE_ALGORITHMS.into_iter().chain(["concurrency"]) {
        let window = if algorithm == "concurrency" { "" } else { "window: 1h" };
        let rig = rig(
            "",
            &format!(
                "{}- {{key: own, rate_limit: {{algorithm: {algorithm}, limit: 9, {window}}}}}",
                users()
            ),
        );
        assert!(rig.ask("own=a").admitted);
        let before = rig.remaining("own=a");
        fill(&rig);
        let refused = rig.ask("own=a user=filler0");
        assert_eq!((refused.admitted, &refused.lease), (false, &None), "{algorithm}");
        assert!(refused.retry_after.is_some());
        let [own, user] = [0, 1].map(|place| refused.statuses()[place].standing().unwrap());
        assert_eq!(
            (own.over, own.remaining, user.over, user.name.as_deref()),
            (false, before, true, Some("app"))
        );
        assert_eq!(
            (rig.remaining("own=a"), rig.remaining("user=filler0")),
            (before, 999_999),
            "{algorithm}"
        );
    }
}

#[test]
fn only_a_request_that_goes_to_the_backend_is_counted() {
    let rules = users()
        + "- {key: blocked, rate_limit: {limit: 0, unit: day}}
- {key: other, rate_limit: {limit: 1000000, unit: day, controller: other}}";
    let rig = rig("}, {name: other", &rules);
    let lease = rig.ask("user=a user=b").lease.unwrap();
    for not_a_request in ["user=a blocked=a", "user=a#0", "user=a#-1", "weir.report=app user=a#50"]
    {
        assert_eq!(rig.ask(not_a_request).lease, None, "{not_a_request}");
    }
    while rig.ask("other=a").admitted {}
    assert!(!rig.ask("user=a other=a").admitted);
    assert_eq!(in_flight(&rig).count, 1);
    assert_eq!([rig.release(&lease), rig.release(&lease)], [true, false]);
    assert_eq!(in_flight(&rig).count, 0);
}

#[test]
fn a_call_has_the_highest_priority_of_its_limits() {
    let rules = format!("{}- {{key: pay, rate_limit: {{{ROOMY}, priority: critical}}}}", users());
    for controller in ["", "max_rate: 100", "law: step, max_rate: 100"] {
        let rig = rig(controller, &rules);
        (0..).find(|user| !rig.ask(&format!("user={user}")).admitted);
        assert!(
            rig.ask("user=a pay=a").admitted && rig.ask("pay=b user=b").admitted,
            "{controller}"
        );
    }
}

#[test]
fn a_call_that_waits_its_turn_is_not_timed() {
    let rig = rig(
        "",
        "- {key: user, rate_limit: {algorithm: leaky_bucket, limit: 1, window: 1s, queue: 5, controller: app}}",
    );
    assert_eq!([(); 2].map(|()| rig.ask("user=a").lease.is_some()), [true, false]);
    assert_eq!(in_flight(&rig).count, 1);
}

/// Requests that need no worker. Each source sends one every so many steps, which ends so many steps later.
fn refusals<const N: usize>(
    seconds: u32,
    sources: [(u32, std::ops::Range<u32>, Outcome); N],
) -> u32 {
    let (rig, mut random, mut refused) = (rig("", &users()), Rng::with_seed(2), 0);
    let mut ends = std::collections::BTreeMap::<u32, Vec<_>>::new();
    for step in 0..100 * seconds {
        for (_, length, outcome) in sources.iter().filter(|it| step % it.0 == 0) {
            match rig.ask("user=a").lease {
                Some(lease) => ends
                    .entry(step + random.u32(length.clone()))
                    .or_default()
                    .push((lease, *outcome)),
                None => refused += 1,
            }
        }
        rig.advance(0.01);
        for (lease, outcome) in ends.remove(&step).unwrap_or_default() {
            rig.finish(rig.limiter.release(lease.as_bytes(), outcome, None));
        }
    }
    refused
}

#[test]
fn streams_hung_endpoints_and_slow_backends_are_no_overload() {
    let quick = || (2, 1..4, Outcome::Ok);
    let refused = [
        refusals(90, [quick(), (8, 100..3_000, Outcome::Ok)]),
        refusals(60, [quick(), (4, 500..501, Outcome::Abandoned)]),
        refusals(200, [(5, 1..6_000, Outcome::Ok)]),
    ];
    // Each case has 4,000 requests or more.
    assert!(refused.iter().all(|it| *it < 5), "{refused:?}");

    // With most requests hanging from the start, the first limit is met before any can be told apart.
    let [at_first, in_all] =
        [10, 40].map(|seconds| refusals(seconds, [quick(), (1, 500..501, Outcome::Abandoned)]));
    assert!(at_first < 500 && in_all == at_first, "{at_first}, {in_all}");
}

#[test]
fn a_shadow_rule_refuses_nothing_and_hides_no_enforced_one() {
    let rules = format!("{}- {{key: trial, shadow_mode: true, rate_limit: {{{ROOMY}}}}}", users());
    let enforced = rig("", &rules);
    fill(&enforced);
    assert!(enforced.ask("trial=a").admitted);
    assert_eq!(enforced.admitted("trial=a user=filler0", 100), 0);

    let settings = Settings { shadow_mode: true, ..Settings::default() };
    let shadowed = Rig::with(&yaml("", &rules), settings, Default::default());
    assert_eq!(shadowed.admitted("user=a", 400), 400);
}

#[test]
fn envoys_report_says_how_the_request_ended_and_frees_the_whole_lease() {
    let rules = users() + "- {key: job, rate_limit: {algorithm: concurrency, limit: 1}}";
    for (sample, count, abandoned, failed) in [
        ("status=200,flags=0", 0, 0.0, 0.0),
        ("status=404,flags=-", 0, 0.0, 0.0),
        ("status=200,flags=16384", 0, 0.0, 0.0),
        ("status=soon", 0, 0.0, 0.0),
        ("status=429,flags=2048", 0, 0.0, 0.0),
        ("status=503,flags=64", 0, 0.0, 1.0),
        ("status=500,flags=0", 0, 0.0, 1.0),
        ("status=429,flags=0", 0, 0.0, 1.0),
        ("flags=16384", 1, 1.0, 0.0),
        ("status=0,flags=0", 1, 1.0, 0.0),
        ("flags=268435456", 1, 1.0, 0.0),
        ("status=504,flags=4", 1, 1.0, 0.0),
    ] {
        let rig = rig("", &rules);
        let lease = rig.ask("user=a job=a").lease.unwrap();
        rig.advance(0.1);
        rig.ask(&format!("weir.release={lease} weir.report=app,lease={lease},{sample}"));
        let status = in_flight(&rig);
        assert_eq!(
            (status.count, status.abandoned, status.failed),
            (count, abandoned, failed),
            "{sample}"
        );
        assert!(rig.ask("job=a").admitted, "{sample}");
    }
}

#[test]
fn an_abandoned_request_counts_until_a_later_one_is_answered() {
    let rig = rig("", &users());
    let end = |outcome| {
        let lease = rig.ask("user=a").lease.unwrap();
        rig.advance(0.1);
        assert!(rig.finish(rig.limiter.release(lease.as_bytes(), outcome, None)).was_open);
        in_flight(&rig).count
    };
    assert_eq!(
        [Outcome::Abandoned, Outcome::Abandoned, Outcome::Failed, Outcome::Ok].map(end),
        [1, 2, 2, 0]
    );
}

#[test]
fn all_is_admitted_while_no_release_comes_and_the_bound_returns_with_them() {
    let mut site = Site::new("", &users());
    site.run(10, [("user=*", 300)]);
    site.releases = false;
    site.run(7, [("user=*", 50)]);
    let [admitted] = site.run(20, [("user=*", 50)]);
    assert!(admitted > 47.0 && site.status().silent, "{admitted}");
    site.releases = true;
    site.run(5, [("user=*", 300)]);
    let [admitted] = site.run(10, [("user=*", 300)]);
    assert!(admitted > 95.0 && site.most_held < 4 * WORKERS && !site.status().silent, "{admitted}");
}

#[test]
fn callers_that_never_release_are_never_refused_at_a_modest_rate() {
    let [ours, unlimited] = ["user=*", "other=*"].map(|source| {
        let mut site = Site::new("", &users());
        site.releases = false;
        site.run(30, [(source, 30)])
    });
    assert_eq!(ours, unlimited);
}

#[test]
fn the_optional_bounds_hold() {
    let rate = |controller| {
        let mut site = Site::new(controller, &users());
        site.run(5, [("user=a", 300)]);
        (site.run(10, [("user=a", 300)])[0], site.most_held)
    };
    let [(capped, _), (forced, _), (_, usual), (busy, short)] =
        ["max_rate: 40", "min_rate: 150", "", "target: 110ms"].map(rate);
    assert!((36.0..=42.0).contains(&capped) && forced > 135.0, "{capped}, {forced}");
    assert!(busy > 93.0 && short < usual, "{busy}, {short}, {usual}");
}

#[test]
fn an_edit_keeps_what_is_in_flight_and_a_removal_forgets_it() {
    let rig = rig("", &users());
    let set = |yaml: String| rig.limiter.core.set_policy(Policy::parse(&yaml).unwrap());
    let [first, second] = [(); 2].map(|()| rig.ask("user=a").lease.unwrap());
    set(yaml("max_rate: 500, target: 1s", &users()));
    assert_eq!(in_flight(&rig).count, 2);
    assert!(rig.release(&first));

    set(yaml("signal: utilization, max_rate: 500", &users()));
    assert_eq!((status(&rig).rate, status(&rig).in_flight), (500.0, None));
    set(yaml("", &users()));
    rig.admitted("user=a", 5);
    assert!(!rig.release(&second));
    assert_eq!(in_flight(&rig).count, 5);
}

#[test]
fn a_load_report_is_refused_with_the_reason() {
    let load = Load { utilization: Some(0.5), ..Load::default() };
    let error = rig("", &users()).limiter.core.report("test", "app", "", &load).unwrap_err();
    assert_contains(&error.to_string(), &["takes no reports"]);
}

#[test]
fn no_order_or_pace_of_ends_causes_a_panic_or_shuts_the_backend_off() {
    for seed in 0..30 {
        let (rig, mut random, mut leases) = (rig("", &users()), Rng::with_seed(seed), Vec::new());
        for _ in 0..12 {
            let step = [0.0, 1e-6, 1e-3, 0.1, 1e4][random.usize(..5)];
            let (asks, outcomes) = (random.f64(), [random.f64(), random.f64()]);
            for _ in 0..random.usize(..300) {
                rig.advance(step * random.f64());
                if leases.is_empty() || random.f64() < asks {
                    leases.extend(rig.decide(&call("user=a")).lease);
                    continue;
                }
                let outcome = Outcome::NAMED
                    [outcomes.iter().filter(|it| random.f64() < **it / 2.0).count()]
                .1;
                let lease = leases.swap_remove(random.usize(..leases.len()));
                rig.finish(rig.limiter.release(lease.as_bytes(), outcome, None));
            }
            assert!(in_flight(&rig).base_latency.is_none_or(f64::is_finite), "seed {seed}");
        }
        leases.iter().for_each(|lease| _ = rig.release(lease));
        assert!(rig.ask("user=a").admitted, "seed {seed}");
    }
}
