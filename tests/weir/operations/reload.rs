use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::per_day;
use crate::support::weir::Weir;
use crate::support::{assert_contains, directory, eventually, policy, swap_link};

async fn attempts(weir: &Weir, outcome: &str) -> u64 {
    weir.status().await["reload"][outcome].as_u64().unwrap()
}

#[tokio::test]
async fn every_kind_of_edit_takes_effect_and_keeps_what_was_used() {
    let (two, three) = (per_day(2), per_day(3));
    let in_place =
        |root: &Path| fs::write(root.join("config/..data/policy.yaml"), per_day(3)).unwrap();
    let rename = |root: &Path| {
        fs::rename(root.join("new/policy.yaml"), root.join("config/policy.yaml")).unwrap()
    };
    let kubelet = |root: &Path| swap_link("../new", &root.join("config/..data"));
    let root_swap = |root: &Path| swap_link("new", &root.join("current"));
    let edits: [&dyn Fn(&Path); 4] = [&in_place, &rename, &kubelet, &root_swap];
    futures_util::future::join_all(edits.map(async |edit| {
        let files = directory([
            ("config/..2027_01_02/policy.yaml", two.as_str()),
            ("new/policy.yaml", &three),
        ]);
        for (target, link) in [
            ("..2027_01_02", "config/..data"),
            ("..data/policy.yaml", "config/policy.yaml"),
            ("config", "current"),
        ] {
            symlink(target, files.path().join(link)).unwrap();
        }
        let weir = Weir::start(&files.path().join("current"), &[]).unwrap();
        assert!(weir.admits("user=a user=a").await);
        edit(files.path());
        eventually("it reloads", async || attempts(&weir, "successes").await == 2).await;
        assert_eq!([weir.admits("user=a").await, weir.admits("user=a").await], [true, false]);
    }))
    .await;
}

#[tokio::test]
async fn a_broken_emptied_or_missing_file_leaves_the_old_policy_and_says_so() {
    let files = directory([("a.yaml", per_day(0).as_str()), ("b.yaml", "domain: other")]);
    let (weir, path) = (Weir::start(files.path(), &[]).unwrap(), files.path().join("a.yaml"));
    for (failures, (text, cause)) in
        (1..).zip([(&per_day(9)[..60], "a.yaml:3:"), ("", "a.yaml has become empty")])
    {
        fs::write(&path, text).unwrap();
        eventually("the reload fails", async || attempts(&weir, "failures").await == failures)
            .await;
        assert!(!weir.admits("user=a").await);
        assert_contains(weir.status().await["reload"]["error"].as_str().unwrap(), &[cause]);
        assert_contains(
            &weir.metrics().await,
            &[
                "weir_policy_load_failing 1",
                &format!("weir_policy_loads_total{{result=\"failure\"}} {failures}"),
            ],
        );
        eventually("it is logged", async || weir.log().contains(cause)).await;
    }
    fs::remove_dir_all(&files).unwrap();
    eventually("the reload fails", async || attempts(&weir, "failures").await == 3).await;
    assert!(!weir.admits("user=a").await);

    fs::create_dir(&files).unwrap();
    fs::write(&path, per_day(9)).unwrap();
    eventually("it recovers", async || weir.status().await["reload"]["error"].is_null()).await;
    assert!(weir.admits("user=a").await);
}

#[tokio::test]
async fn teams_can_own_their_files_beside_a_default() {
    let rule = |selector, limit| {
        policy(&format!("- {{key: svc, {selector}, rate_limit: {{limit: {limit}, unit: year}}}}"))
    };
    let files = directory([
        ("default.yaml", rule("value: ''", 2).as_str()),
        ("team.yaml", &rule("value: a", 5)),
    ]);
    let weir = Weir::start(files.path(), &[("MERGE_DOMAIN_CONFIG", "true")]).unwrap();
    let remaining: Vec<_> =
        weir.ask("svc=a svc=b").await.statuses.iter().map(|it| it.limit_remaining).collect();
    assert_eq!(remaining, [4, 1]);
}

#[tokio::test]
async fn a_reload_logs_each_counter_that_it_restarts() {
    let month = "rate_limit: {limit: 3, unit: month}";
    let rules = [
        ("moved", "rate_limits: [{name: m, limit: 3, unit: month}]".to_owned(), true),
        ("window", "rate_limit: {limit: 3, unit: day}".into(), true),
        ("algorithm", "rate_limit: {algorithm: sliding_log, limit: 3, unit: month}".into(), true),
        ("shared", format!("value: '*', share_threshold: true, {month}"), true),
        ("folded", format!("fold: case, {month}"), true),
        (
            "split",
            format!("{month}}}\n- {{key: split, value: a, rate_limit: {{limit: 3, unit: day}}"),
            true,
        ),
        ("resized", "rate_limit: {name: m, limit: 9, unit: month}".into(), false),
        ("added", format!("{month}, rate_limits: [{{name: b, limit: 1, unit: second}}]"), false),
        ("dropped", "rate_limit: {unlimited: true}".into(), false),
    ];
    let before: String =
        rules.iter().map(|(key, ..)| format!("- {{key: {key}, {month}}}\n")).collect();
    let after: String =
        rules.iter().map(|(key, rule, _)| format!("- {{key: {key}, {rule}}}\n")).collect();
    let files = directory([("policy.yaml", policy(&before).as_str())]);
    let weir = Weir::start(files.path(), &[]).unwrap();
    fs::write(files.path().join("policy.yaml"), policy(&after)).unwrap();
    eventually("it reloads", async || weir.log().matches("loaded the policy").count() == 2).await;
    let log = weir.log();
    let restarts: Vec<_> = log.lines().filter(|line| line.contains("restarts")).collect();
    for (key, _, restarted) in rules {
        let lines = restarts.iter().filter(|line| line.contains(&format!(r#""rule":"{key}"#)));
        assert_eq!(lines.count(), usize::from(restarted), "{key} in {log}");
    }
    assert_contains(
        &log,
        &[r#""limit":"m, 3 per 30d, fixed_window","former":"3 per 30d, fixed_window""#],
    );
}
