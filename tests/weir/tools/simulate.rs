use serde_json::Value;

use super::{json, weir};
use crate::support::weir::Finished;
use crate::support::{assert_contains, directory, in_repo, policy, user_policy};

/// Seconds after noon, and who asked. Against two a minute, ann is refused at 12:00:30 and 12:00:40.
const VISITS: [(u32, &str); 6] = [
    (10, "10.0.0.1"),
    (20, "10.0.0.1"),
    (25, "10.0.0.2"),
    (30, "10.0.0.1"),
    (40, "10.0.0.1"),
    (59, "10.0.0.2"),
];

fn replay(log: &str, flags: &str) -> Finished {
    let files = directory([("p.yaml", user_policy("limit: 2, window: 1m").as_str()), ("log", log)]);
    weir(&files, &format!("simulate p.yaml --log log {flags}"))
}

fn logs() -> Vec<(&'static str, Vec<String>)> {
    let lines =
        |line: fn(u32, &str) -> String| VISITS.map(|(second, who)| line(second, who)).to_vec();
    vec![
        (
            "",
            lines(|at, who| {
                format!(
                    r#"[2026-03-01T12:00:{at}.000Z] "GET /a?b HTTP/1.1" 200 - 0 5 2 1 "6.6.6.6, {who}" "curl/8" "id" "shop" "127.0.0.1:80""#
                )
            }),
        ),
        (
            "",
            lines(|at, who| {
                format!(
                    r#"[2026-03-01T12:00:{at}.000Z] "GET / HTTP/1.1" 200 - via_upstream - "-" 0 5 2 1 "{who}" "curl/8" "id" "shop" "10.1.1.1:80" outbound|80||app 10.1.1.2:1 10.1.1.2:80 10.9.9.9:5 - default"#
                )
            }),
        ),
        (
            "",
            lines(|at, who| {
                format!(
                    r#"{who} - - [01/Mar/2026:13:00:{at} +0100] "GET /\"a HTTP/1.1" 200 5 "-" "curl/8""#
                )
            }),
        ),
        (
            "",
            lines(|at, who| {
                format!(r#"{{"start_time": "2026-03-01T12:00:{at}Z", "address": "{who}"}}"#)
            }),
        ),
        ("time,address\n", lines(|at, who| format!("2026-03-01T12:00:{at}Z,{who}"))),
        ("\"Address\"; Timestamp\n", lines(|at, who| format!("\"{who}\"; \t17723664{at}"))),
        ("sep=;\ntime;address\n", lines(|at, who| format!("17723664{at}000;{who}"))),
        ("address\ttime\n", lines(|at, who| format!("{who}\t2026-03-01 12:00:{at}"))),
    ]
}

#[test]
fn every_format_gives_one_result_however_it_was_saved() {
    let expected = serde_json::json!([{"rule": "user", "descriptor": "user=10.0.0.1", "refused": 2, "first": "2026-03-01T12:00:30Z", "last": "2026-03-01T12:00:40Z"}]);
    for (header, mut lines) in logs() {
        let clean = format!("{header}{}\n", lines.join("\n"));
        lines.swap(0, 4);
        let saved = format!(
            "\u{feff}{}",
            format!("\n{header}{}", lines.join("\n\n")).replace('\n', "\r\n")
        );
        let [clean, saved] =
            [clean, saved].map(|log| json(&replay(&log, "--descriptor user=address --json")));
        assert_eq!(
            (&clean["results"][0]["keys"], &clean["unreadable_lines"]),
            (&expected, &0.into()),
            "{lines:?}"
        );
        assert_eq!(clean["results"][0]["admitted"], 4);
        assert_eq!(clean, saved);
    }
}

#[test]
fn unreadable_lines_are_counted_and_the_first_is_shown() {
    for (header, lines) in logs() {
        let log = format!("{header}{}\nnon\x1bsense\nmore\n{}\n", lines[0], lines[1..].join("\n"));
        let first = format!("cannot be read: 2. The first is line {}", header.lines().count() + 2);
        assert_contains(
            &replay(&log, "--descriptor user=address").stdout,
            &["4 admitted, 2 refused", &first, "non\\x1bsense"],
        );
    }
}

#[test]
fn a_log_that_cannot_be_replayed_says_why() {
    for (header, lines) in logs() {
        let done = replay(&format!("{header}{}", lines.join("\n")), "--descriptor user=adress");
        assert_eq!(done.code, 2);
        assert_contains(&done.stderr.to_lowercase(), &["no field `adress`", "address"]);
    }
    for (log, reason) in [
        ("t\0i\0", "not plain text"),
        ("when,a\n1,2", "--time"),
        ("time,a\nnoon,2", "line 2"),
        ("time,a\n", "no requests"),
        ("\n", "empty"),
    ] {
        assert_contains(&replay(log, "--descriptor user=a").stderr, &[reason]);
    }
}

#[test]
fn a_callers_text_stays_text() {
    let log = format!("time,name\n{}", "1772366400,<b>\x1b[2J\n".repeat(3));
    let files =
        directory([("p.yaml", user_policy("limit: 2, window: 1m").as_str()), ("log", &log)]);
    let done = weir(&files, "simulate p.yaml --log log --descriptor user=name --html out.html");
    assert_contains(&done.stdout, &["user=<b>\\x1b[2J"]);
    assert_contains(
        &std::fs::read_to_string(files.path().join("out.html")).unwrap(),
        &["user=&#60;b&#62;\\x1b[2J"],
    );
}

#[test]
fn compare_shows_what_a_window_boundary_lets_through() {
    let policy = user_policy("algorithm: token_bucket, limit: 100, window: 10s");
    let report = json(&weir(
        directory([("p.yaml", policy.as_str())]),
        "simulate p.yaml --pattern boundary --compare --json",
    ));
    let admitted = |name: &str| {
        let run =
            report["results"].as_array().unwrap().iter().find(|run| run["name"] == name).unwrap();
        assert_eq!(run["admitted"].as_u64().unwrap() + run["refused"].as_u64().unwrap(), 200);
        run["admitted"].as_u64().unwrap()
    };
    assert_eq!(
        ["fixed_window", "sliding_log", "sliding_window", "token_bucket"].map(admitted),
        [200, 100, 100, 119]
    );
}

#[test]
fn a_controller_follows_the_backend_in_the_overload_pattern() {
    for (example, least) in [("examples/overload", 0.9), ("examples/load-reports", 0.7)] {
        let report =
            json(&weir(in_repo(example), "simulate policy.yaml --pattern overload --json"));
        let rates = report["results"][0]["admitted_per_second"].as_array().unwrap();
        for (seconds, capacity) in [(30..60, 500.0), (90..120, 250.0)] {
            let mean = rates[seconds].iter().filter_map(Value::as_f64).sum::<f64>() / 30.0;
            assert!((least..=1.05).contains(&(mean / capacity)), "{example}: {mean} of {capacity}");
        }
        let answered = report["results"][0]["answered"].as_f64().unwrap();
        assert!((least..=1.0).contains(&(answered / 45_000.0)), "{example}: {answered}");
    }
}

#[test]
fn clients_hang_up_on_a_backend_that_its_controller_does_not_protect() {
    let policy = user_policy("limit: 100, window: 1s, controller: app")
        + "controllers: [{name: app, min_rate: 100, max_rate: 100}]";
    let files = directory([("p.yaml", policy.as_str())]);
    let report = json(&weir(&files, "simulate p.yaml --pattern overload --json"));
    let count = |name: &str| report["results"][0][name].as_u64().unwrap();
    assert!(count("admitted") > 10_000 && count("answered") < 500, "{report}");
}

#[test]
fn a_log_shows_no_load_so_a_controller_refuses_none_of_it() {
    // A log in whole seconds makes each second's requests arrive at once.
    let lines =
        String::from_iter((0..6_000).map(|it| format!("{},u{it}\n", 1_772_366_400 + it / 300)));
    let policy =
        user_policy("limit: 100, window: 1s, controller: app") + "controllers: [{name: app}]";
    let files = directory([("p.yaml", policy.as_str()), ("log", &format!("time,a\n{lines}"))]);
    assert_contains(
        &weir(&files, "simulate p.yaml --log log --descriptor user=a").stdout,
        &["6000 admitted, 0 refused"],
    );
}

#[test]
fn leases_end_with_their_requests() {
    let log = "time,a\n1772366400.00,x\n1772366400.05,x\n1772366400.20,x\n";
    let files = directory([
        ("p.yaml", user_policy("algorithm: concurrency, limit: 1").as_str()),
        ("log", log),
    ]);
    assert_contains(
        &weir(&files, "simulate p.yaml --log log --descriptor user=a").stdout,
        &["2 admitted, 1 refused"],
    );
}

#[test]
fn a_line_too_far_out_of_order_is_counted() {
    let lines: String = (0..250_000).map(|line| format!("{},-\n", 1_000_000_000 + line)).collect();
    let report = json(&replay(
        &format!("time,a\n{lines}1000000001,-\n1000150000,-\n"),
        "--descriptor user=a --json",
    ));
    assert_eq!(
        (&report["late_lines"], &report["results"][0]["unmatched"]),
        (&1.into(), &250_002.into())
    );
}

#[test]
fn a_prefix_on_each_line_changes_nothing() {
    for (_, lines) in logs().into_iter().take(3) {
        for prefix in
            ["web-1  | ", "2026-03-01T12:00:00.1Z stdout F ", "Mar  1 12:00:00 host web[7]: "]
        {
            let log: String = lines.iter().map(|line| format!("{prefix}{line}\n")).collect();
            assert_contains(
                &replay(&log, "--descriptor user=address").stdout,
                &["4 admitted, 2 refused", "user=10.0.0.1"],
            );
        }
    }
}

#[test]
fn empty_fields_are_told_from_unmatched_descriptors() {
    let printed = replay("time,a\n1772366400,-\n", "--descriptor user=a").stdout;
    assert!(printed.contains("was empty or `-`: 1") && !printed.contains("no rule"), "{printed}");
}

#[test]
fn a_pattern_reaches_every_kind_of_rule() {
    for selector in ["value: 10.0.0.0/8", "cidr: 10.0.0.0/8", "value: '/a/*/b'", "value: ''"] {
        let rules = format!(
            "- {{key: k, {selector}, descriptors: [{{key: 'x-*', rate_limit: {{limit: 10, window: 1s}}}}]}}"
        );
        let done = weir(
            directory([("p.yaml", policy(&rules).as_str())]),
            "simulate p.yaml --pattern steady",
        );
        assert_contains(&done.stdout, &["60 admitted, 30 refused"]);
    }
}

#[test]
fn line_numbers_count_blank_lines_and_either_ending() {
    for ending in ["\n", "\r\n"] {
        for rest in ["", "\n1772366400,x\n"] {
            let log = format!("time,a\n1772366400,x\n\nnoon,x{rest}").replace('\n', ending);
            assert_contains(&replay(&log, "--descriptor user=a").stdout, &["The first is line 4,"]);
        }
    }
}
