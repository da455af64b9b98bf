//! A call of one message and one reply, straight on an HTTP/2 stream.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderName, HeaderValue, Response, header::CONTENT_TYPE};
use tonic::Status;

use super::{Routes, Stream, reader::Reader, routes::Method};
use crate::server::listen::{ARRIVAL_TIMEOUT, Caller};
use crate::server::{answer::Answer, service::Terms};

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// About what a call takes before any of its message has come.
const WAITING_CALL_BYTES: usize = 2 << 10;

/// What the calls of one batch have in common.
pub(super) struct Exchange<'a> {
    pub routes: &'a Arc<Routes>,
    pub caller: &'a Arc<Caller>,
    pub started: Instant,
}

/// A call whose message is all there.
pub(super) struct Arrived {
    pub message: Result<Bytes, Status>,
    pub terms: Terms,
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
        if let Poll::Ready(message) =
            reader.poll(request.body_mut(), &mut Context::from_waker(Waker::noop()))
        {
            return Some(Arrived { message, terms: Terms { timeout, span }, respond });
        }
        let (routes, caller, started) = (self.routes.clone(), self.caller.clone(), self.started);
        let mut body = request.into_body();
        self.send_later(respond, method, async move {
            reader.arriving.grow(WAITING_CALL_BYTES).map_err(Status::resource_exhausted)?;
            let arrival =
                tokio::time::timeout(ARRIVAL_TIMEOUT, poll_fn(|cx| reader.poll(&mut body, cx)))
                    .await;
            let message = arrival
                .map_err(|_| Status::deadline_exceeded("the request took too long to arrive"))??;
            drop(reader);
            let timeout = timeout.map(|timeout| timeout.saturating_sub(started.elapsed()));
            Ok(routes.call(method, message, &caller, Terms { timeout, span })?.wait().await)
        });
        None
    }

    /// Answers in place if the reply is ready, and says whether it was.
    pub fn answer(
        &self,
        mut respond: SendResponse<Bytes>,
        method: Method,
        answer: Result<Answer<Bytes>, Status>,
    ) -> bool {
        match answer {
            Ok(Answer::Now(reply)) => send(&mut respond, Ok(reply)),
            Err(status) => send(&mut respond, Err(status)),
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
        work: impl Future<Output = Result<Bytes, Status>> + Send + 'static,
    ) {
        let timed = (method == Method::ShouldRateLimit).then(|| self.routes.service.clone());
        let started = self.started;
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = poll_fn(|cx| respond.poll_reset(cx)) => {}
                reply = work => send(&mut respond, reply),
            }
            timed.inspect(|service| service.meters.grpc_latency.record(started.elapsed(), 1));
        });
    }
}

/// Sending fails only when the caller has gone, and then there is nobody to tell.
pub(super) fn send(respond: &mut SendResponse<Bytes>, reply: Result<Bytes, Status>) {
    let _ = match reply {
        Ok(reply) => send_reply(respond, reply),
        Err(status) => respond.send_response(status.into_http(), true).map(drop),
    };
}

fn send_reply(respond: &mut SendResponse<Bytes>, reply: Bytes) -> Result<(), h2::Error> {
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
