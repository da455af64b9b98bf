//! Routes, `retry-after`, and what could keep a call from Weir, in the output of `envoy-config`.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::site::{Output, Site, on_each_output, to};
use crate::support::{app::App, envoy::on_each_envoy};

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_constant_goes_only_with_its_routes() {
    let rules = "- {key: generic_key, value: login, ONCE}
- {key: generic_key, value: browse, rate_limit: {algorithm: sliding_log, limit: 3, window: 1h}}
- {key: generic_key, value: health}";
    let flags = "--route generic_key=browse:/ --route generic_key=login:/auth/login
        --route generic_key=login:/signin/ --route generic_key=health:/health";
    on_each_output(async |output| {
        let site = Site::start(output, rules, flags).await;
        for (status, paths) in [
            (200, &["/auth/login"][..]),
            (429, &["/auth/login/", "/Auth%2Flogin;x", "/auth/login.json", "/signin", "/signin/a"]),
            (200, &["/", "/auth/loginx", "/.hidden", "/health"]),
            (429, &["/shop", "/healthy"]),
        ] {
            for path in paths {
                assert_eq!(site.status(path, &[]).await, status, "{path}");
            }
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_refusal_says_when_to_come_back_unless_no_wait_would_help() {
    let rules = "- {key: user, rate_limit: {unit: second, requests_per_unit: 1}}
- {key: user, value: vip, rate_limit: {unit: year, requests_per_unit: 1000}}
- {key: path, value: /year, rate_limit: {unit: year, requests_per_unit: 1}}
- {key: path, value: /bucket, rate_limit: {algorithm: token_bucket, limit: 1, window: 1h}}
- {key: path, value: /never, rate_limit: {unit: year, requests_per_unit: 0}}";
    on_each_output(async |output| {
        let site = Site::start(output, rules, "--map user=header:x-user").await;
        let retry_after = async |path: &str, status| {
            let response = site.envoy.get(path, &[("x-user", path.as_bytes())]).await;
            assert_eq!(response.status, status);
            response.header("retry-after").map(|it| it.parse::<u64>().unwrap())
        };
        const YEAR: u64 = 365 * 86_400;
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        // The limit of a second is used up as well, and ends sooner.
        for (path, wait) in [("/year", YEAR - now % YEAR), ("/bucket", 3_600)] {
            assert_eq!(retry_after(path, 200).await, None);
            let stated = retry_after(path, 429).await.unwrap();
            assert!(stated.abs_diff(wait) < 60, "{path}: {stated} for {wait}");
        }
        assert_eq!(retry_after("/never", 429).await, None);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_header_that_many_descriptors_repeat_cannot_make_the_call_too_large() {
    let rule = |it| format!("- {{key: k{it}, descriptors: [{{key: user, ONCE}}]}}\n");
    let rules = String::from_iter((0..80).map(rule));
    let flags = String::from_iter((0..80).map(|it| format!(" --map k{it}=const:x")));
    let site = Site::start(Output::Bootstrap, &rules, &(flags + " --map user=header:x-user")).await;
    for (length, statuses) in [(10_000, [200, 429]), (58_000, [400, 400])] {
        for status in statuses {
            assert_eq!(site.status("/", &[("x-user", &"a".repeat(length))]).await, status);
        }
    }
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn a_slow_upload_is_ended_only_if_it_would_outlive_a_lease() {
    // Under the controller every request has a lease, but only that of a PUT expires.
    let rules = "- {key: host, rate_limit: {limit: 1000, window: 1s, controller: app}}
- {key: method, value: PUT, rate_limit: {algorithm: concurrency, limit: 1, lease: 300ms}}
controllers: [{name: app}]";
    on_each_output(async |output| {
        let app = App::start().await;
        let site = Site::start_with(output, rules, "", to(&app)).await;
        for (line, ended) in [("PUT /20000", true), ("POST /500", false)] {
            let mut stream = TcpStream::connect(&site.envoy.address).await.unwrap();
            let head = format!("{line} HTTP/1.1\r\nhost: app\r\ncontent-length: 9\r\n\r\n");
            stream.write_all(head.as_bytes()).await.unwrap();
            let mut answer = [0; 12];
            stream.read_exact(&mut answer).await.unwrap();
            assert_eq!(&answer[9..], if ended { b"408" } else { b"200" }, "{line}");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn the_wait_for_a_turn_is_taken_off_the_lease() {
    on_each_envoy(async |_| {
        // The second request waits for nearly 2 s, which leaves it none of its lease, too little or enough.
        let case = async |wait, lease, path, status| {
            let rules = format!(
                "- {{key: method, rate_limit: {{algorithm: leaky_bucket, limit: 1, window: 2s, wait: {wait}}}}}
- {{key: host, rate_limit: {{algorithm: concurrency, limit: 2, lease: {lease}}}}}"
            );
            let app = App::start().await;
            let site = Site::start_with(Output::Bootstrap, &rules, "", to(&app)).await;
            assert_eq!(site.status("/0", &[]).await, 200);
            let got = site.status(path, &[]).await;
            assert!(<[u16]>::contains(status, &got), "{wait}, {lease}: {got}");
        };
        for wait in ["server", "caller"] {
            tokio::join!(
                case(wait, "1s", "/0", &[429]),
                case(wait, "3s", "/2000", &[408, 504]),
                case(wait, "10s", "/100", &[200]),
            );
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn only_the_values_that_a_request_sends_are_bounded() {
    let rules = String::from_iter((0..80).map(|it| {
        format!("- {{key: generic_key, value: r{it}, descriptors: [{{key: user, ONCE}}]}}\n")
    }));
    let long = "a".repeat(40_000);
    let start = async |prefix: fn(u32) -> String| {
        let routes = (0..80).map(|it| format!(" --route generic_key=r{it}:{}", prefix(it)));
        let flags = String::from_iter(routes) + " --map user=header:x-user";
        Site::start(Output::Bootstrap, &rules, &flags).await
    };
    let apart = start(|it| format!("/r{it}")).await;
    for status in [200, 429] {
        assert_eq!(apart.status("/r1", &[("x-user", &long)]).await, status);
    }
    let together = start(|_| "/".into()).await;
    assert_eq!(together.status("/", &[("x-user", &long)]).await, 400);
    assert_eq!(together.status("/", &[("cookie", &long)]).await, 200);
}

#[tokio::test]
#[ignore = "needs envoy"]
async fn the_longest_prefix_wins_wherever_its_rule_stands() {
    let rules = "- {key: generic_key, value: browse, ONCE}
- {key: address, descriptors: [{key: generic_key, value: api, descriptors:
    [{key: generic_key, value: search, ONCE}]}]}";
    let flags = "--route generic_key=browse:/ --route generic_key=api:/api
        --route generic_key=search:/api/search";
    let site = Site::start(Output::Bootstrap, rules, flags).await;
    for (path, statuses) in [("/api", [200, 200]), ("/api/search", [200, 429]), ("/", [200, 429])] {
        for status in statuses {
            assert_eq!(site.status(path, &[]).await, status, "{path}");
        }
    }
}
