//! What a limiter does by itself.

use std::time::Duration;

use tokio::runtime::Handle;
use weir::{Load, ManualClock};

use super::{HOUR, ONE_AT_ONCE, Store, admits, on_each_store, user};
use crate::support::{eventually, user_policy};

on_each_store!(a_controller_acts_on_reports, its_tasks_end_with_the_last_clone);

async fn a_controller_acts_on_reports(store: Store) {
    let policy = user_policy("limit: 1000, unit: second, controller: db")
        + "controllers: [{name: db, law: step, step: 10, interval: 1s, signal: utilization, target: 0.5, min_rate: 10, max_rate: 100}]";
    let limiter = store.builder(&policy).start().await.unwrap();
    let busy = Load { utilization: Some(1.0), ..Load::default() };
    assert!(limiter.report("test", "other", "db-1", &busy).is_err());
    assert_eq!(limiter.controllers()[0].rate, 100.0);
    eventually("the rate falls", async || {
        limiter.report("test", "db", "db-1", &busy).unwrap() < 100.0
    })
    .await;
    assert_eq!(limiter.controllers()[0].reading, Some(1.0));
}

async fn its_tasks_end_with_the_last_clone(store: Store) {
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let limiter = store.limiter(ONE_AT_ONCE).await;
    let clone = limiter.clone();
    drop(limiter);
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert!(tasks() > 0);
    assert!(clone.admit(&user("ann")).await.unwrap().release().await);
    drop(clone);
    eventually("no task is left", async || tasks() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn idle_counters_are_swept() {
    let clock = ManualClock::at(HOUR);
    let builder = Store::Memory.builder(&user_policy("limit: 1, unit: minute"));
    let limiter = builder.clock(clock.clone()).start().await.unwrap();
    for number in 0..1_000 {
        assert!(admits(&limiter, &number.to_string()).await);
    }
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(limiter.memory_use().counters, 1_000);
    clock.advance(HOUR);
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(limiter.memory_use().counters, 0);
}
