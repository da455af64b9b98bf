//! `ask`, `explain`, `check`, `schema`, `completions` and `bench`.

use super::{json, weir};
use crate::support::{assert_contains, directory, free_port, policy, user_policy, weir::Weir};

const NESTED: &str = "- key: route
  value: api
  descriptors: [{key: user, rate_limit: {algorithm: sliding_log, limit: 5, window: 1s}}]";

#[test]
fn ask_prints_the_decision_and_exits_with_it() {
    let server = Weir::serve(&user_policy("algorithm: sliding_log, limit: 3, window: 10m"));
    let ask = |words: &str| weir(".", &format!("ask test {words} --grpc {}", server.grpc));
    let first = ask("user=ann other=\x1b[2J --cost 2");
    let expected = "admitted\n  user=ann: 1 left of 3 per 10 minutes, reset in 600s\n  other=\\x1b[2J: no limit applies\n";
    assert_eq!((first.code, first.stdout.as_str()), (0, expected));
    let second = ask("user=ann --cost 2");
    assert_eq!(second.code, 1);
    assert_contains(&second.stdout, &["refused\n", "over 3 per 10 minutes", "retry-after"]);
    assert_eq!(json(&ask("user=bob --json"))["statuses"][0]["limitRemaining"], 2);
}

#[test]
fn an_unreachable_server_is_one_line_and_exit_2() {
    let address = format!("127.0.0.1:{}", free_port());
    for words in ["ask test a=b --grpc", "bench test a=b --grpc", "usage test a=b --admin"] {
        let done = weir(".", &format!("{words} {address}"));
        assert_eq!((done.code, done.stderr.lines().count()), (2, 1), "{}", done.stderr);
        assert_contains(&done.stderr, &["cannot reach", &address]);
    }
}

#[test]
fn explain_names_the_rule_or_where_matching_stopped() {
    let files = directory([("p.yaml", policy(NESTED).as_str())]);
    let explain = |words: &str| weir(&files, &format!("explain p.yaml {words}"));
    let found = explain("test route=api,user=ann");
    let expected =
        "route=api,user=ann\n  rule      route=api > user\n  limit     5 per 1s, sliding_log\n";
    assert_eq!((found.code, found.stdout.as_str()), (0, expected));
    for (words, problem, nearest) in [
        ("test route=apx,user=ann", "entry 1, `route=apx`, matches no rule", "route=api"),
        ("test route=api", "an entry `user` is missing", "route=api > user"),
        ("test user=ann", "needs an entry `route` before it", "route=api > user"),
        ("tset user=ann", "no domain `tset`", "test"),
    ] {
        let missed = explain(words);
        assert_eq!(missed.code, 1);
        assert_contains(&missed.stdout, &[problem]);
        assert_eq!(
            json(&explain(&format!("{words} --json")))["descriptors"][0]["nearest"],
            nearest
        );
    }
}

#[test]
fn check_reads_config_maps_and_points_into_the_manifest() {
    let manifest = |unit: &str| {
        format!(
            "apiVersion: v1\nkind: Service\nmetadata: {{name: other}}\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  config.yaml: |\n    domain: test\n    descriptors:\n    - key: user\n      rate_limit: {{unit: {unit}, requests_per_unit: 1}}\n"
        )
    };
    let bad = manifest("minuet");
    let saved = format!("\u{feff}{}", bad.replace('\n', "\r\n"));
    let files = directory([
        ("good.yaml", &*manifest("minute")),
        ("bad.yaml", &bad),
        ("saved.yaml", &saved),
    ]);
    assert_eq!(weir(&files, "check good.yaml").stdout, "ok: 1 domain, 1 rule\n");
    for name in ["bad.yaml", "saved.yaml"] {
        assert_contains(
            &weir(&files, &format!("check {name}")).stderr,
            &[&format!("{name}:12:26"), "`minute`"],
        );
    }
}

#[test]
fn check_warns_of_a_rule_that_can_never_match() {
    for (first, second, line) in [
        ("key: path, value: '/a*'", "key: path, value: '/a/b*'", Some(4)),
        ("key: path, value: '/a/b*'", "key: path, value: '/a*'", None),
        ("key: path", "key: path, value: '*'", Some(3)),
        ("key: 'u*'", "key: 'u*', value: bob", Some(4)),
        ("key: 'u*', value: bob", "key: 'u*'", None),
        ("key: 'u*'", "key: user, value: bob", None),
        ("key: 'u*'", "key: user, value: 'b*'", Some(4)),
        ("key: user", "key: 'u*'", Some(3)),
        ("key: user", "key: weir.report", Some(4)),
        (
            "key: user",
            "key: a, descriptors: [{key: b}, {key: '*'}, {key: weir.report, value: c}]",
            Some(4),
        ),
    ] {
        let rules = format!("- {{{first}}}\n- {{{second}}}");
        let done = weir(directory([("p.yaml", policy(&rules).as_str())]), "check p.yaml");
        assert_eq!(
            (done.code, done.stderr.matches("can never match").count()),
            (0, line.iter().len()),
            "{rules}"
        );
        line.inspect(|line| assert_contains(&done.stderr, &[&format!("p.yaml:{line}:")]));
    }
}

#[test]
fn prints_a_schema_completions_and_examples() {
    assert_eq!(json(&weir(".", "schema"))["required"][0], "domain");
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(
            &weir(".", &format!("completions {shell}")).stdout,
            &["envoy-config", "compare"],
        );
    }
    let help = weir(".", "--help").stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    for name in commands.filter(|name| *name != "help") {
        assert_contains(&weir(".", &format!("{name} --help")).stdout, &["Example"]);
    }
}

#[test]
fn bench_at_a_fixed_rate_times_calls_from_when_they_were_due() {
    // Each call is held until its turn, and one caller cannot send the next meanwhile.
    let server = Weir::serve(&user_policy("algorithm: leaky_bucket, limit: 20, window: 1s"));
    let flags = "--rate 100 --duration 100ms --connections 1 --in-flight 1 --json";
    let figures = json(&weir(".", &format!("bench test user=ann {flags} --grpc {}", server.grpc)));
    assert_eq!(figures["admitted"], 10, "{figures}");
    assert!(figures["max_us"].as_u64().unwrap() > 300_000, "{figures}");
}

#[test]
fn explain_and_simulate_name_the_network_and_check_warns_of_a_sibling_that_does_not_fold() {
    let rules = "- {key: ip, prefix: {}, rate_limit: {limit: 1, unit: day}}
- {key: user, fold: case}
- {key: user, value: banned, rate_limit: {limit: 0, unit: day}}";
    let log: String = (1..=4)
        .map(|host| format!("{{\"time\": 1800000000, \"ip\": \"2001:db8::{host}\"}}\n"))
        .collect();
    let files = directory([("p.yaml", policy(rules).as_str()), ("log", &log)]);
    assert_contains(
        &weir(&files, "explain p.yaml test ip=[2001:db8::1]:80").stdout,
        &["counter   ip=2001:db8::/64"],
    );
    assert_contains(
        &weir(&files, "simulate p.yaml --log log --descriptor ip=ip").stdout,
        &["ip=2001:db8::/64"],
    );
    assert_contains(
        &weir(&files, "check p.yaml").stderr,
        &["avoids the rule `user=banned`", "p.yaml:5:"],
    );
}
