//! A value that is spelt another way names the same key.

use crate::tests::support::rig::Rig;
use crate::tests::support::{assert_contains, policy};

fn rule(selector: &str, limit: u32) -> String {
    format!("- {{{selector}, rate_limit: {{algorithm: sliding_log, limit: {limit}, unit: day}}}}\n")
}

/// Decides one entry, whatever characters its value has.
fn standing(rig: &Rig, key: &str, value: impl AsRef<[u8]>) -> (u64, u64) {
    let decision =
        rig.decide(&crate::Call::new("test").descriptor(crate::Descriptor::new(key, &value)));
    decision.statuses()[0].standing().map_or((0, 0), |it| (it.limit, it.remaining))
}

#[test]
fn every_spelling_of_an_address_matches_its_range_and_has_one_counter() {
    let rig =
        Rig::rules(&(rule("key: ip, cidr: [192.0.2.0/24, 'fe80::/10']", 20) + &rule("key: ip", 5)));
    let v4 = [
        "192.0.2.7",
        "192.0.2.7:4001",
        "192.0.2.7/32",
        " 192.0.2.7\t",
        "::ffff:192.0.2.7",
        "[::ffff:c000:207]:80",
        "::FFFF:192.0.2.7/128",
        "10.0.0.1, 192.0.2.7",
        "192.0.2.7,",
        "[192.0.2.7]:80",
    ];
    let v6 =
        ["fe80::1", "[fe80::1]", "[FE80:0::1]:443", "fe80::1%eth0", "[fe80::1%2]:1", "fe80::/64"];
    for spellings in [&v4[..], &v6] {
        for (used, spelling) in (1..).zip(spellings) {
            assert_eq!(standing(&rig, "ip", spelling), (20, 20 - used), "{spelling}");
        }
    }
    assert_eq!(standing(&rig, "ip", "192.0.2.128/25"), (20, 19));
    for other in
        ["192.0.0.0/16", "192.0.2.7, 10.0.0.1", "192.0.2.7:x", "192.0.2.7.evil", "[fe80::1]x"]
    {
        assert_eq!(standing(&rig, "ip", other), (5, 4), "{other}");
    }
}

#[test]
fn an_exact_address_beside_ranges_matches_every_spelling() {
    let rules = [
        rule("key: ip, cidr: [0.0.0.0/0, '::/0']", 9),
        rule("key: ip, value: 192.0.2.7/32", 3),
        rule("key: ip, value: '2001:DB8::1', fold: case", 4),
        rule("key: text, value: 192.0.2.7", 3),
    ];
    let rig = Rig::rules(&rules.concat());
    let found = ["192.0.2.7", "192.0.2.7:80", "2001:db8::1", "[2001:db8::1]:80", "2001:db8::2"]
        .map(|it| standing(&rig, "ip", it));
    assert_eq!(found, [(3, 2), (3, 1), (4, 3), (4, 2), (9, 8)]);
    assert_eq!(standing(&rig, "text", "192.0.2.7:80"), (0, 0), "without `cidr` values are bytes");
}

#[test]
fn a_client_cannot_rotate_through_its_ipv6_network() {
    for selector in ["cidr: '::/0'", "prefix: {}", "value: '2001:*', prefix: {v6: '64'}"] {
        let rig = Rig::rules(&rule(&format!("key: ip, {selector}"), 1));
        let admitted = (1..=5).map(|host| rig.admitted(&format!("ip=2001:db8::{host}:1"), 1));
        assert_eq!(admitted.sum::<usize>(), 1, "{selector}");
        assert!(rig.ask("ip=2001:db8:0:1::1").admitted);
    }
}

#[test]
fn clients_behind_nat64_count_as_their_ipv4_addresses_would() {
    let rig = Rig::rules(&rule("key: ip, cidr: '::/0'", 1));
    let clients = ["64:ff9b::192.0.2.1", "64:ff9b::192.0.2.2", "64:ff9b::c000:201"];
    assert_eq!(clients.map(|it| rig.admitted(&format!("ip={it}"), 1)), [1, 1, 0]);
}

