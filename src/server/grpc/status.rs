//! What a gRPC caller is told of a request that cannot be served.

use bytes::Bytes;
use h2::server::SendResponse;
use http::{HeaderValue, Response, StatusCode, header::ALLOW};
use tonic::{Code, Status};

use crate::server::{listen::Account, wire::BadRequest};

#[cold]
pub(super) fn fail(respond: &mut SendResponse<Bytes>, error: &BadRequest, account: &Account) {
    // A call that was reset has been counted.
    if respond.send_response(response(error), true).is_ok() {
        account.failures().record(error.reason());
    }
}

/// A response of trailers only.
fn response(error: &BadRequest) -> Response<()> {
    let code = match error {
        BadRequest::NoPolicy => Code::Unavailable,
        BadRequest::TooLarge | BadRequest::NoMemory => Code::ResourceExhausted,
        BadRequest::TooSlow => Code::DeadlineExceeded,
        BadRequest::Cancelled => Code::Cancelled,
        BadRequest::Compressed | BadRequest::NoMethod => Code::Unimplemented,
        BadRequest::UnnamedCompression | BadRequest::NotPost => Code::Internal,
        _ => Code::InvalidArgument,
    };
    let mut response = Status::new(code, error.to_string()).into_http();
    // An HTTP client would take the 200 of a gRPC error for success.
    match error {
        BadRequest::NotGrpc => *response.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE,
        BadRequest::NotPost => {
            *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
        }
        _ => {}
    }
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
    response
}
