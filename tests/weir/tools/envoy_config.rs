use std::time::{Duration, Instant};

use super::weir;
use crate::support::envoy::{Envoy, on_each_envoy, with_istio_patches};
use crate::support::{assert_contains, directory, eventually, free_port, http, policy, weir::Weir};

const RULES: &str = "- {key: path, value: /login, descriptors: [{key: user, rate_limit: {algorithm: sliding_log, limit: 1, window: 1h}}]}
- {key: path, value: /search, descriptors: [{key: ip, value: 127.0.0.1, rate_limit: {algorithm: sliding_log, limit: 1, window: 1h}}]}
- {key: path, value: /export, rate_limit: {algorithm: concurrency, limit: 1, max_wait: 2s}}
- {key: path, value: /slow, rate_limit: {algorithm: leaky_bucket, limit: 4, window: 1s, wait: caller}}
- {key: remote_address, rate_limit: {algorithm: token_bucket, limit: 1000, window: 1s, controller: app}}
- {key: generic_key, value: \"it's: \\\"all\\\"\", rate_limit: {limit: 1000, window: 1s, controller: cpu}}
controllers:
- {name: app, signal: latency, target: 5s, min_rate: 500, max_rate: 1000}
- {name: cpu, signal: utilization, target: 0.8, min_rate: 500, max_rate: 1000}";

fn generate(flags: &str) -> String {
    let words = format!(
        "envoy-config p.yaml --map user=header:X-User --map ip=address --timeout 5s {flags}"
    );
    let done = weir(directory([("p.yaml", policy(RULES).as_str())]), &words);
    assert_eq!(done.stderr, "");
    done.stdout
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn the_bootstrap_and_the_envoy_filter_limit_release_delay_and_report() {
    on_each_envoy(async |_| {
        limits_releases_delays_and_reports(false).await;
        limits_releases_delays_and_reports(true).await;
    })
    .await;
}

async fn limits_releases_delays_and_reports(istio: bool) {
    // Another Weir is an application that answers every path.
    let (server, app, port) =
        (Weir::serve(&policy(RULES)), Weir::serve(&policy(RULES)), free_port());
    let config = if istio {
        let filter = generate("--istio --weir weir.edge.svc.cluster.local:8081");
        with_istio_patches(&filter, port, &server.grpc, &app.http)
    } else {
        let app = app.http.replace("127.0.0.1", "localhost");
        generate(&format!("--weir {} --listen 127.0.0.1:{port} --upstream {app}", server.grpc))
    };
    let envoy = Envoy::run(&config, port).await;
    let refused =
        async |path, headers: &[(&str, &[u8])]| match envoy.get(path, headers).await.status {
            status @ (404 | 429) => status == 429,
            other => panic!("{other}"),
        };
    assert!(!refused("/login", &[("x-user", b"ann")]).await);
    for path in ["/login", "/login?again", "//login", "/a/../login"] {
        assert!(refused(path, &[("x-user", b"ann")]).await, "{path}");
    }
    assert!(!refused("/login", &[]).await);
    assert!(refused("/login", &[]).await && refused("/login", &[("x-user", b"")]).await);
    assert!(!refused("/login", &[("x-user", b"caf\xe9")]).await);
    assert!(refused("/login", &[("x-user", b"caf\xe9")]).await);
    assert!(!refused("/search", &[]).await);
    assert!(
        refused("/search", &[("x-weir-address", b"10.0.0.1"), ("x-forwarded-for", b"10.0.0.1")])
            .await
    );
    for _ in 0..3 {
        assert!(!refused("/export", &[]).await, "the lease before was not released");
    }
    let started = Instant::now();
    for _ in 0..3 {
        assert!(!refused("/slow", &[("x-envoy-fault-delay-request-percentage", b"0")]).await);
    }
    assert!(started.elapsed() >= Duration::from_millis(450));
    eventually("the controller has a reading", async || {
        refused("/", &[]).await;
        server.status().await["controllers"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "app" && it["reading"].is_number())
    })
    .await;
    let rules = http::get(&server.admin, "/v1/rules", &[]).await.body;
    assert_contains(
        &rules,
        &[
            r#"generic_key=it's: \"all\"""#,
            r#""rule":"path=/login > user","admitted":3,"refused":7"#,
        ],
    );
}

#[test]
fn a_key_without_a_source_is_named() {
    let files = directory([("p.yaml", policy(RULES).as_str())]);
    assert_contains(
        &weir(&files, "envoy-config p.yaml").stderr,
        &["--map ip=SOURCE --map user=SOURCE"],
    );
    assert_contains(&weir(&files, "envoy-config p.yaml --map usr=path").stderr, &["no key `usr`"]);
    assert_contains(
        &weir(&files, "envoy-config p.yaml --map path=const:/typo").stderr,
        &["no rule matches `path=/typo`"],
    );
}

/// What the command says when it refuses these rules, each of which gets a limit in place of `LIMIT`.
fn refusal(rules: &str, flags: &str) -> String {
    let rules = policy(&rules.replace("LIMIT", "rate_limit: {limit: 1, window: 1h}"));
    let words = format!("envoy-config p.yaml {flags}");
    let done = weir(directory([("p.yaml", rules.as_str())]), words.trim());
    assert_eq!(done.code == 0, done.stderr.is_empty(), "{}", done.stderr);
    done.stderr
}

#[test]
fn constants_that_exclude_each_other_need_routes() {
    let (login, browse) =
        ("{key: generic_key, value: login, LIMIT}", "{key: generic_key, value: browse, LIMIT}");
    let under = |parent: &str, rule: &str| format!("- {{{parent}, descriptors: [{rule}]}}\n");
    let both = "--route generic_key=browse:/PREFIX --route generic_key=login:/PREFIX";
    let siblings = format!("- {login}\n- {browse}");
    assert_contains(&refusal(&siblings, ""), &[both]);
    assert_contains(
        &refusal(&(under("key: address", login) + &under("key: host", browse)), ""),
        &[both],
    );
    assert_contains(
        &refusal(&siblings, "--route generic_key=login:/login"),
        &["with --route generic_key=browse:/PREFIX,"],
    );
    assert_contains(
        &refusal(&format!("- {login}\n- {{key: generic_key, value: health}}"), ""),
        &["--route generic_key=login:/PREFIX"],
    );
    assert_contains(&refusal(&siblings, "--route generic_key=logn:/a"), &["no rule matches"]);
    for paths in ["/*", "/shop/*", "/shop"] {
        let nested = under(&format!("key: path, value: '{paths}'"), browse);
        assert_contains(&refusal(&format!("{nested}- {login}"), ""), &[both]);
    }
    for plain in [
        under("key: path, value: /a", login) + &under("key: path, value: '/*'", browse),
        format!("- {browse}"),
        under("key: generic_key, value: api", browse),
        under("key: path, value: /a", login) + &under("key: path, value: /b", browse),
    ] {
        assert_eq!(refusal(&plain, ""), "");
    }
}

#[test]
fn a_rule_or_a_flag_that_would_do_nothing_is_refused() {
    for (rule, flags, message) in [
        ("key: generic_key, value: 'api-*'", "", "--map generic_key=SOURCE"),
        ("key: path, value: login", "", "a path starts with `/`"),
        ("key: path, value: '/search?q=*'", "", "has no query"),
        ("key: path, value: /café", "", "percent-encoded"),
        ("key: method, value: GetUser", "", "in upper case"),
        ("key: host, value: 'shop.example:8443'", "", "without a port"),
        ("key: address, value: ann@example.com", "", "an IP address"),
        ("key: dn, value: 'CN=a,O=b'", "--map dn=header:x-dn", "whole-header:NAME"),
        ("key: ip", "--map ip=header:x-forwarded-for", "--trusted-hops"),
        ("key: user", "--map user=header:x-user --map user=address", "two sources"),
        ("key: address, value: '2001:DB8::7'", "", r#"write `value: "2001:db8::7"`"#),
        ("key: address, value: '2001:db8:0:0:0:0:0:7'", "", r#"write `value: "2001:db8::7"`"#),
        ("key: address, value: '::ffff:192.0.2.7'", "", r#"write `value: "192.0.2.7"`"#),
        ("key: address, value: '2001:db8::/64'", "", r#"write `cidr: "2001:db8::/64"`"#),
        ("key: address, value: '2001:DB8:*'", "", "in lower case"),
        ("key: address, value: '2001:0db8:*'", "", "shortest form"),
        ("key: address, value: '2001:db8::7*'", "", "sent as its /64"),
        ("key: host, value: '[0::1]'", "", "shortest form"),
        ("key: host, value: '127.1'", "", "four decimal numbers"),
        ("key: k, value: bearer abc", "--map k=header:authorization", "`Token abc`"),
        ("key: k, value: Token token=abc", "--map k=header:authorization", "`Token abc`"),
        ("key: path", "--istio --weir weir:8081", "full name"),
        ("key: path", "--istio --weir weir.edge:8081", "full name"),
        ("key: path", "--istio --weir weir.edge.svc.cluster:8081", "full name"),
        ("key: path", "--istio --weir weir.edge.svc:8081", "full name"),
    ] {
        assert_contains(&refusal(&format!("- {{{rule}, LIMIT}}"), flags), &[message]);
    }
}

#[test]
fn an_address_is_accepted_in_each_spelling_that_can_match() {
    let (upper, network) = ("value: '2001:DB8::7'", "value: '2001:db8::/64'");
    let any = "key: address";
    for (rule, sibling, accepted) in [
        (upper, any, false),
        (upper, "key: address, cidr: 10.0.0.0/8", true),
        ("value: '2001:DB8::7', fold: case", any, true),
        (network, any, true),
        (network, "key: address, cidr: 10.0.0.0/8", false),
        ("value: '2001:db8:0:0::/64'", any, false),
        ("value: '2001:db8:*'", any, true),
        ("value: '10.0.*'", any, true),
    ] {
        let said =
            refusal(&format!("- {{key: address, {rule}, LIMIT}}\n- {{{sibling}, LIMIT}}"), "");
        assert_eq!(said.is_empty(), accepted, "{rule} beside {sibling}: {said}");
    }
}

#[test]
fn one_value_cannot_be_both_a_whole_address_and_its_network() {
    let rules = |prefix| {
        format!(
            "- {{key: address, prefix: {{v4: 32, v6: 128}}, LIMIT}}
- {{key: path, descriptors: [{{key: address, {prefix}LIMIT}}]}}"
        )
    };
    assert_contains(&refusal(&rules(""), ""), &["give the rule `path > address` `prefix"]);
    assert_eq!(refusal(&rules("prefix: {v4: 32, v6: 64}, "), ""), "");
}

#[test]
fn an_istio_that_would_never_release_a_lease_is_refused() {
    let leases = "- {key: path, rate_limit: {algorithm: concurrency, limit: 1}}";
    let flags = |version| {
        format!("--istio --weir weir.edge.svc.cluster.local:8081 --istio-version {version}")
    };
    assert_contains(&refusal(leases, &flags("1.24.6")), &["Istio 1.25 or later"]);
    assert_eq!(refusal(leases, &flags("1.25")), "");
    assert_eq!(refusal("- {key: path, LIMIT}", &flags("1.24")), "");
    let filter = generate(
        "--istio --weir weir.edge.svc.cluster.local:8081 --namespace edge --selector app=gate",
    );
    assert_contains(
        &filter,
        &["Istio 1.25 or later", r#"namespace: "edge""#, r#"{"app": "gate"}"#],
    );
}
