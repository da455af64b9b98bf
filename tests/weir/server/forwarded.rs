//! Nothing that Envoy forwards from a client makes a call fail, since Envoy would admit the request.

use weir::proto::rate_limit_response::Code;

use crate::support::user_policy;
use crate::support::weir::{Weir, request};

#[tokio::test]
async fn calls_with_the_longest_headers_that_envoy_takes_are_limited() {
    let weir = Weir::serve(&user_policy("limit: 0, unit: day"));
    let mut client = weir.client().await;
    for length in [17 << 10, 100 << 10, 8 << 20] {
        let mut call = tonic::Request::new(request("user=a"));
        call.metadata_mut().insert("tracestate", "a".repeat(length).parse().unwrap());
        let reply = client.should_rate_limit(call).await.unwrap();
        assert_eq!(reply.get_ref().overall_code(), Code::OverLimit);
    }
}
