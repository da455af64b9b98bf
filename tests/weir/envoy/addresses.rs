//! An IPv6 client is its /64, whatever the rule.

use super::site::{Output, Site, on_each_output};
use crate::support::http;

/// Each client's first request passes or not, as its flag says.
async fn expect(site: &Site, path: &str, clients: &[(&str, bool)]) {
    for (client, passes) in clients {
        // The client made up the first address, and a load balancer added the second.
        let forwarded = format!("2001:db8:ffff::{:x}, {client}", fastrand::u16(..));
        let status = site.status(path, &[("x-forwarded-for", &forwarded)]).await;
        assert_eq!(status, if *passes { 200 } else { 429 }, "{path} from {client}");
    }
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_rule_without_a_value_counts_a_64_as_one_client() {
    let rules = "- {key: path, value: /a, descriptors: [{key: remote_address, ONCE}]}
- {key: path, value: /b, descriptors: [{key: ip, ONCE}]}";
    on_each_output(async |output| {
        let site = Site::start(output, rules, "--map ip=address --trusted-hops 1").await;
        for path in ["/a", "/b"] {
            let clients = [
                ("2001:db8:0:1::1", true),
                ("2001:db8:0:1::", false),
                ("2001:DB8:0:1:a:b:c:d", false),
                ("2001:db8::1:1:1:1:1", false),
                ("2001:db8:0:1:ffff::1.2.3.4", false),
                ("2001:db8::1", true),
                ("2001:db8:0:0:1::", false),
                ("2001:0:0:1::1", true),
                ("::1", true),
                ("192.0.2.1", true),
                ("::ffff:192.0.2.1", false),
                ("::ffff:192.0.2.2", true),
                ("64:ff9b::192.0.2.3", true),
                ("64:ff9b::192.0.2.4", true),
            ];
            expect(&site, path, &clients).await;
        }
        for value in ["192.0.2.1", "2001:db8:0:1::/64", "2001:db8::/64", "2001:0:0:1::/64", "::/64"]
        {
            assert!(!site.weir.admits(&format!("path=/b,ip={value}")).await, "{value}");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn rules_for_addresses_and_ranges_match_beside_one_without_a_value() {
    let rules = "- {key: address, ONCE}
- {key: address, value: '2001:db8::7', rate_limit: {unlimited: true}}
- {key: address, cidr: ['2001:db8:1::/48'], prefix: {v4: 32, v6: 128}, ONCE}
- {key: address, cidr: ['2001:db8:2::/48'], ONCE}
- {key: address, cidr: ['2001:db8::100/120'], rate_limit: {limit: 0, window: 1h}}";
    on_each_output(async |output| {
        let site = Site::start(output, rules, "--trusted-hops 1").await;
        let clients = [
            ("2001:db8:1::1", true),
            ("2001:db8:1::2", true),
            ("2001:db8:1::2", false),
            ("2001:db8:2::1", true),
            ("2001:db8:2::2", false),
            ("2001:db8::1ff", false),
            ("2001:db8::200", true),
            ("2001:db8::ff", false),
            ("2001:db8::7", true),
            ("2001:db8::7", true),
        ];
        expect(&site, "/", &clients).await;

        let entries = r#"[{"key": "address", "value": "2001:db8:2:1::1/128"}]"#;
        let block = format!(r#"{{"domain": "test", "entries": {entries}, "limit": 0}}"#);
        let set = http::send(&site.weir.admin, "PUT /v1/overrides", &[], block.as_bytes()).await;
        assert_eq!(set.status, 200);
        expect(&site, "/", &[("2001:db8:2:1::1", false), ("2001:db8:2:1::2", true)]).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_range_under_one_path_does_not_let_a_client_rotate_under_another() {
    let rules = "- {key: path, value: /a, descriptors: [{key: address, cidr: '::/0', ONCE}]}
- {key: path, value: /b, descriptors: [{key: address, ONCE}]}";
    let site = Site::start(Output::Bootstrap, rules, "--trusted-hops 1").await;
    for path in ["/a", "/b"] {
        expect(&site, path, &[("2001:db8::1", true), ("2001:db8::2", false)]).await;
    }
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_forwarded_address_with_a_port_is_that_address() {
    let rules = "- {key: address, ONCE}
- {key: address, value: '2001:db8:9::7', rate_limit: {limit: 0, window: 1h}}
- {key: address, cidr: 192.0.2.0/24, rate_limit: {limit: 0, window: 1h}}";
    on_each_output(async |output| {
        let site = Site::start(output, rules, "--trusted-hops 1").await;
        let clients = [
            ("192.0.2.7:4001", false),
            ("[::ffff:192.0.2.7]:4001", false),
            ("[2001:DB8:9:0::7]:4001", false),
            ("198.51.100.1:4001", true),
            ("198.51.100.2:4001", true),
            ("198.51.100.2", false),
            ("[2001:db8::7]:4001", true),
            ("[2001:db8::8]", false),
            ("2001:db8::9", false),
            // The client wrote the address that has a port.
            ("198.51.100.3:1, 192.0.2.7", false),
            ("198.51.100.4:1, unknown", true),
            ("198.51.100.5:1, unknown", false),
            ("999.1.1.1:4", false),
            ("[1]:4", false),
        ];
        expect(&site, "/", &clients).await;
    })
    .await;
}
