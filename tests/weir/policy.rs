//! Reading policies, and what is said of bad ones.

use std::os::unix::fs::symlink;

use weir::policy::Options;
use weir::{Call, Decision, Descriptor, Engine, ManualClock, Policy};

use crate::support::weir::{command, run};
use crate::support::{assert_contains, directory, policy, user_policy};

fn mistakes(yaml: &str) -> String {
    Policy::parse(yaml).expect_err(yaml).to_string()
}

fn decide(yaml: &str, descriptor: Descriptor) -> Decision {
    let policy = Policy::parse(yaml).unwrap_or_else(|mistakes| panic!("{mistakes}"));
    let engine = Engine::with(policy, Default::default(), ManualClock::default());
    engine.decide(&Call::new("test").descriptor(descriptor)).unwrap()
}

#[test]
fn check_reports_every_mistake_with_its_place_line_and_a_suggestion() {
    let yaml = "\
domain: shop
descriptors:
  - key: user
    rate_limit: {algorithm: token_buckit, limit: 5, window: 1m}
  - key: path
    rate_limit:
      units: minute
      requests_per_unit: many
";
    let files = directory([("a.yaml", yaml), ("b.yaml", "descriptors: []")]);
    let check = run(command().current_dir(&files).args(["check", "a.yaml", "b.yaml", "c.yaml"]));
    assert_eq!((check.code, check.stdout.as_str()), (1, ""));
    let expected = "\
error: `algorithm` cannot be `token_buckit`
 --> a.yaml:4:29
  |
4 |     rate_limit: {algorithm: token_buckit, limit: 5, window: 1m}
  |                             ^^^^^^^^^^^^
  |
  = help: did you mean `token_bucket`?
";
    let others = [
        "a.yaml:7:7",
        "did you mean `unit`?",
        "a.yaml:8:26",
        "b.yaml:1:1",
        "cannot read c.yaml",
        "5 mistakes",
    ];
    assert_contains(&check.stderr, &[expected]);
    assert_contains(&check.stderr, &others);
}

#[test]
fn check_accepts_every_example() {
    for example in std::fs::read_dir(crate::support::in_repo("examples")).unwrap() {
        let policy = example.unwrap().path().join("policy.yaml");
        if policy.exists() {
            let check = run(command().arg("check").arg(policy));
            assert!(
                check.code == 0 && check.stdout.starts_with("ok: 1 domain"),
                "{}",
                check.stderr
            );
        }
    }
}

#[test]
fn each_bad_limit_gets_one_message_that_names_the_cause() {
    for (limit, cause) in [
        ("limit: 1", "needs `unit` or `window`"),
        (
            "limit: 1, requests_per_unit: 1, unit: day",
            "`limit` cannot be used with `requests_per_unit`",
        ),
        ("limit: 1, unit: day, window: 1d", "`window` cannot be used with `unit`"),
        ("limit: 1, unit: minutes", "did you mean `minute`?"),
        ("limit: 1.5, unit: day", "whole number"),
        ("limit: 1000000000000001, unit: day", "to 1000000000000000"),
        ("requests_per_unit: 4294967296, unit: day", "to 4294967295"),
        ("limit: 1, window: 60", "such as `500ms`"),
        ("limit: 1, window: 999us", "from 1ms"),
        ("limit: 1, window: -1s", "from 1ms"),
        ("limit: 1, window: 1mo", "`30d`"),
        ("limit: 1, window: 1s, burst: 3", "set `algorithm: token_bucket`"),
        ("limit: 1, window: 1s, algorithm: token_bucket, burst: 0", "from 1 to"),
        ("limit: 1, window: 1s, algorithm: sliding_window, slices: 0", "from 1 to"),
        (
            "limit: 1, window: 1s, algorithm: sliding_log, align: clock",
            "set `algorithm: fixed_window`",
        ),
        ("limit: 1, window: 30d, align: calendar", "`unit: month`"),
        ("limit: 1, unit: day, time_zone: UTC", "add `align: calendar`"),
        ("limit: 1, unit: day, align: calendar, time_zone: Mars/Base", "IANA"),
        ("limit: 1, unit: day, charge: never", "`admitted` or `always`"),
        ("limit: 1, unit: day, name: \"a\\nb\"", "control character"),
        ("limit: 1, unit: day, replaces: [base]", "must be a map"),
        ("unlimited: true, window: 1s", "cannot be used with `unlimited`"),
        ("Limit: 1, unit: day", "did you mean `limit`?"),
    ] {
        assert_contains(&mistakes(&user_policy(limit)), &[cause, "policy:3:", "1 mistake"]);
    }
}

