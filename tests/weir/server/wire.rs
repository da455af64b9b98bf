//! Our messages against Envoy's own, as the `envoy-types` crate generates them.

use envoy_types::pb::envoy::extensions::common::ratelimit::v3 as common;
use envoy_types::pb::envoy::service::ratelimit::v3 as theirs;
use envoy_types::pb::envoy::{config::core::v3::HeaderValue, r#type::v3::RateLimitUnit};
use envoy_types::pb::google::protobuf::{UInt64Value, value::Kind};
use prost::Message;
use theirs::rate_limit_response::{Code, RateLimit, rate_limit::Unit};
use theirs::rate_limit_service_client::RateLimitServiceClient;
use weir::proto as ours;

use crate::support::message;
use crate::support::{policy, weir::Weir};

fn descriptor(key: &str) -> common::RateLimitDescriptor {
    let entry =
        message!(common::rate_limit_descriptor::Entry { key: key.into(), value: "ann".into() });
    message!(common::RateLimitDescriptor { entries: vec![entry] })
}

#[tokio::test]
async fn envoys_client_is_understood_and_understands_every_field() {
    let rules =
        "- {key: log, rate_limit: {name: weekly, algorithm: sliding_log, limit: 5, unit: week}}";
    let variables = [
        "RESPONSE_DYNAMIC_METADATA",
        "LIMIT_REQUEST_HEADERS_ENABLED",
        "LIMIT_RESPONSE_HEADERS_ENABLED",
    ]
    .map(|name| (name, "true"));
    let weir = Weir::serve_with(&policy(rules), &variables);
    let limit = message!(common::rate_limit_descriptor::RateLimitOverride {
        requests_per_unit: 9,
        unit: RateLimitUnit::Year.into(),
    });
    let request = message!(theirs::RateLimitRequest {
        domain: "test".into(),
        hits_addend: 6,
        descriptors: vec![
            descriptor("log"),
            message!(common::RateLimitDescriptor {
                limit: Some(limit),
                hits_addend: Some(message!(UInt64Value { value: 2 })),
                ..descriptor("own")
            }),
            message!(common::RateLimitDescriptor { is_negative_hits: true, ..descriptor("log") }),
        ],
    });
    let encoded = request.encode_to_vec();
    assert_eq!(ours::RateLimitRequest::decode(&*encoded).unwrap().encode_to_vec(), encoded);

    let mut client = RateLimitServiceClient::new(weir.channel().await);
    let reply = client.should_rate_limit(request).await.unwrap().into_inner();
    let statuses: Vec<_> = reply
        .statuses
        .iter()
        .map(|it| (it.code(), it.limit_remaining, it.current_limit.clone().unwrap()))
        .collect();
    let weekly = message!(RateLimit {
        name: "weekly".into(),
        requests_per_unit: 5,
        unit: Unit::Week.into()
    });
    let yearly =
        message!(RateLimit { name: String::new(), requests_per_unit: 9, unit: Unit::Year.into() });
    assert_eq!(
        statuses,
        [(Code::OverLimit, 0, weekly.clone()), (Code::Ok, 7, yearly), (Code::Ok, 5, weekly)]
    );
    assert_eq!(reply.overall_code(), Code::OverLimit);
    assert_eq!(reply.statuses[0].duration_until_reset.unwrap().seconds, 604_800);
    let header = |key: &str, value: &str| {
        message!(HeaderValue { key: key.into(), value: value.into(), raw_value: Vec::new() })
    };
    assert_eq!(reply.response_headers_to_add[2..], [header("RateLimit-Reset", "604800")]);
    assert_eq!(reply.request_headers_to_add[0], header("RateLimit-Limit", "5"));
    assert_eq!(
        reply.dynamic_metadata.unwrap().fields["domain"].kind,
        Some(Kind::StringValue("test".into()))
    );
}

#[test]
fn enums_have_envoys_numbers() {
    use ours::rate_limit_response as reply;
    for number in 0..10 {
        macro_rules! name {
            ($enum:ty) => {
                <$enum>::try_from(number).ok().map(|it| it.as_str_name())
            };
        }
        assert_eq!(name!(reply::Code), name!(Code));
        assert_eq!(name!(reply::rate_limit::Unit), name!(Unit));
        assert_eq!(name!(ours::RateLimitUnit), name!(RateLimitUnit));
    }
}
