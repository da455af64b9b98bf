//! One controller on several replicas, which the test syncs.

use std::sync::Arc;

use super::{Controlled, ROOMY};
use crate::control::{Controller, Priority};
use crate::store::Key;

fn controller(rig: &Controlled) -> Arc<Controller> {
    rig.0.limiter.core.active().controllers[0].clone()
}

/// A second passes, in which the first leads.
fn sync(replicas: &[Controlled]) {
    let (leader, now) = (controller(&replicas[0]), replicas[0].0.limiter.core.now());
    let state = leader.start_sync("0").1;
    for (name, follower) in replicas.iter().map(controller).enumerate().skip(1) {
        leader.finish_sync(true, "", &[follower.start_sync(&name.to_string()).0], now);
        follower.finish_sync(false, &state, &[], now);
    }
    replicas.iter().for_each(|it| _ = it.second([]));
}

fn share(rig: &Controlled, priority: Priority) -> f64 {
    let (fair, least) = controller(rig).share(1.0, priority);
    fair.map_or(least, |it| it.max(least))
}

/// Five keys each send so many calls to a replica, of which this part is within their shares.
fn send(rig: &Controlled, priority: Priority, calls: u32, within: f64) {
    for (key, call) in (0..5).flat_map(|key| (0..calls).map(move |call| (key, call))) {
        let is_within = f64::from(call) < within * f64::from(calls);
        controller(rig).count(Key([key; 2]), 1.0, priority, 1, is_within, false);
    }
}

#[test]
fn shares_let_the_whole_rate_through_when_overload_begins() {
    let replicas = [(); 3].map(|()| Controlled::new("law: step, max_rate: 300", ROOMY));
    for second in 0..20 {
        let calls = if second < 5 { 10 } else { 100 };
        for rig in &replicas {
            let share = share(rig, Priority::Normal);
            assert!(5.0 * share >= 270.0, "{share} in second {second}");
            send(rig, Priority::Normal, calls, share / f64::from(3 * calls));
        }
        sync(&replicas);
    }
    assert!(share(&replicas[2], Priority::Normal) <= 70.0);
}

#[test]
fn a_tier_gets_what_higher_ones_leave_on_other_replicas() {
    let replicas = [(); 3].map(|()| Controlled::new("law: step, max_rate: 300", ROOMY));
    for _ in 0..25 {
        send(&replicas[1], Priority::Critical, 40, 1.0);
        send(
            &replicas[2],
            Priority::Sheddable,
            100,
            share(&replicas[2], Priority::Sheddable) / 100.0,
        );
        sync(&replicas);
    }
    let sheddable = share(&replicas[2], Priority::Sheddable);
    assert!(share(&replicas[1], Priority::Critical) >= 40.0);
    assert!((18.0..=23.0).contains(&sheddable), "{sheddable}");
}

#[test]
fn a_new_leader_and_a_replica_that_is_cut_off_start_from_the_rate_in_force() {
    let earlier_release = r#"{"rate":60.0,"shares":{"per_weight":0.0,"least":60.0},"demand":9.0,
        "admitted":9.0,"reading":null,"reporters":0,"silent":true,"busy":1}"#;
    for leads in [false, true] {
        let rig = Controlled::new("signal: utilization, max_rate: 100000", ROOMY);
        controller(&rig).finish_sync(leads, earlier_release, &[], rig.0.limiter.core.now());
        for _ in 0..15 {
            rig.second([100]);
            controller(&rig).sync_failed(rig.0.limiter.core.now());
            assert_eq!(rig.status().rate, 60.0);
        }
    }
}

#[test]
fn reports_pass_between_this_release_and_the_earlier_one() {
    let earlier_release = r#"{"replica":"a","admitted":7.0,
        "demand":{"total":9.0,"admitted":0.0,"within_share":9.0,"busiest_key":9,"histogram":[9.0]},
        "samples":{"count":2.0,"overloaded":0.0,"measured":2.0,"sum":1.0},
        "reports":[["pod",{"value":0.5,"is_load":false,"overloaded":0.0}]]}"#;
    let rig = Controlled::new("signal: utilization, max_rate: 100", ROOMY);
    let now = rig.0.limiter.core.now();
    controller(&rig).finish_sync(true, "", &[earlier_release.into()], now);
    rig.second([]);
    let status = rig.status();
    assert_eq!((status.demand, status.admitted, status.reporters), (9.0, 7.0, 2));

    controller(&rig).finish_sync(false, "", &[], now);
    rig.second([9]);
    let [ours, theirs] = [&controller(&rig).start_sync("a").0, earlier_release]
        .map(|json| serde_json::from_str::<serde_json::Value>(json).unwrap());
    for part in ["demand", "samples"] {
        assert!(theirs[part].as_object().unwrap().keys().all(|key| !ours[part][key].is_null()));
    }
}
