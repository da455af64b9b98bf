use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::per_day;
use crate::support::traffic::Traffic;
use crate::support::weir::{Weir, command, json_request, run};
use crate::support::{assert_contains, directory, eventually, http, in_repo, policy};

const RULES: &str = "- {key: window, rate_limit: {limit: 10, unit: day}}
- {key: log, rate_limit: {algorithm: sliding_log, limit: 10, unit: hour}}
- {key: bucket, rate_limit: {algorithm: token_bucket, limit: 10, unit: hour}}
- {key: bytes, rate_limit: {algorithm: token_bucket, limit: 1000000000000, unit: year}}
- {key: lease, rate_limit: {algorithm: concurrency, limit: 10, lease: 1h}}";

fn start(folder: &Path, interval: &str) -> Result<Weir, String> {
    let state = folder.join("state").display().to_string();
    Weir::start(
        &folder.join("policy"),
        &[("WEIR_STATE", &state), ("WEIR_STATE_INTERVAL", interval)],
    )
}

#[tokio::test]
async fn counters_leases_and_overrides_survive_a_restart() {
    let files = directory([("policy", policy(RULES).as_str())]);
    let mut weir = start(files.path(), "1h").unwrap();
    let lease = http::post(&weir.http, "/json", &json_request("log=a lease=a")).await.json()["dynamicMetadata"]["lease"].clone();
    assert_eq!(
        run(command().args(["override", "set", "test", "log=a", "2", "--admin", &weir.admin])).code,
        0
    );
    assert_contains(&start(files.path(), "1h").err().unwrap(), &["another process"]);
    weir.signal("TERM");
    assert_eq!(weir.exit_code().await, Some(0));
    assert_eq!(files.path().join("state").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let weir = start(files.path(), "1h").unwrap();
    assert_eq!([weir.admits("log=a").await, weir.admits("log=a").await], [true, false]);
    assert_eq!(
        http::post(&weir.http, "/v1/release", &json!({"lease": lease}).to_string()).await.json()["released"],
        true
    );
}

#[test]
fn a_damaged_newer_or_foreign_file_stops_the_start_and_stays_as_it_is() {
    let saved = std::fs::read(in_repo("tests/fixtures/state-v1.bin")).unwrap();
    let newer = [&saved[..8], &[2], &saved[9..]].concat();
    for (content, cause) in [
        (&saved[..saved.len() - 9], "damaged"),
        (&newer, "format version 2"),
        (b"notes", "not a Weir state file"),
    ] {
        let files = directory([("policy", per_day(1).as_str())]);
        std::fs::write(files.path().join("state"), content).unwrap();
        assert_contains(&start(files.path(), "1ms").err().unwrap(), &[cause]);
        assert_eq!(std::fs::read(files.path().join("state")).unwrap(), content);
    }
}

#[tokio::test]
async fn a_kill_at_any_moment_leaves_a_file_that_loads() {
    let files = directory([("policy", per_day(1_000_000).as_str())]);
    let (mut random, mut remaining) = (fastrand::Rng::with_seed(4), u32::MAX);
    let many: Vec<_> = (0..1_000).map(|user| format!("user={user}")).collect();
    for _ in 0..12 {
        // At this interval the server is nearly always writing.
        let weir = start(files.path(), "1ms").unwrap();
        let now = weir.ask(&many.join(" ")).await.statuses[0].limit_remaining;
        assert!(now < std::mem::replace(&mut remaining, now));
        let traffic = Traffic::start(&weir.channel().await, "user=busy", 4);
        let saves = async || weir.status().await["state_file"]["successes"].as_u64().unwrap();
        let before = saves().await;
        eventually("it has saved", async || saves().await >= before + 2).await;
        tokio::time::sleep(Duration::from_millis(random.u64(..40))).await;
        drop(weir);
        traffic.stop().await;
    }
}

#[tokio::test]
async fn a_disk_that_is_full_does_not_end_the_process() {
    let files = directory([("policy", per_day(1).as_str())]);
    let state = files.path().join("state").display().to_string();
    let weir = Weir::start_under(
        "ulimit -f 1",
        &files.path().join("policy"),
        &[("WEIR_STATE", &state), ("WEIR_STATE_INTERVAL", "10ms")],
    )
    .unwrap();
    let many: Vec<_> = (0..200).map(|user| format!("user={user}")).collect();
    assert!(weir.admits(&many.join(" ")).await);
    eventually("the failure shows", async || {
        weir.metrics().await.contains("weir_state_save_failing 1")
    })
    .await;
    assert!(!weir.admits("user=0").await);
    drop(weir);
    start(files.path(), "1h").expect("the last good file is still there");
}
