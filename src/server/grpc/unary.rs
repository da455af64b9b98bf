//! A call of one message and one reply, straight on an HTTP/2 stream.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use h2::{RecvStream, server::SendResponse};
use http::{HeaderMap, HeaderName, HeaderValue, Response, header::CONTENT_TYPE};
use tonic::Status;

use super::{Routes, Stream};
use crate::proto::FRAME_PREFIX;
use crate::server::MAX_REQUEST_BYTES;
use crate::server::{net::Caller, service::Answer};

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// Turns a message into a framed reply.
pub(super) type Method =
    fn(&Routes, Bytes, &Caller, Option<Duration>) -> Result<Answer<Bytes>, Status>;

/// Answers in place if it can. A message that is still arriving, or a held reply, gets a task.
pub(super) fn serve(
    (mut request, mut respond): Stream,
    routes: &Arc<Routes>,
    caller: &Arc<Caller>,
    method: Method,
) {
    let timeout =
        request.headers().get(GRPC_TIMEOUT).and_then(|value| parse_timeout(value.as_bytes()));
    let mut reader = Reader::default();
    match reader.poll(request.body_mut(), &mut Context::from_waker(Waker::noop())) {
        Poll::Ready(message) => {
            answer(respond, message.and_then(|it| method(routes, it, caller, timeout)))
        }
        Poll::Pending => {
            let (routes, caller, mut body) = (routes.clone(), caller.clone(), request.into_body());
            let started = tokio::time::Instant::now();
            tokio::spawn(async move {
                match poll_fn(|cx| reader.poll(&mut body, cx)).await {
                    Ok(message) => {
                        let left = timeout.map(|timeout| timeout.saturating_sub(started.elapsed()));
                        answer(respond, method(&routes, message, &caller, left));
                    }
                    Err(status) => send(&mut respond, Err(status)),
                }
            });
        }
    }
}

fn answer(mut respond: SendResponse<Bytes>, answer: Result<Answer<Bytes>, Status>) {
    match answer {
        Ok(Answer::Now(reply)) => send(&mut respond, Ok(reply)),
        Ok(Answer::Later(reply)) => drop(tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = poll_fn(|cx| respond.poll_reset(cx)) => {}
                reply = reply => send(&mut respond, Ok(reply)),
            }
        })),
        Err(status) => send(&mut respond, Err(status)),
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

/// Gathers a request's body. One that came in a single frame is not copied.
#[derive(Default)]
struct Reader {
    received: Bytes,
}

impl Reader {
    fn poll(&mut self, body: &mut RecvStream, cx: &mut Context) -> Poll<Result<Bytes, Status>> {
        // Each call on `body` takes a lock, so the usual request makes only two.
        let mut ended = false;
        while !ended {
            let Some(chunk) = std::task::ready!(body.poll_data(cx)) else { break };
            let chunk = chunk.map_err(|error| Status::cancelled(error.to_string()))?;
            ended = body.is_end_stream();
            if !ended {
                let _ = body.flow_control().release_capacity(chunk.len());
            }
            self.received = if self.received.is_empty() {
                chunk
            } else {
                let mut joined = BytesMut::from(std::mem::take(&mut self.received));
                joined.extend_from_slice(&chunk);
                joined.freeze()
            };
            self.declared_length()?;
        }
        if self.declared_length()?.map(|length| length + FRAME_PREFIX) != Some(self.received.len())
        {
            return Poll::Ready(Err(Status::invalid_argument(
                "the request ends before its message does",
            )));
        }
        self.received.advance(FRAME_PREFIX);
        Poll::Ready(Ok(std::mem::take(&mut self.received)))
    }

    /// The length in the message's prefix, once that has arrived.
    fn declared_length(&self) -> Result<Option<usize>, Status> {
        let Some(([compressed, length @ ..], message)) =
            self.received.split_first_chunk::<FRAME_PREFIX>()
        else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize;
        if *compressed != 0 {
            Err(Status::unimplemented("compressed requests are not supported"))
        } else if length > MAX_REQUEST_BYTES {
            Err(Status::resource_exhausted(format!(
                "the request is larger than {MAX_REQUEST_BYTES} bytes"
            )))
        } else if message.len() > length {
            Err(Status::invalid_argument("the request has more than one message"))
        } else {
            Ok(Some(length))
        }
    }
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
