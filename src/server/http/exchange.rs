//! Reading requests and building responses.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use serde::{Serialize, de::DeserializeOwned};

use crate::server::listen::{ARRIVAL_TIMEOUT, Arriving};
use crate::server::{MAX_REQUEST_BYTES, wire::BadRequest};
use crate::text::{Escaped, without_bom};

pub(in crate::server) type HttpRequest = http::Request<hyper::body::Incoming>;
pub(in crate::server) type HttpResponse = http::Response<Full<Bytes>>;

/// A request that cannot be served, and why.
pub(in crate::server) struct Failure {
    status: StatusCode,
    reason: String,
}

impl Failure {
    pub fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "this listener has no such path")
    }

    pub fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method")
    }

    pub fn into_response(self) -> HttpResponse {
        let mut response = text(self.status, format!("{}\n", Escaped(self.reason.as_bytes())));
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<BadRequest> for Failure {
    fn from(error: BadRequest) -> Self {
        let status = if matches!(error, BadRequest::NoPolicy) {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::BAD_REQUEST
        };
        Self::new(status, error)
    }
}

pub(in crate::server) async fn read_body(request: HttpRequest) -> Result<Bytes, Failure> {
    let too_large = || {
        Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is larger than {MAX_REQUEST_BYTES} bytes"),
        )
    };
    if request.body().size_hint().lower() > MAX_REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    let (mut body, mut received, mut arriving) =
        (request.into_body(), Vec::new(), Arriving::default());
    let read = async {
        while let Some(frame) = body.frame().await {
            let chunk = frame
                .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error))?
                .into_data()
                .unwrap_or_default();
            if received.is_empty() && body.is_end_stream() {
                return Ok(chunk);
            } else if received.len() + chunk.len() > MAX_REQUEST_BYTES {
                return Err(too_large());
            }
            arriving
                .grow(chunk.len())
                .map_err(|reason| Failure::new(StatusCode::SERVICE_UNAVAILABLE, reason))?;
            received.extend_from_slice(&chunk);
        }
        Ok(received.into())
    };
    let too_slow =
        |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the request took too long to arrive");
    let body: Bytes = tokio::time::timeout(ARRIVAL_TIMEOUT, read).await.map_err(too_slow)??;
    Ok(body.slice_ref(without_bom(&body)))
}

pub(in crate::server) async fn read_json<T: DeserializeOwned>(
    request: HttpRequest,
) -> Result<T, Failure> {
    Ok(serde_json::from_slice(&read_body(request).await?).map_err(BadRequest::from)?)
}

pub(in crate::server) fn text(status: StatusCode, body: impl Into<Bytes>) -> HttpResponse {
    let mut response = typed("text/plain; charset=utf-8", body);
    *response.status_mut() = status;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub(in crate::server) fn json(value: &impl Serialize) -> HttpResponse {
    let mut body = Vec::with_capacity(256);
    match serde_json::to_writer(&mut body, value) {
        Ok(()) => typed("application/json", body),
        Err(error) => Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error).into_response(),
    }
}

pub(in crate::server) fn metrics(exposition: String) -> HttpResponse {
    typed("text/plain; version=0.0.4; charset=utf-8", exposition)
}

pub(in crate::server) fn typed(content_type: &'static str, body: impl Into<Bytes>) -> HttpResponse {
    let mut response = HttpResponse::new(Full::new(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
