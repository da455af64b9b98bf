//! What the gRPC listener offers besides plain decisions.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_response::MessageResponse,
};
use weir::proto::rate_limit_descriptor::RateLimitOverride;
use weir::proto::rate_limit_response::{Code, rate_limit::Unit};

use super::THREE;
use crate::support::weir::{Weir, command, request, run};
use crate::support::{policy, user_policy};

#[tokio::test]
async fn health_can_be_checked_and_watched() {
    let weir = Weir::serve(&user_policy(THREE));
    let mut health = HealthClient::new(weir.channel().await);
    let about = |service: &str| HealthCheckRequest { service: service.into() };
    for service in
        ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService", "weir.v1.Limiter"]
    {
        assert_eq!(
            health.check(about(service)).await.unwrap().get_ref().status(),
            ServingStatus::Serving
        );
    }
    assert_eq!(health.check(about("other")).await.unwrap_err().code(), tonic::Code::NotFound);
    let mut watch = health.watch(about("")).await.unwrap().into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
}

#[tokio::test]
async fn a_watch_of_an_unknown_service_says_so_and_stays_open() {
    let weir = Weir::serve(&user_policy(THREE));
    let other = HealthCheckRequest { service: "other".into() };
    let mut watch =
        HealthClient::new(weir.channel().await).watch(other).await.unwrap().into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::ServiceUnknown);
    assert!(tokio::time::timeout(Duration::from_millis(50), watch.message()).await.is_err());
}

#[tokio::test]
async fn reflection_lists_and_describes_the_service() {
    const SERVICE: &str = "envoy.service.ratelimit.v3.RateLimitService";
    let weir = Weir::serve(&user_policy(THREE));
    let questions = [
        MessageRequest::ListServices(String::new()),
        MessageRequest::FileContainingSymbol(SERVICE.into()),
        MessageRequest::FileByFilename("google/protobuf/wrappers.proto".into()),
    ];
    let questions = questions
        .map(|it| ServerReflectionRequest { host: String::new(), message_request: Some(it) });
    let mut reflection = ServerReflectionClient::new(weir.channel().await);
    let answers =
        reflection.server_reflection_info(futures_util::stream::iter(questions)).await.unwrap();
    let answers: Vec<_> =
        answers.into_inner().map(|it| it.unwrap().message_response.unwrap()).collect().await;
    use MessageResponse::{FileDescriptorResponse as File, ListServicesResponse as List};
    let [List(list), File(_), File(_)] = &answers[..] else { panic!("{answers:?}") };
    assert!(list.service.iter().any(|service| service.name == SERVICE));
}

