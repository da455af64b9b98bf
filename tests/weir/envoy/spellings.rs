//! No other spelling of a value gets past its limit.

use fastrand::Rng;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::raw::Protocol::{Http2, Http10, Http11};
use super::raw::Request;
use super::site::{Output, Site, on_each_output};
use crate::support::http;

const RULES: &str = "- {key: user, value: ann, ONCE}
- {key: token, value: Bearer abc, ONCE}
- {key: path, value: '/auth/log:in%C3%A9', ONCE}
- {key: host, value: shop.example, ONCE}
- {key: method, value: DELETE, ONCE}";
const FLAGS: &str = "--map user=header:x-user --map token=header:authorization";
const PATH: &str = "/auth/log:in%C3%A9";

/// One request for each rule.
fn plain() -> [Request; 5] {
    let any = || Request::get("/");
    [
        any().with("x-user", "ann"),
        any().with("authorization", "Bearer abc"),
        Request::get(PATH),
        Request { host: "shop.example".into(), ..any() },
        Request { method: "DELETE".into(), ..any() },
    ]
}

/// Whether some framework would find one of the rules' values in what the backend read.
fn names_a_limited_value(read: &Request) -> bool {
    let headers = |names: &[&str]| {
        let named = |name: &str| names.contains(&&*name.to_lowercase().replace(['_', '.'], "-"));
        let values = read.headers.iter().filter(|(name, _)| named(name));
        let items = values.flat_map(|(_, value)| value.split(','));
        Vec::from_iter(items.map(|it| Vec::from_iter(it.split_ascii_whitespace()).join(" ")))
    };
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let without_parameters = |path: &str| {
        Vec::from_iter(path.split('/').map(|it| it.split(';').next().unwrap())).join("/")
    };
    let resolve = |path: String| {
        let mut segments = Vec::new();
        for segment in path.split(['/', '\\']) {
            match segment {
                "" | "." => {}
                ".." => _ = segments.pop(),
                _ => segments.push(segment),
            }
        }
        let last = path.rsplit(['/', '\\']).next().unwrap();
        // A final slash makes another path, unless the rule folds it.
        segments.join("/") + if matches!(last, "" | "." | "..") { "/" } else { "" }
    };
    let is_path = |target: &String| {
        let path = target.split(['?', '#']).next().unwrap();
        [decode(path), decode(&without_parameters(path)), without_parameters(&decode(path))]
            .into_iter()
            .any(|it| resolve(it).trim_end_matches('\n') == "auth/log:iné")
    };
    let is_host = |host: &String| {
        let name = host.trim_start_matches("host=").rsplit('@').next().unwrap().split(':').next();
        decode(name.unwrap()).trim().trim_end_matches('.').eq_ignore_ascii_case("shop.example")
    };
    let overrides = headers(&["x-http-method-override", "x-http-method", "x-method-override"]);
    headers(&["x-user"]).contains(&"ann".into())
        || headers(&["authorization"]).contains(&"Bearer abc".into())
        || headers(&["x-original-url", "x-rewrite-url"]).iter().chain([&read.target]).any(is_path)
        || headers(&["x-forwarded-host", "forwarded"]).iter().chain([&read.host]).any(is_host)
        || overrides.iter().chain([&read.method]).any(|it| it.eq_ignore_ascii_case("DELETE"))
        || decode(&read.target).to_lowercase().contains("?_method=delete")
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

/// Half the time it is `usual`.
fn maybe<'a>(random: &mut Rng, usual: &'a str, others: &[&'a str]) -> &'a str {
    if random.bool() { usual } else { pick(random, others) }
}

fn any_case(random: &mut Rng, text: &str) -> String {
    let letter =
        |it: char| if random.bool() { it.to_ascii_uppercase() } else { it.to_ascii_lowercase() };
    text.chars().map(letter).collect()
}

fn header_name(random: &mut Rng, name: &str) -> String {
    let name = name.replace('-', maybe(random, "-", &["-", "_", "."]));
    any_case(random, &name)
}

fn respell_header(random: &mut Rng, request: &mut Request, name: &str, value: &str) {
    let before = maybe(random, "", &[" ", "\t", ",", "1, ", " \t "]);
    let after = maybe(random, "", &[" ", "\t", ",", ", 1", ",\u{e9}"]);
    let value = value.replace(' ', maybe(random, " ", &["  ", "\t"]));
    request.headers.push((header_name(random, name), format!("{before}{value}{after}")));
    if random.u8(..4) == 0 {
        request.headers.push((header_name(random, name), pick(random, &["1", "", &value]).into()));
    }
}

fn respell_path(random: &mut Rng) -> String {
    let mut path = String::new();
    for byte in percent_decode_str(PATH) {
        if byte == b'/' {
            let first = path.is_empty();
            path += maybe(
                random,
                "/",
                &[
                    "//",
                    "/./",
                    "/x/../",
                    "/%2e/",
                    "/x/%2E%2e/",
                    "%2F",
                    "%2f",
                    "%5C",
                    "\\",
                    ";a=b/",
                    "/;/",
                    "/x/..;/",
                    "/x%2F..%2F",
                    "/.;x/",
                    ";x%2Fy/",
                    "%3Bx/",
                    "/%2F",
                ],
            );
            if first && !path.starts_with('/') {
                path.insert(0, '/');
            }
        } else if random.u8(..4) == 0 || byte > 127 && random.u8(..4) > 0 {
            path += &any_case(random, &format!("%{byte:02x}"));
        } else {
            path.push(byte.into());
        }
    }
    path + maybe(random, "", &["?", "?a=/b", "#x", ";jsessionid=1", "%0A", "%00", "?\u{ff}", ";"])
}

fn respell_host(random: &mut Rng) -> String {
    let before = maybe(random, "", &["", "", "", "ann@", " "]);
    let name = maybe(random, "shop.example", &["shop.example", "shop%2Eexample"]);
    let after =
        maybe(random, "", &[".", "..", ":80", ":", ":0080", ".:1", ":99999", ":x", ",a", " "]);
    format!("{before}{}{after}", any_case(random, name))
}

/// A request that names the value of one of the rules or, for any other number, of none.
fn respelt(random: &mut Rng, rule: usize) -> Request {
    let mut request = Request::get("/other");
    request.method = maybe(random, "GET", &["POST", "HEAD", "OPTIONS", "PUT"]).into();
    let mut add = |random: &mut Rng, names: &[&str], value: String| {
        let name = pick(random, names);
        request.headers.push((header_name(random, name), value));
    };
    match (rule, random.u8(..8)) {
        (0, _) => respell_header(random, &mut request, "x-user", "ann"),
        (1, _) => respell_header(random, &mut request, "authorization", "Bearer abc"),
        (2, 0) => add(random, &["x-original-url", "x-rewrite-url"], PATH.into()),
        (2, 1) => request.target = format!("http://www.example{}", respell_path(random)),
        (2, _) => request.target = respell_path(random),
        (3, 0) => add(random, &["x-forwarded-host", "host"], "shop.example".into()),
        (3, 1) => add(random, &["forwarded"], "host=shop.example".into()),
        (3, 2) => request.target = format!("http://{}/", respell_host(random)),
        (3, _) => request.host = respell_host(random),
        (4, 0 | 1) => {
            let names = ["x-http-method-override", "x-http-method", "x-method-override"];
            add(random, &names, "delete".into());
        }
        (4, 2) => request.target += pick(random, &["?_method=DELETE", "?%5Fmethod=%64elete"]),
        (4, 3 | 4) => request.method = any_case(random, "delete"),
        (4, _) => request.method = "DELETE".into(),
        _ => {}
    }
    request
}

/// Adds what a client may send besides.
fn add_noise(random: &mut Rng, request: &mut Request) {
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    const KNOWN: [&[(&str, &str)]; 12] = [
        &[("x-forwarded-for", "10.0.0.1")],
        &[("x-envoy-internal", "true"), ("x-envoy-original-path", "/other")],
        &[
            ("x-envoy-retry-on", "retriable-status-codes"),
            ("x-envoy-retriable-status-codes", "200"),
        ],
        &[("x-envoy-upstream-rq-timeout-ms", "1"), ("grpc-timeout", "1n")],
        &[("x-envoy-force-trace", "true"), ("x-client-trace-id", "1")],
        &[("x-request-id", "\u{ff}")],
        &[("connection", "upgrade"), ("upgrade", "websocket")],
        &[("connection", "upgrade, http2-settings"), ("upgrade", "h2c"), ("http2-settings", "")],
        &[("connection", "x-user, authorization")],
        &[("content-type", "application/grpc"), ("te", "trailers")],
        &[("x-forwarded-proto", "\u{e9}")],
        &[("traceparent", "\u{e9}")],
    ];
    let text = |random: &mut Rng, most: usize| {
        let (length, last) = (random.usize(..most), if random.bool() { 0x7e } else { 0xff });
        let mut byte = || Some(random.u8(b'!'..=last)).filter(|it| *it != 0x7f).unwrap_or(b' ');
        String::from_iter((0..length).map(|_| char::from(byte())))
    };
    for _ in 0..random.u8(..3) {
        match random.u8(..8) {
            0 | 1 => {
                let most = random.choice([100, 20_000, 62_000]).unwrap();
                let name = maybe(random, "tracestate", &["tracestate", "baggage"]);
                request.headers.push((name.into(), format!("a={}", text(random, most))));
                request.headers.push(("traceparent".into(), PARENT.into()));
            }
            2 => {
                let many = (0..random.u8(..110)).map(|it| (format!("x-{it}"), text(random, 50)));
                request.headers.extend(Vec::from_iter(many));
            }
            3 => {
                let name = pick(random, &["x-user", "authorization", "cookie", "user-agent"]);
                request.headers.push((name.into(), text(random, 30_000).replace(',', "")));
            }
            _ => {
                let known = random.choice(KNOWN).unwrap().iter();
                request.headers.extend(known.map(|(name, it)| ((*name).into(), (*it).into())));
            }
        }
    }
    if random.u8(..40) == 0 {
        request.method = "CONNECT".into();
    }
    random.shuffle(&mut request.headers);
}

/// Otherwise each request that Envoy rejects takes a second.
fn closing_at_once(config: String, _: &str) -> String {
    let mut config: Value = serde_saphyr::from_str(&config).unwrap();
    let filters = &mut config["static_resources"]["listeners"][0]["filter_chains"][0]["filters"];
    filters[0]["typed_config"]["delayed_close_timeout"] = "0s".into();
    config.to_string()
}

/// Turns on Envoy's OpenTelemetry tracer, which hands a client's trace headers on to Weir.
fn traced(config: String, backend: &str) -> String {
    let mut config: Value = serde_json::from_str(&closing_at_once(config, backend)).unwrap();
    let resources = &mut config["static_resources"];
    let tracer = json!({
        "@type": "type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig",
        "grpc_service": {"envoy_grpc": {"cluster_name": "collector"}},
        "service_name": "site",
    });
    let manager = &mut resources["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"];
    manager["tracing"] =
        json!({"provider": {"name": "envoy.tracers.opentelemetry", "typed_config": tracer}});
    resources["clusters"].as_array_mut().unwrap().push(json!({"name": "collector"}));
    config.to_string()
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn nothing_that_a_client_controls_gets_it_past_an_exhausted_limit() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    on_each_output(async |output| {
        let site = Site::start_with(output, RULES, FLAGS, traced).await;
        for request in plain() {
            assert!(names_a_limited_value(&site.forwards(&request, Http11).await.unwrap()));
        }
        let (mut random, mut served) = (Rng::with_seed(setting("WEIR_TEST_SEED", 7)), [0; 3]);
        for case in 0..setting("WEIR_TEST_REQUESTS", 900) {
            let mut request = respelt(&mut random, case as usize % 6);
            add_noise(&mut random, &mut request);
            let protocol = random.choice([Http10, Http11, Http11, Http2, Http2, Http2]).unwrap();
            if let Some(read) = site.forwards(&request, protocol).await {
                assert!(!names_a_limited_value(&read), "{protocol:?}\n{request:?}\n{read:?}");
                served[protocol as usize] += 1;
            }
        }
        // Envoy rejected only some: others reached the backend, and others each of the limits.
        let refusals = site.refusals().await;
        println!("served {served:?}, refused {refusals:?}");
        assert!(served[Http11 as usize] >= 30 && served[Http2 as usize] >= 30);
        assert_eq!(refusals.iter().filter(|count| **count >= 10).count(), 5);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn an_unusual_request_is_served_as_it_was_sent_and_counted_once() {
    let rules = "- {key: path, descriptors: [{key: user, descriptors: [{key: agent, descriptors:
    [{key: dn, descriptors: [{key: host, descriptors: [{key: method, ONCE}]}]}]}]}]}";
    let flags = "--map user=header:x-user --map agent=header:user-agent --map dn=whole-header:x-dn";
    on_each_output(async |output| {
        let site = Site::start(output, rules, flags).await;
        let any = || Request::get("/");
        for request in [
            any(),
            Request::get("/projects/group%2Fname?ref=a/../b"),
            Request::get("/cars;color=red/2"),
            Request::get("/caf%C3%A9/a%20b/100%25/.well-known/a..b"),
            Request::get("/caf%E9"),
            any().with("x-user", "Ann Lee").with("x_other", "1"),
            any().with("x-user", "caf\u{e9}"),
            any().with("x-user", "caf\u{e8}"),
            any().with("user-agent", "Mozilla/5.0 (KHTML, like Gecko)"),
            any().with("x-dn", "CN=ann,O=acme"),
            any().with("x-dn", "CN=ann,O=other"),
            Request { host: "Api.example:8443".into(), ..any() },
            Request { host: "[2001:db8::1]:8443".into(), ..any() },
            Request { method: "PUT".into(), ..any() }.with("x-http-method-override", "PUT"),
        ] {
            let read = site.forwards(&request, Http11).await;
            let read = read.unwrap_or_else(|| panic!("{request:?}"));
            assert_eq!((&read.target, &read.host), (&request.target, &request.host));
            assert!(request.headers.iter().all(|it| read.headers.contains(it)), "{read:?}");
            assert!(site.forwards(&request, Http2).await.is_none(), "{request:?}");
        }
        assert_eq!(site.refusals().await.iter().sum::<u64>(), 14);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_path_cannot_pose_as_one_that_is_exempt() {
    on_each_output(async |output| {
        let site = Site::start(output, "- {key: path, ONCE}\n- {key: path, value: /ok}", "").await;
        for path in ["/api/x%2F..%2F..%2Fok", "/api/..;/ok", "/api/..%5Cok"] {
            let read = site.forwards(&Request::get(path), Http11).await;
            // Newer Envoys resolve `..;` themselves.
            assert!(read.as_ref().is_none_or(|it| it.target == "/ok"), "{read:?}");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn fold_takes_in_the_spellings_that_are_left() {
    let rules = "- {key: path, value: /Caf%c3%a9, fold: [case, trailing_slash], ONCE}
- {key: user, value: ann, fold: [case], ONCE}";
    let site = Site::start(Output::Bootstrap, rules, "--map user=header:x-user").await;
    for (path, user, status) in [
        ("/caf%C3%A9", "ann", 200),
        ("/CAF%c3%a9%2F", "bob", 429),
        ("/", "ANN", 429),
        ("/", "bob", 200),
    ] {
        assert_eq!(site.status(path, &[("x-user", user)]).await, status, "{path} {user}");
    }
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_credential_has_one_spelling() {
    on_each_output(async |output| {
        let site = Site::start_with(
            output,
            "- {key: k, ONCE}",
            "--map k=header:authorization",
            closing_at_once,
        )
        .await;
        for (counted, first, others) in [
            (
                "Basic YW5uOnB3ZA==",
                "Basic YW5uOnB3ZA==",
                &["basic YW5uOnB3ZA", "BASIC  YW5uOnB3ZA==="][..],
            ),
            (
                "Token abc",
                "Token token=abc",
                &[
                    r#"Token token="a\bc""#,
                    "Token token=abc, n=1",
                    "token abc",
                    "Token n=2,,TOKEN = abc",
                ],
            ),
            (
                "Digest a",
                r#"Digest username = "a", realm="b, \"c\"""#,
                &[r#"Digest nc=2, username="a""#],
            ),
            ("Oauth a", r#"OAuth realm="",oauth_token="a""#, &[r#"OAuth oauth_token="%61", n=1"#]),
            (
                "Aws4-hmac-sha256 A",
                "AWS4-HMAC-SHA256 Credential=A/1,SignedHeaders=a;b",
                &["AWS4-HMAC-SHA256 Credential=A/2"],
            ),
            ("Bearer a.b-c=", "Bearer a.b-c=", &["bearer a.b-c=", r#"Bearer "a.b-c=""#]),
            ("Bearer ann=1", "Bearer ann=1", &["Bearer token=ann=1", r#"Bearer token="ann=1""#]),
            ("Bearer bob=1", "Bearer bob=1", &["bearer bob=1"]),
            ("Other a", "Other key=a", &[r#"Other key="a""#, r#"Other "key=a""#]),
            ("bare", "bare", &["bare"]),
        ] {
            let request = Request::get("/").with("authorization", first);
            let read = site.forwards(&request, Http11).await.expect(first);
            assert!(read.headers.contains(&request.headers[0]), "{read:?}");
            assert!(read.headers.iter().all(|(name, _)| !name.starts_with("x-weir")), "{read:?}");
            let entries = json!([{"key": "k", "value": counted}]);
            let call = json!({"domain": "test", "descriptors": [{"entries": entries}]}).to_string();
            assert_eq!(http::post(&site.weir.http, "/json", &call).await.status, 429, "{counted}");
            for other in others {
                let headers = [("authorization", *other), ("x-weir-authorization", "new")];
                assert_eq!(site.status("/", &headers).await, 429, "{other}");
            }
        }
        for values in [
            &["Basic YW5uOnB3ZB=="][..],
            &["Basic YW5uOnB3.ZA=="],
            &["Basic YW5uOnB3ZA==x"],
            &["Token token=abc", "1"],
            &["n=1", "Token token=abc"],
            &["Token token=abc", "Token token=new"],
            &["Token token=abc, token=new"],
            &["Token token=abc;n=1"],
            &["Bearer abc 1"],
            &["Other key=a, n=1"],
            &["OAuth oauth_token=a%0d%0a"],
        ] {
            let headers = Vec::from_iter(values.iter().map(|it| ("authorization", *it)));
            assert_eq!(site.status("/", &headers).await, 400, "{values:?}");
        }
        for (forged, status) in [("a", 200), ("b", 429)] {
            assert_eq!(site.status("/", &[("x-weir-authorization", forged)]).await, status);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_host_that_is_an_address_has_one_spelling() {
    let rules = "- {key: host, value: '[::1]', rate_limit: {limit: 0, window: 1h}}
- {key: host, value: '[1::2:0:0:3:4]', rate_limit: {limit: 0, window: 1h}}
- {key: host, value: 192.0.2.1, rate_limit: {limit: 0, window: 1h}}";
    on_each_output(async |output| {
        let site = Site::start(output, rules, "").await;
        for (served, hosts) in [
            (false, &["[::1]", "[0::1]:80", "[::0001]", "[::0.0.0.1]", "[0:0:0:0:0:0:0:1]"][..]),
            (false, &["[1:0:0:2::3:4]", "[::FFFF:c000:201]", "[::00001]", "[1::2::3]"]),
            (false, &["192.0.2.1.", "192.0.513", "0xc0.0.2.1", "192.0.2.01", "3221225985"]),
            (true, &["[::2]", "[1:2:3:4:5:6:7:8]", "192.0.2.10", "1.example", "a1"]),
        ] {
            for host in hosts {
                let request = Request { host: (*host).into(), ..Request::get("/") };
                assert_eq!(site.forwards(&request, Http11).await.is_some(), served, "{host}");
            }
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn only_a_parameter_of_the_query_itself_overrides_the_method() {
    let site = Site::start_with(
        Output::Bootstrap,
        "- {key: method, value: DELETE, ONCE}",
        "",
        closing_at_once,
    )
    .await;
    for (status, queries) in [
        (
            200,
            &["next=%2Fa%3F_method%3Ddelete", "q=a%26_method%3Dput", "_method=", "_method=get"][..],
        ),
        (400, &["a=1&%5Fmethod=%64elete", "a;.method=PUT", "+_method=PUT", "_method[]=PUT"]),
    ] {
        for query in queries {
            assert_eq!(site.status(&format!("/?{query}"), &[]).await, status, "{query}");
        }
    }
}
