//! A call of one message and one reply, straight on an HTTP/2 stream.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderName, HeaderValue, Response, header::CONTENT_TYPE};

use super::routes::{Framed, Method};
use super::status::fail;
use super::{GRPC_ENCODING, Routes, Stream, grants::Grants, reader::Reader};
use crate::proto::{self, RateLimitResponse, rate_limit_response::Code};
use crate::server::listen::{Caller, PEER_TIMEOUT};
use crate::server::{answer::Answer, service::CallContext, wire::BadRequest};

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// About what a call takes before any of its message has come.
const WAITING_CALL_BYTES: usize = 2 << 10;

/// What the calls of one batch have in common.
pub(super) struct Exchange<'a> {
    pub routes: &'a Arc<Routes>,
    pub caller: &'a Arc<Caller>,
    pub grants: &'a Arc<Grants>,
    pub started: Instant,
}

/// A call whose message is all there.
pub(super) struct Arrived {
    pub message: Result<Bytes, BadRequest>,
    pub context: CallContext,
    pub respond: SendResponse<Bytes>,
}

impl Exchange<'_> {
    /// A call whose message is still arriving gets a task instead.
    pub fn read(&self, (mut request, respond): Stream, method: Method) -> Option<Arrived> {
        let headers = request.headers();
        let timeout = headers.get(GRPC_TIMEOUT).and_then(|value| parse_timeout(value.as_bytes()));
        let span = (method == Method::ShouldRateLimit)
            .then(|| self.routes.service.span(headers))
            .flatten();
        let mut reader = Reader::default();
        let account = &self.caller.account;
        if let Poll::Ready(message) =
            reader.poll(request.body_mut(), account, &mut Context::from_waker(Waker::noop()))
        {
            let message = message.map_err(|error| explain(error, names_encoding(&request)));
            return Some(Arrived { message, context: CallContext { timeout, span }, respond });
        }
        // Tasks that have yet to run take memory too.
        let Some(held) = account.try_hold(WAITING_CALL_BYTES) else {
            let message = Err(BadRequest::NoMemory);
            return Some(Arrived { message, context: CallContext { timeout, span }, respond });
        };
        let (routes, caller, started) = (self.routes.clone(), self.caller.clone(), self.started);
        let (encoded, mut body) = (names_encoding(&request), request.into_body());
        self.send_later(respond, method, async move {
            let arrival = poll_fn(|cx| reader.poll(&mut body, &caller.account, cx));
            let message = tokio::time::timeout(PEER_TIMEOUT, arrival)
                .await
                .map_err(|_| BadRequest::TooSlow)?
                .map_err(|error| explain(error, encoded))?;
            // The last frame counts against the connection's window until the body is dropped.
            drop((reader, held, body));
            let timeout = timeout.map(|timeout| timeout.saturating_sub(started.elapsed()));
            Ok(routes.call(method, message, &caller, CallContext { timeout, span })?.wait().await)
        });
        None
    }

    /// Answers in place if the reply is ready, and says whether it was.
    pub fn answer(
        &self,
        mut respond: SendResponse<Bytes>,
        method: Method,
        answer: Result<Answer<Framed>, BadRequest>,
    ) -> bool {
        match answer {
            Ok(Answer::Now(reply)) => {
                deliver(&mut respond, reply, self.caller, self.grants, || self.started)
            }
            Err(error) => turn_away(&mut respond, method, &error, self.routes, self.caller),
            Ok(Answer::Later(reply)) => {
                self.send_later(respond, method, async { Ok(reply.await) });
                return false;
            }
        }
        true
    }

    /// A caller who leaves drops the work, and so gives up whatever it waits for.
    fn send_later(
        &self,
        mut respond: SendResponse<Bytes>,
        method: Method,
        work: impl Future<Output = Result<Framed, BadRequest>> + Send + 'static,
    ) {
        let (routes, caller, started) = (self.routes.clone(), self.caller.clone(), self.started);
        let grants = self.grants.clone();
        tokio::spawn(async move {
            let metrics = &routes.service.metrics;
            tokio::select! {
                biased;
                // A reset was counted with its frame, but the end of the connection has none.
                reset = poll_fn(|cx| respond.poll_reset(cx)) => if reset.is_err() {
                    metrics.failures.record(BadRequest::Cancelled.reason());
                },
                reply = work => match reply {
                    Ok(reply) => deliver(&mut respond, reply, &caller, &grants, Instant::now),
                    Err(error) => turn_away(&mut respond, method, &error, &routes, &caller),
                },
            }
            if method == Method::ShouldRateLimit {
                metrics.grpc_latency.record(started.elapsed(), 1);
            }
        });
    }
}

fn names_encoding<T>(request: &http::Request<T>) -> bool {
    request.headers().get(GRPC_ENCODING).is_some_and(|name| name != "identity")
}

fn explain(error: BadRequest, names_encoding: bool) -> BadRequest {
    match error {
        BadRequest::Compressed if !names_encoding => BadRequest::UnnamedCompression,
        error => error,
    }
}

/// Envoy's clients choose the size of its calls, and an error would admit them, so it gets a refusal.
#[cold]
fn turn_away(
    respond: &mut SendResponse<Bytes>,
    method: Method,
    error: &BadRequest,
    routes: &Routes,
    caller: &Caller,
) {
    let for_its_size = matches!(error, BadRequest::TooLarge | BadRequest::NoMemory);
    if !(for_its_size && method == Method::ShouldRateLimit && caller.is_envoy()) {
        return fail(respond, error, &caller.account);
    }
    caller.account.failures().record(error.reason());
    let code = if routes.service.config.settings.shadow_mode { Code::Ok } else { Code::OverLimit };
    let reply = RateLimitResponse { overall_code: code.into(), ..RateLimitResponse::default() };
    let _ = send(respond, caller.account.count_in_lots(proto::frame(&reply)));
}

fn deliver(
    respond: &mut SendResponse<Bytes>,
    Framed { bytes, lease }: Framed,
    caller: &Caller,
    grants: &Grants,
    now: impl FnOnce() -> Instant,
) {
    let sent = send(respond, caller.account.count_in_lots(bytes));
    match (lease, sent) {
        (Some(lease), Ok(())) => grants.note_sent(respond.stream_id().into(), &lease, now()),
        (Some(lease), Err(_)) => grants.take_back(lease.as_bytes()),
        (None, _) => {}
    }
}

/// It fails only when the caller has gone, and then there is nobody to tell.
fn send(respond: &mut SendResponse<Bytes>, reply: Bytes) -> Result<(), h2::Error> {
    let only = |name, value| {
        let mut headers = HeaderMap::with_capacity(1);
        headers.insert(name, value);
        headers
    };
    let mut head = Response::new(());
    *head.headers_mut() =
        only(CONTENT_TYPE, const { HeaderValue::from_static("application/grpc") });
    let mut stream = respond.send_response(head, false)?;
    stream.send_data(reply, false)?;
    stream.send_trailers(only(GRPC_STATUS, const { HeaderValue::from_static("0") }))
}

fn parse_timeout(value: &[u8]) -> Option<Duration> {
    let (unit, count) = value.split_last()?;
    let unit = match unit {
        b'H' => Duration::from_secs(3_600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(str::from_utf8(count).ok()?.parse().ok()?)
}
