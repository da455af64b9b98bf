//! The values of keys such as `api_key` stay out of Weir's own metrics and logs.

use crate::support::weir::{Weir, command, run};
use crate::support::{assert_contains, directory, eventually, http, policy};

const RULES: &str = "- {key: api_key, value: k20001, rate_limit: {limit: 9, unit: day}}
- {key: api_key, value: k20002, rate_limit: {limit: 9, unit: day}}
- {key: Authorization, value: 'k20003*', descriptors: [{key: plan, value: gold, rate_limit: {limit: 9, unit: day}}]}";

#[tokio::test]
async fn metrics_show_fingerprints_that_replicas_share() {
    let mut labels = Vec::new();
    for weir in [(); 2].map(|()| Weir::serve(&policy(RULES))) {
        assert!(weir.admits("api_key=k20001 api_key=k20002 Authorization=k20003x,plan=gold").await);
        let metrics = weir.metrics().await;
        assert!(!metrics.contains("k2000"), "{metrics}");
        let rules = http::get(&weir.admin, "/v1/rules", &[]).await.json();
        for rule in rules["rules"].as_array().unwrap() {
            assert_contains(&metrics, &[&format!("rule={},result=\"ok\"}} 1", rule["label"])]);
            labels.push(rule["label"].as_str().unwrap().to_owned());
        }
    }
    assert_eq!(labels[..3], labels[3..]);
    assert!(labels[0].ends_with(" > plan=gold") && labels[1] != labels[2], "{labels:?}");
}

#[tokio::test]
async fn logs_of_mistakes_and_reloads_show_none() {
    let files = directory([("policy.yaml", policy(RULES).as_str())]);
    let (weir, path) = (Weir::start(files.path(), &[]).unwrap(), files.path().join("policy.yaml"));
    std::fs::write(&path, policy(&RULES.replace("day", "hour"))).unwrap();
    eventually("the restarts are logged", async || weir.log().matches("restarts").count() == 3)
        .await;
    std::fs::write(
        &path,
        policy(
            &RULES
                .replace("k20002", "k20001")
                .replace("day", "dya")
                .replace("value: gold", "value:k20004"),
        ),
    )
    .unwrap();
    eventually("the mistakes are logged", async || weir.log().contains("5 mistakes")).await;
    for log in [weir.log(), Weir::start(files.path(), &[]).err().unwrap()] {
        assert!(!log.contains("k2000"), "{log}");
        assert_contains(&log, &["policy.yaml:3:", "did you mean `day`?", "is also defined"]);
    }
    assert_contains(&run(command().arg("check").arg(path)).stderr, &["value: k20001"]);
}
