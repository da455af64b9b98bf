//! Reading requests and building responses.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use serde::{Serialize, de::DeserializeOwned};

use crate::server::listen::{Account, PEER_TIMEOUT};
use crate::server::{MAX_REQUEST_BYTES, wire::BadRequest};
use crate::telemetry::Reason;
use crate::text::{Escaped, without_bom};

pub(in crate::server) type HttpRequest = http::Request<RequestBody>;
pub(in crate::server) type HttpResponse = http::Response<Full<Bytes>>;

/// A body that is still to be read, and the account that pays for it.
pub(in crate::server) struct RequestBody(pub(super) hyper::body::Incoming, pub(super) Arc<Account>);

/// A request that cannot be served, and why.
pub(in crate::server) struct Failure {
    status: StatusCode,
    message: String,
    /// What it counts as, if the request was a call.
    pub(super) reason: Option<Reason>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), reason: None }
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "this listener has no such path")
    }

    pub fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method")
    }

    pub fn into_response(self) -> HttpResponse {
        let mut response = text(self.status, format!("{}\n", Escaped(self.message.as_bytes())));
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<BadRequest> for Failure {
    fn from(error: BadRequest) -> Self {
        let status = match error {
            BadRequest::NoPolicy | BadRequest::NoMemory => StatusCode::SERVICE_UNAVAILABLE,
            BadRequest::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            BadRequest::TooSlow => StatusCode::REQUEST_TIMEOUT,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { reason: Some(error.reason()), ..Self::new(status, error) }
    }
}

pub(in crate::server) async fn read_body(request: HttpRequest) -> Result<Bytes, Failure> {
    let RequestBody(mut body, account) = request.into_body();
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > MAX_REQUEST_BYTES {
        return Err(BadRequest::TooLarge.into());
    }
    let read = async {
        let (mut received, mut held) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| BadRequest::Body("the body is cut short or malformed"))?;
            let chunk = frame.into_data().unwrap_or_default();
            let length = received.len() + chunk.len();
            if received.is_empty() && body.is_end_stream() {
                return Ok(chunk);
            } else if length > MAX_REQUEST_BYTES {
                return Err(BadRequest::TooLarge);
            } else if length > received.capacity() {
                let room = if declared > 0 { declared } else { length.next_power_of_two() };
                drop(held.take());
                held = Some(account.try_hold(room).ok_or(BadRequest::NoMemory)?);
                received.reserve_exact(room.saturating_sub(received.len()));
            }
            received.extend_from_slice(&chunk);
        }
        Ok(received.into())
    };
    let body =
        tokio::time::timeout(PEER_TIMEOUT, read).await.map_err(|_| BadRequest::TooSlow)??;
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
