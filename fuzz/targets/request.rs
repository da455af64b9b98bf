//! The server's decoders read what the generated ones read, and every request gets a valid reply.
#![no_main]

use prost::Message;
use weir::proto::{Parsers, RateLimitRequest, RateLimitResponse};
use weir_fuzz::engine;

const POLICY: &str = "descriptors:
- {key: a, rate_limit: {limit: 5, unit: hour}, metadata: {plan: free}}
- {key: b, rate_limit: {algorithm: token_bucket, limit: 5, unit: hour}}
- {key: c, rate_limit: {algorithm: sliding_log, limit: 5, unit: hour}}
- {key: d, rate_limit: {algorithm: concurrency, limit: 5}}";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let from_protobuf = Parsers::protobuf(input);
    if let Ok(generated) = RateLimitRequest::decode(input) {
        let ours = from_protobuf.as_ref().expect("a valid message was refused");
        assert_eq!(RateLimitRequest::decode(&**ours).unwrap(), generated);
        // A unit that has no name has no JSON form.
        if let Ok(json) = serde_json::to_vec(&generated) {
            assert_eq!(Parsers::json(&json).as_ref(), Some(ours));
        }
    }
    for request in [from_protobuf, Parsers::json(input)].into_iter().flatten() {
        // A later field replaces an earlier one, so this sets the domain.
        let request = [&request[..], b"\x0a\x04fuzz"].concat();
        if let Some((descriptors, reply)) = Parsers::answer(&request, &engine(POLICY).0) {
            assert_eq!(RateLimitResponse::decode(&*reply).unwrap().statuses.len(), descriptors);
        }
    }
});
