//! An override does what its writer means, or is refused with the cause.

use crate::support::http::post;
use crate::support::redis::Redis;
use crate::support::weir::{Weir, command, json_request, run};
use crate::support::{assert_contains, directory, eventually, policy};

const LIMIT: &str = "rate_limit: {algorithm: token_bucket, limit: 10, unit: year}";

fn rules(selectors: &[&str]) -> String {
    policy(&selectors.iter().map(|it| format!("- {{{it}, {LIMIT}}}\n")).collect::<String>())
}

fn cli(weir: &Weir, words: &str) -> String {
    let finished =
        run(command().arg("override").args(words.split(' ')).env("WEIR_ADMIN", &weir.admin));
    assert_eq!(finished.code, if finished.stderr.is_empty() { 0 } else { 2 });
    finished.stdout + &finished.stderr
}

async fn size(weir: &Weir, descriptor: &str) -> u64 {
    let usage = post(&weir.admin, "/v1/usage", &json_request(descriptor)).await.json();
    assert_eq!(usage["descriptors"][0]["limits"].as_array().unwrap().len(), 1);
    usage["descriptors"][0]["limits"][0]["limit"].as_u64().unwrap()
}

#[tokio::test]
async fn a_block_refuses_looks_and_its_end_gives_no_fresh_allowance() {
    let weir = Weir::serve(&rules(&["key: tenant"]));
    assert!(weir.admits(&["tenant=spent"; 10].join(" ")).await);
    for tenant in ["tenant=fresh", "tenant=spent"] {
        cli(&weir, &format!("set test {tenant} 0"));
        let look = json_request(tenant).replace("]}]", r#"],"hitsAddend":0}]"#);
        let refusal = post(&weir.http, "/json", &look).await;
        assert_eq!((refusal.status, refusal.header("retry-after")), (429, None));
        cli(&weir, &format!("remove test {tenant}"));
    }
    assert_eq!(
        [weir.admits("tenant=fresh").await, weir.admits("tenant=spent").await],
        [true, false]
    );
}

#[tokio::test]
async fn what_would_never_apply_is_refused_with_the_cause() {
    let weir = Weir::serve(&rules(&[
        "key: ip, cidr: [10.0.0.0/8, '::/0']",
        "key: user",
        "key: net, prefix: {}",
        "key: path, value: '/a/*'",
    ]));
    for (words, cause) in [
        ("user=a +10000", "not a change"),
        ("user=a -5", "not a change"),
        ("user=a 1k", "whole number"),
        ("ip=10.1.0.0/16 0", "is a range"),
        ("ip=2001:db8::/48 0", "is a range"),
        ("user=10.1.0.0/16 0", "is a range"),
        ("user=* 0", "is a pattern"),
        ("user=bot-* 0", "is a pattern"),
        ("net=192.0.2.1-192.0.2.9 0", "is a range"),
        ("path=/a/* 0", "is a pattern"),
    ] {
        assert_contains(&cli(&weir, &format!("set test {words}")), &[cause]);
    }
    assert_eq!(cli(&weir, "list"), "");
}

#[tokio::test]
async fn an_address_stands_for_its_network_unless_it_has_a_full_mask() {
    let weir = Weir::serve(&rules(&["key: ip, cidr: '::/0'", "key: net, prefix: {v4: 24}"]));
    assert_eq!(cli(&weir, "set test ip=2001:db8::1 0"), "test ip=2001:db8::/64: 0\n");
    cli(&weir, "set test ip=2001:db8::7/128 70");
    cli(&weir, "set test net=192.0.2.0/24 24");
    for (descriptor, expected) in
        [("ip=2001:db8::2", 0), ("ip=[2001:db8::7]:80", 70), ("net=192.0.2.9", 24)]
    {
        assert_eq!(size(&weir, descriptor).await, expected, "{descriptor}");
    }
    assert_eq!(cli(&weir, "remove test ip=2001:db8::9"), "removed\n");
    assert_eq!(cli(&weir, "list"), "test ip=2001:db8::7/128: 70\ntest net=192.0.2.0/24: 24\n");
    cli(&weir, "set test ip=2001:db8::7 0");
    assert_eq!([size(&weir, "ip=2001:db8::7").await, size(&weir, "ip=2001:db8::8").await], [0, 0]);
}

#[tokio::test]
async fn overrides_outlast_edits_and_of_two_that_meet_the_smaller_applies() {
    let files = directory([("policy", rules(&["key: ip", "key: user", "key: plan"]).as_str())]);
    let weir = Weir::start(files.path(), &[]).unwrap();
    for words in ["ip=2001:db8::1 50", "ip=2001:db8::2 0", "user=Ann 3", "user=ann 30", "plan=a 7"]
    {
        cli(&weir, &format!("set test {words}"));
    }
    let named = LIMIT.replace('{', "{name: year, ");
    let edited = rules(&["key: ip, cidr: '::/0'", "key: user, fold: case"])
        + &format!(
            "- {{key: plan, {named}, rate_limits: [{{name: burst, limit: 99, unit: day}}]}}"
        );
    std::fs::write(files.path().join("policy"), edited).unwrap();
    eventually("it reloads", async || weir.status().await["reload"]["successes"] == 2).await;
    for (descriptor, expected) in
        [("ip=2001:db8::1", 50), ("ip=2001:db8::2", 0), ("ip=2001:db8::3", 10), ("user=ANN", 3)]
    {
        assert_eq!(size(&weir, descriptor).await, expected, "{descriptor}");
    }
    assert_eq!(weir.ask("plan=a").await.statuses[0].limit_remaining, 6);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_later_override_of_a_shared_counter_replaces_the_earlier_on_every_replica() {
    let (redis, rules) =
        (Redis::start(""), rules(&["key: path, value: '/a/*', share_threshold: true"]));
    let [weir, other] = [(); 2].map(|()| Weir::serve_with(&rules, &[("WEIR_STORE", &redis.url())]));
    for (path, expected) in [("/a/z", 5), ("/a/*", 40), ("/a/b", 50)] {
        cli(&weir, &format!("set test path={path} {expected}"));
        eventually("the other has it", async || size(&other, "path=/a/c").await == expected).await;
    }
    weir.signal("HUP");
    eventually("it reloads", async || weir.status().await["reload"]["successes"] == 2).await;
    assert_eq!(
        (size(&weir, "path=/a/c").await, cli(&weir, "list")),
        (50, "test path=/a/b: 50\n".into())
    );
    assert_eq!(cli(&other, "remove test path=/a/other"), "removed\n");
    eventually("both have lost it", async || size(&weir, "path=/a/c").await == 10).await;
}

#[tokio::test]
async fn a_block_outlasts_a_wider_prefix_and_a_longer_list_or_is_logged_as_idle() {
    let listed =
        |more| format!("- {{key: plan, rate_limits: [{{name: m, limit: 9, unit: day}}{more}]}}");
    let before = rules(&["key: a, prefix: {v6: 64}", "key: b, prefix: {v6: 64}"]) + &listed("");
    let files = directory([("policy", before.as_str())]);
    let weir = Weir::start(files.path(), &[]).unwrap();
    for target in ["a=2001:db8::1", "b=2001:db8::1", "plan=x"] {
        cli(&weir, &format!("set test {target} 0"));
    }
    let after = rules(&["key: a, prefix: {v6: 56}", "key: b, prefix: {v6: 128}"]);
    std::fs::write(
        files.path().join("policy"),
        after + &listed(", {name: n, limit: 9, unit: hour}"),
    )
    .unwrap();
    eventually("the idle one is logged", async || weir.log().contains(r#""idle":1"#)).await;
    eventually("it reloads", async || weir.status().await["reload"]["successes"] == 2).await;
    assert!(!weir.admits("a=2001:db8::1").await && !weir.admits("plan=x").await);
}

#[tokio::test]
async fn an_ipv6_address_also_stands_for_the_network_that_the_wiring_sends() {
    const NETWORK: &str = "ip=2001:db8::/64";
    let weir = Weir::serve(&rules(&["key: ip", "key: ip, value: '2001:db8:1::1'"]));
    for words in ["ip=2001:db8::7 0", "ip=2001:DB8::8 5", "ip=2001:db8:1::1 0"] {
        cli(&weir, &format!("set test {words}"));
    }
    assert!(!weir.admits(NETWORK).await && !weir.admits("ip=2001:db8::7").await);
    assert!(weir.admits("ip=2001:db8::9").await && weir.admits("ip=2001:db8:1::/64").await);

    cli(&weir, "set test ip=2001:db8::7 7");
    assert_eq!(size(&weir, NETWORK).await, 5);
    cli(&weir, &format!("set test {NETWORK} 20"));
    assert_eq!((size(&weir, NETWORK).await, size(&weir, "ip=2001:db8::7").await), (20, 7));
    for (target, left) in [(NETWORK, 5), ("ip=2001:DB8::8", 7), ("ip=2001:db8::7", 10)] {
        assert_eq!(cli(&weir, &format!("remove test {target}")), "removed\n");
        assert_eq!(size(&weir, NETWORK).await, left);
    }
}
