//! Reading requests and building responses.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use serde::{Serialize, de::DeserializeOwned};

use crate::server::{MAX_REQUEST_BYTES, wire::BadRequest};
use crate::text::Escaped;

pub(super) type HttpRequest = http::Request<hyper::body::Incoming>;
pub(super) type HttpResponse = http::Response<Full<Bytes>>;

/// A request that cannot be served, and why.
pub(super) struct Failure {
    status: StatusCode,
    reason: String,
}

impl Failure {
    pub fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub fn into_response(self) -> HttpResponse {
        text(self.status, format!("{}\n", Escaped(self.reason.as_bytes())))
    }
}

impl From<BadRequest> for Failure {
    fn from(error: BadRequest) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

pub(super) async fn read_body(request: HttpRequest) -> Result<Bytes, Failure> {
    let too_large = || {
        Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is larger than {MAX_REQUEST_BYTES} bytes"),
        )
    };
    if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    match Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await {
        Ok(body) => {
            let body = body.to_bytes();
            Ok(body.slice_ref(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)))
        }
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(Failure::new(StatusCode::BAD_REQUEST, error)),
    }
}

pub(super) async fn read_json<T: DeserializeOwned>(request: HttpRequest) -> Result<T, Failure> {
    Ok(serde_json::from_slice(&read_body(request).await?).map_err(BadRequest::from)?)
}

pub(super) fn text(status: StatusCode, body: impl Into<Bytes>) -> HttpResponse {
    let mut response = typed("text/plain; charset=utf-8", body);
    *response.status_mut() = status;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub(super) fn json(value: &impl Serialize) -> HttpResponse {
    let mut body = Vec::with_capacity(256);
    match serde_json::to_writer(&mut body, value) {
        Ok(()) => typed("application/json", body),
        Err(error) => Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error).into_response(),
    }
}

fn typed(content_type: &'static str, body: impl Into<Bytes>) -> HttpResponse {
    let mut response = HttpResponse::new(Full::new(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