#[tokio::test]
async fn replies_state_any_window_and_saturate_large_limits() {
    let weir = Weir::serve(&policy(
        "- {key: a, rate_limit: {algorithm: sliding_log, limit: 1000000000000, window: 1h30m}}
- {key: b, rate_limit: {algorithm: sliding_log, limit: 5, window: 1500ms}}",
    ));
    let reply = weir.ask("a=1 b=1").await;
    let summary = reply.statuses.iter().map(|status| {
        let limit = status.current_limit.as_ref().unwrap();
        let window = (limit.unit_multiplier.map(|it| it.value), limit.unit());
        (
            limit.requests_per_unit,
            window,
            status.limit_remaining,
            status.duration_until_reset.unwrap().seconds,
        )
    });
    let expected =
        [(u32::MAX, (Some(90), Unit::Minute), u32::MAX, 5_400), (5, (None, Unit::Unknown), 4, 2)];
    assert_eq!(summary.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn headers_per_unit_describe_the_tightest_limit_of_each() {
    let rules = "- {key: a, rate_limit: {limit: 9, unit: hour}}
- {key: b, rate_limit: {limit: 4, unit: hour}}
- {key: c, rate_limit: {limit: 0, window: 30s}}";
    let weir = Weir::serve_with(&policy(rules), &[("LIMIT_PER_UNIT_HEADERS_ENABLED", "T")]);
    let headers = weir.ask("a=1 b=1 c=1").await.response_headers_to_add;
    let headers: Vec<_> = headers.iter().map(|it| format!("{}: {}", it.key, it.value)).collect();
    let expected = [
        "RateLimit-Limit-30Seconds: 0",
        "RateLimit-Remaining-30Seconds: 0",
        "RateLimit-Limit-Hours: 4",
        "RateLimit-Remaining-Hours: 4",
    ];
    assert_eq!(headers, expected);
}

#[tokio::test]
async fn a_connection_holds_few_enough_replies_that_envoy_keeps_asking() {
    let weir =
        Weir::serve(&user_policy("algorithm: leaky_bucket, limit: 1, window: 1h, queue: 5000"));
    let client = weir.client().await;
    let call = async |_| {
        client.clone().should_rate_limit(request("user=a")).await.unwrap().get_ref().overall_code()
    };
    let mut calls: FuturesUnordered<_> = (0..1_000).map(call).collect();
    let answered: Vec<_> = calls.by_ref().take(1_000 - 256).collect().await;
    assert_eq!(answered.iter().filter(|code| **code == Code::Ok).count(), 1);
    assert!(tokio::time::timeout(Duration::from_millis(50), calls.next()).await.is_err());
    assert!(weir.admits("user=b").await);
}

/// With many counters, the calls of one read are matched before any is decided.
#[tokio::test]
async fn calls_that_arrive_together_each_get_their_own_answer() {
    let weir = Weir::serve(&user_policy(THREE));
    for thousand in 0..8 {
        let users: Vec<_> = (0..1_000).map(|user| format!("user={thousand}-{user}")).collect();
        assert!(weir.admits(&users.join(" ")).await);
    }
    assert!(weir.status().await["store"]["memory"]["bytes"].as_u64() > Some(512 << 10));

    let client = weir.client().await;
    let call = async |number: u32| {
        let mut request = request(&format!("weir.release=x user=own-{number} org=a user=shared"));
        let own = RateLimitOverride {
            requests_per_unit: 100 + number,
            unit: Unit::Day.into(),
            ..<_>::default()
        };
        match number % 4 {
            0 => request.domain.clear(),
            1 => request.descriptors[1].limit = Some(own),
            2 => request.descriptors[1].entries[0].value += &"long".repeat(500),
            _ => request.descriptors.truncate(2),
        }
        let reply = client.clone().should_rate_limit(request).await.ok()?.into_inner();
        Some((reply.overall_code(), reply.statuses[1].current_limit.as_ref()?.requests_per_unit))
    };
    assert_eq!(call(3).await, Some((Code::Ok, 3)));
    weir.signal("STOP");
    let resume = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        weir.signal("CONT");
    };
    let (answers, ()) = tokio::join!(join_all((4..104).map(call)), resume);
    for (number, answer) in (4..).zip(&answers) {
        let limit = [None, Some(100 + number), Some(3), Some(3)][number as usize % 4];
        assert_eq!(answer.map(|(_, limit)| limit), limit, "{number}");
    }
    let admitted = answers.iter().flatten().filter(|(code, _)| *code == Code::Ok);
    assert_eq!(admitted.count(), 25 + 3);
}

#[test]
fn the_load_generator_counts_what_the_server_decides() {
    let weir = Weir::serve(&user_policy(THREE));
    let pid = weir.process.0.id().to_string();
    let flags =
        ["--grpc", &weir.grpc, "--keys", "100", "--calls", "1000", "--duration", "1m", "--json"];
    let pid_flag = if cfg!(target_os = "linux") { &["--pid", &pid][..] } else { &[] };
    let bench = run(command().args(["bench", "test", "user=u{key}"]).args(flags).args(pid_flag));
    let figures: serde_json::Value = serde_json::from_str(&bench.stdout).expect(&bench.stderr);
    assert_eq!([&figures["admitted"], &figures["refused"], &figures["failed"]], [300, 700, 0]);
}