#[test]
fn a_prefix_counts_networks_but_never_wider_than_the_range() {
    let rig = Rig::rules(
        &(rule("key: ip, cidr: [10.0.0.0/30, 10.0.0.4/30], prefix: {v4: 24}", 9)
            + &rule("key: ip, prefix: {v4: 24, v6: 128}", 9)),
    );
    let values =
        ["10.0.0.1", "10.0.0.2", "10.0.0.5", "10.0.0.9", "10.0.0.0/24", "::1", "::2", "unknown"];
    assert_eq!(values.map(|it| standing(&rig, "ip", it).1), [8, 7, 8, 8, 7, 8, 8, 8]);
}

#[test]
fn folded_values_are_matched_and_counted_as_one() {
    let both = "fold: [case, trailing_slash]";
    let rules = [
        rule(&format!("key: path, value: /Login/, {both}"), 10),
        rule(&format!("key: path, value: '/API/*', {both}"), 20),
        rule("key: path, fold: trailing_slash", 30),
        rule("key: user, value: admin", 40),
        rule("key: user, fold: CASE", 50),
    ];
    let rig = Rig::rules(&rules.concat());
    for (key, limit, spellings) in [
        ("path", 10, &["/Login/", "/login", "/LOGIN//"][..]),
        ("path", 20, &["/api/a", "/Api/A/"]),
        ("path", 20, &["/api/", "/api"]),
        ("path", 30, &["/other", "/other/"]),
        ("path", 30, &["/Other"]),
        ("path", 30, &["/", "//"]),
        ("user", 40, &["admin"]),
        ("user", 50, &["ADMIN", "Admin"]),
        ("user", 50, &["straße", "STRASSE", "Straẞe"]),
        ("user", 50, &["ΟΔΟΣ", "οδος", "οδοσ"]),
    ] {
        for (used, spelling) in (1..).zip(spellings) {
            assert_eq!(standing(&rig, key, spelling), (limit, limit - used), "{spelling}");
        }
    }
    assert_eq!([b"A\xe9", b"a\xe9", b"a\xc9"].map(|it| standing(&rig, "user", it).1), [49, 48, 49]);
}

#[test]
fn a_value_that_is_a_patterns_own_text_takes_that_rule_first() {
    let rules = [
        rule("key: host, value: '*_example_com'", 10),
        rule("key: host, value: '*_a_example_com', share_threshold: true", 20),
        rule("key: 'x-*', value: '*'", 30),
        rule("key: 'x-*', value: 'a*'", 40),
    ];
    let rig = Rig::rules(&rules.concat());
    assert_eq!(standing(&rig, "host", "*_a_example_com"), (20, 19));
    assert_eq!(standing(&rig, "host", "b_a_example_com"), (10, 9));
    assert_eq!([standing(&rig, "x-*", "a*").0, standing(&rig, "x-a", "a*").0], [40, 30]);
}

#[test]
fn a_bad_prefix_or_fold_gets_one_message_that_names_the_cause() {
    for (rules, cause) in [
        ("- {key: a, prefix: 64}", "takes `v4` or `v6`"),
        ("- {key: a, prefix: {v4: 33}}", "from 0 to 32"),
        ("- {key: a, prefix: {ipv6: 64}}", "`v4` or `v6`"),
        ("- {key: a, v6: 64}", "belongs in `prefix`"),
        ("- {key: a, cidr: '::/0', prefix: {}, share_threshold: true}", "one counter"),
        ("- {key: a, fold: [case, slash]}", "`trailing_slash`"),
        ("- {key: a, cidr: '::/0', fold: case}", "no meaning for `cidr`"),
        ("- {key: a, value: B, fold: case}\n- {key: a, value: b, fold: case}", "also defined"),
    ] {
        let mistakes = crate::Policy::parse(&policy(rules)).expect_err(rules).to_string();
        assert_contains(&mistakes, &[cause, "1 mistake"]);
    }
}
