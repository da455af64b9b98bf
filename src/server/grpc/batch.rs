//! The calls that one read brought.

use bytes::Bytes;
use h2::server::SendResponse;

use super::Stream;
use super::routes::Method;
use super::unary::{Arrived, Exchange};
use crate::call::Call;
use crate::server::service::CallContext;
use crate::server::wire::{BadRequest, Request};

/// More would push each other's counters out of the processor's cache.
const MOST_TOGETHER: usize = 32;
/// A longer request is decided at once, which bounds the memory of those that are held decoded.
const LONGEST_TOGETHER: usize = 1 << 10;

struct Question {
    request: Result<Request, BadRequest>,
    context: CallContext,
    respond: SendResponse<Bytes>,
}

pub(super) fn serve(streams: impl ExactSizeIterator<Item = Stream>, exchange: &Exchange) {
    let Exchange { routes, caller, started, .. } = exchange;
    let (mut questions, mut decided) = (Vec::with_capacity(streams.len().min(MOST_TOGETHER)), 0);
    for stream in streams.take_while(|_| !caller.account.is_closed()) {
        let Some((method, stream)) = routes.route(stream, caller) else { continue };
        let Some(Arrived { message, context, respond }) = exchange.read(stream, method) else {
            continue;
        };
        match message {
            Ok(message) if method == Method::ShouldRateLimit => {
                let long = message.len() > LONGEST_TOGETHER;
                questions.push(Question {
                    request: Request::from_protobuf(message),
                    context,
                    respond,
                });
                if long || questions.len() == MOST_TOGETHER {
                    decided += decide(&mut questions, exchange);
                }
            }
            message => {
                let answer = message.and_then(|it| routes.call(method, it, caller, context));
                exchange.answer(respond, method, answer);
            }
        }
    }
    decided += decide(&mut questions, exchange);
    routes.service.metrics.grpc_latency.record(started.elapsed(), decided);
}

/// Returns how many were answered in place.
fn decide(questions: &mut Vec<Question>, exchange: &Exchange) -> u64 {
    let Exchange { routes, caller, .. } = exchange;
    let limiter = &routes.service.limiter;
    let (active, mut matched) = (limiter.core.active(), Vec::new());
    if limiter.gains_by_prefetch(questions.len()) {
        matched.extend(questions.iter().map(|question| {
            let mut call = Call::new("");
            question.request.as_ref().ok()?.describe(&mut call).ok()?;
            Some(limiter.core.matches(&call, &active))
        }));
        limiter.prefetch(matched.iter().flatten());
    }
    let (mut matched, mut decided) = (matched.iter(), 0);
    for Question { request, context, respond } in questions.drain(..) {
        let answer =
            routes.decide(request, matched.next().and_then(Option::as_ref), caller, context);
        decided += u64::from(exchange.answer(respond, Method::ShouldRateLimit, answer));
    }
    decided
}
