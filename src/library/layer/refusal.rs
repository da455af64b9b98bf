//! The responses to requests that do not pass.

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode, request::Parts};

use crate::call::InvalidCall;
use crate::engine::Decision;
use crate::time::whole_seconds;

const RESOURCE_EXHAUSTED: u16 = 8;
const INTERNAL: u16 = 13;

pub(super) fn over_limit<B: Default>(request: &Parts, decision: &Decision) -> Response<B> {
    let mut response =
        respond(request, StatusCode::TOO_MANY_REQUESTS, RESOURCE_EXHAUSTED, "over the rate limit");
    if let Some(wait) = decision.retry_after {
        response.headers_mut().insert(RETRY_AFTER, whole_seconds(wait).max(1).into());
    }
    response
}

/// To admit it would let a client that can shape the descriptors skip every limit.
pub(super) fn invalid<B: Default>(request: &Parts, error: &InvalidCall) -> Response<B> {
    tracing::error!(%error, "cannot limit a request, so it fails");
    respond(request, StatusCode::INTERNAL_SERVER_ERROR, INTERNAL, "cannot apply the rate limit")
}

fn respond<B: Default>(
    request: &Parts,
    status: StatusCode,
    grpc_status: u16,
    message: &'static str,
) -> Response<B> {
    let mut response = Response::default();
    match request.headers.get(CONTENT_TYPE) {
        Some(grpc) if is_grpc(grpc.as_bytes()) => {
            let headers = response.headers_mut();
            headers.insert(CONTENT_TYPE, grpc.clone());
            headers.insert("grpc-status", grpc_status.into());
            headers.insert("grpc-message", HeaderValue::from_static(message));
        }
        _ => *response.status_mut() = status,
    }
    response
}

/// That includes gRPC-Web, and any codec after a plus sign.
fn is_grpc(content_type: &[u8]) -> bool {
    let name = content_type.split(|byte| b"+;".contains(byte)).next().unwrap_or_default();
    matches!(name, b"application/grpc" | b"application/grpc-web" | b"application/grpc-web-text")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_content_types_of_grpc_get_its_statuses() {
        let is_grpc = |rest| super::is_grpc(format!("application/{rest}").as_bytes());
        assert!(["grpc", "grpc+proto", "grpc; a=b", "grpc-web+json"].into_iter().all(is_grpc));
        assert!(!["grpcx", "grpc-x", "json"].into_iter().any(is_grpc));
    }
}
