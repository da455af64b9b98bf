//! The calls that one read brought.

use bytes::Bytes;
use h2::server::SendResponse;

use super::Stream;
use super::routes::Method;
use super::unary::{Arrived, Exchange};
use crate::call::Call;
use crate::server::service::Terms;
use crate::server::wire::{BadRequest, Request};

/// More would push each other's counters out of the processor's cache.
const MOST_TOGETHER: usize = 32;
/// A longer request is decided at once, which bounds the memory of those that are held decoded.
const LONGEST_TOGETHER: usize = 1 << 10;

struct Question {
    request: Result<Request, BadRequest>,
    terms: Terms,
    respond: SendResponse<Bytes>,
}

pub(super) fn serve(streams: impl ExactSizeIterator<Item = Stream>, exchange: &Exchange) {
    let Exchange { routes, caller, started, .. } = exchange;
    let (mut questions, mut decided) = (Vec::with_capacity(streams.len().min(MOST_TOGETHER)), 0);
    for stream in streams.take_while(|_| !caller.account.is_closed()) {
        let Some((method, stream)) = routes.route(stream, caller) else { continue };
        let Some(Arrived { message, terms, respond }) = exchange.read(stream, method) else {
            continue;
        };
        match message {
            Ok(message) if method == Method::ShouldRateLimit => {
                let long = message.len() > LONGEST_TOGETHER;
                questions.push(Question {
                    request: Request::from_protobuf(message),
                    terms,
                    respond,
                });
                if long || questions.len() == MOST_TOGETHER {
                    decided += decide(&mut questions, exchange);
                }
            }
            message => {
                let answer = message.and_then(|it| routes.call(method, it, caller, terms));
                exchange.answer(respond, method, answer);
            }
        }
    }
    decided += decide(&mut questions, exchange);
    routes.service.meters.grpc_latency.record(started.elapsed(), decided);
}

/// Returns how many were answered in place.
fn decide(questions: &mut Vec<Question>, exchange: &Exchange) -> u64 {
    let Exchange { routes, caller, .. } = exchange;
    let lookahead = routes.service.engine.lookahead(questions.len());
    let mut previews = Vec::new();
    if let Some(lookahead) = &lookahead {
        previews.extend(questions.iter().map(|question| {
            let mut call = Call::new("");
            question.request.as_ref().ok()?.describe(&mut call).ok()?;
            Some(lookahead.preview(&call))
        }));
        lookahead.fetch(&previews);
    }
    let (mut previews, mut decided) = (previews.iter(), 0);
    for Question { request, terms, respond } in questions.drain(..) {
        let answer =
            routes.decide(request, previews.next().and_then(Option::as_ref), caller, terms);
        decided += u64::from(exchange.answer(respond, Method::ShouldRateLimit, answer));
    }
    decided
}