#[test]
fn each_bad_rule_gets_one_message_that_names_the_cause() {
    let limit = "limit: 1, unit: day";
    for (rules, cause) in [
        ("- user".to_owned(), "must be a map"),
        ("  key: user".into(), "must be a list"),
        ("- {key: ''}".into(), "`key` cannot be"),
        ("- {key: a, value: [1, 2]}".into(), "cannot be a list"),
        ("- {key: a, value: *}".into(), "needs quotes"),
        ("- {key: a, unit: day}".into(), "belongs in a rate limit"),
        ("- {key: a, shadow_mode: maybe}".into(), "`true` or `false`"),
        ("- {key: a, metadata: 3}".into(), "must be a map"),
        ("- {key: a, cidr: 10.0.0.0/33}".into(), "write a range"),
        ("- {key: a, cidr: []}".into(), "write a range"),
        ("- {key: a, cidr: 10.0.0.0/8, value: b}".into(), "cannot be used with `value`"),
        (
            "- {key: a, cidr: 10.0.0.0/8}\n- {key: a, cidr: 10.1.0.0/8}".into(),
            "also defined at policy:3:4",
        ),
        (format!("- {{key: a, rate_limits: [{{{limit}}}, {{{limit}}}]}}"), "needs `name`"),
        (
            format!("- {{key: a, rate_limits: [{{name: x, {limit}}}, {{name: x, {limit}}}]}}"),
            "two limits",
        ),
        (
            format!("- {{key: a, rate_limit: {{{limit}}}, rate_limits: [{{{limit}}}]}}"),
            "needs `name`",
        ),
        (
            format!(
                "- {{key: a, rate_limit: {{unlimited: true}}, rate_limits: [{{name: x, {limit}}}]}}"
            ),
            "cannot be used with `unlimited`",
        ),
        ("- {key: a, rate_limits: [{name: x, unlimited: true}]}".into(), "one of several"),
        (
            "- {key: a, rate_limit: &l {limit: x, unit: day}}\n- {key: b, rate_limit: *l}".into(),
            "whole number",
        ),
        ("- &a {key: a, descriptors: [*a]}".into(), "contains itself"),
    ] {
        assert_contains(&mistakes(&policy(&rules)), &[cause, "1 mistake"]);
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = policy(
        "- key: user\n  shadow_mode: false\n  rate_limit:\n    unit: minute\n    requests_per_unit: 16",
    );
    let json = r#"{"domain":"test","descriptors":[{"key":"user","rate_limit":{"unit":"MINUTE","requests_per_unit":16}}]}"#;
    let merged = "- {key: a, rate_limit: &base {unit: minute, requests_per_unit: 1}}
- {key: user, rate_limit: {requests_per_unit: 16, <<: *base}}";
    let mut variants = vec![
        format!("\u{feff}{clean}"),
        format!("---\n{clean}...\n---\n"),
        json.into(),
        policy(merged),
    ];
    variants.extend(
        [("\n", "\r\n"), ("\n", "  \n\n"), ("minute", "' Minute'"), ("false", "'No'")]
            .map(|(a, b)| clean.replace(a, b)),
    );
    variants
        .extend(["\"16\"", "0x10", "020", "1_6", "+16"].map(|number| clean.replace("16", number)));
    let expected = decide(&clean, Descriptor::new("user", "a").cost(17));
    for variant in variants {
        assert_eq!(decide(&variant, Descriptor::new("user", "a").cost(17)), expected, "{variant}");
    }
}

#[test]
fn a_position_counts_characters_after_a_bom_and_crlf() {
    assert_contains(&mistakes("\u{feff}domian: é\r\n"), &["policy:1:1", "1 | domian: é\n"]);
    assert_contains(
        &mistakes("\u{feff}domain: é\r\ndescriptors: [{key: é, oops: 1}]\r\n"),
        &["policy:2:24"],
    );
}

#[test]
fn metadata_keeps_its_types() {
    let rules = policy(
        "- {key: a, rate_limit: {limit: 1, unit: day}, metadata: {a: [1, -2.5, '3', yes, ~, inf], b: {c: d}}}",
    );
    let decision = decide(&rules, Descriptor::new("a", "1"));
    let metadata = serde_json::to_string(
        decision.statuses()[0].standing().unwrap().metadata.as_deref().unwrap(),
    )
    .unwrap();
    assert_eq!(metadata, r#"{"a":[1,-2.5,"3",true,null,"inf"],"b":{"c":"d"}}"#);
}

#[test]
fn a_directory_loads_each_policy_once_and_nothing_else() {
    let junk = ["README", "notes.md", "a.yaml~", ".a.yaml.swp", "#a.yaml#", "a.yaml.bak"]
        .map(|name| (name, "junk"));
    let mounted = [
        ("..2027_01_02/a.yaml", "domain: a"),
        ("..2027_01_02/team/b", "domain: b"),
        ("blank.yaml", "# none\n"),
    ];
    let files = directory(junk.into_iter().chain(mounted));
    for (target, link) in [
        ("..2027_01_02", "..data"),
        ("..data/a.yaml", "a.yaml"),
        ("..data/team", "team"),
        (".", "loop"),
        ("gone", ".#a.yaml"),
    ] {
        symlink(target, files.path().join(link)).unwrap();
    }
    let policy = Policy::load(&[files.path(), &files.path().join("a.yaml")], Options::default());
    assert_eq!(policy.unwrap().domain_count(), 2);
}

#[test]
fn a_file_that_is_not_utf8_is_named() {
    let files = directory([]);
    std::fs::write(files.path().join("wide.yaml"), b"\xff\xfed\0o\0").unwrap();
    assert_contains(
        &Policy::load(&[&files], Options::default()).unwrap_err().to_string(),
        &["wide.yaml", "UTF-8"],
    );
}

#[test]
fn deep_and_exploding_documents_are_refused() {
    let level = |n: usize| format!("- &a{} [{}]\n", n + 1, vec![format!("*a{n}"); 10].join(","));
    assert_contains(
        &mistakes(&format!("- &a0 x\n{}", (0..30).map(level).collect::<String>())),
        &["expands to more"],
    );
    assert_contains(&mistakes(&"[".repeat(100_000)), &["1 mistake"]);
    let chain = |n: usize| format!("- &a{} [*a{n}]\n", n + 1);
    assert_contains(
        &mistakes(&format!("- &a0 x\n{}", (0..300).map(chain).collect::<String>())),
        &["levels deep"],
    );
    let nested = |depth| {
        policy(&format!("  {}[]{}", "[{key: a, descriptors: ".repeat(depth), "}]".repeat(depth)))
    };
    assert_eq!(Policy::parse(&nested(64)).unwrap().rule_count(), 64);
    assert_contains(&mistakes(&nested(65)), &["more than 64 deep"]);
}
