//! What every interface does with a request.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::net::Caller;
use super::wire::{BadRequest, Reply, ReplyOptions, Request};
use crate::engine::{Attempt, Stage};
use crate::proto::{ReleaseRequest, ReleaseResponse, ReportLoadRequest, ReportLoadResponse};
use crate::{Call, Decision, Engine, Load, telemetry};

pub(super) struct Service {
    pub engine: Engine,
    replies: ReplyOptions,
}

/// Most answers are ready at once, and need no task.
pub(super) enum Answer<T> {
    Now(T),
    Later(Pin<Box<dyn Future<Output = T> + Send>>),
}

impl Service {
    pub fn new(engine: Engine, replies: ReplyOptions) -> Self {
        Self { engine, replies }
    }

    /// Answers `ShouldRateLimit` for a caller who gives up after `timeout`.
    pub fn decide(
        self: &Arc<Self>,
        request: Request,
        caller: &Caller,
        timeout: Option<Duration>,
    ) -> Result<Answer<Reply>, BadRequest> {
        let patience = if caller.has_seat() { timeout.map(patience) } else { Some(Duration::ZERO) };
        let attempt = {
            let mut call = Call::new("");
            request.describe(&mut call, patience)?;
            match self.engine.begin(&call, Stage::Arriving)? {
                Attempt::Decided(decision) if decision.hold.is_zero() => {
                    return Ok(Answer::Now(self.reply(&request, &call, &decision)));
                }
                unfinished => unfinished,
            }
        };
        let (service, seat) = (self.clone(), caller.take_seat());
        Ok(Answer::started(async move {
            let mut call = Call::new("");
            // It was described without fault a moment ago.
            let _ = request.describe(&mut call, patience);
            let decision = service.engine.finish(&call, attempt).await;
            drop(seat);
            service.reply(&request, &call, &decision)
        }))
    }

    pub fn release(&self, request: &ReleaseRequest) -> Result<ReleaseResponse, BadRequest> {
        if request.lease.is_empty() {
            return Err(BadRequest::NoLease);
        }
        Ok(ReleaseResponse { released: Some(self.engine.release(&request.lease)) })
    }

    pub fn report(&self, request: &ReportLoadRequest) -> Result<ReportLoadResponse, BadRequest> {
        let ReportLoadRequest { utilization, latency_ms, error_rate, load, .. } = *request;
        let load = Load { utilization, latency_ms, error_rate, load };
        Ok(ReportLoadResponse {
            rate: self.engine.report(
                &request.domain,
                &request.controller,
                &request.reporter,
                &load,
            )?,
        })
    }

    fn reply(&self, request: &Request, call: &Call, decision: &Decision) -> Reply {
        telemetry::log_decision(call, decision);
        Reply::new(request, decision, &self.replies)
    }
}

/// How long a reply may be held. The rest of the timeout is for the network and a late timer.
fn patience(timeout: Duration) -> Duration {
    timeout
        .saturating_sub((timeout / 4).clamp(Duration::from_millis(5), Duration::from_millis(100)))
}

impl<T: 'static> Answer<T> {
    /// Runs `work` as far as it goes, so that calls join a line in the order of their arrival.
    fn started(work: impl Future<Output = T> + Send + 'static) -> Self {
        let mut work = Box::pin(work);
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => Self::Now(value),
            Poll::Pending => Self::Later(work),
        }
    }

    pub async fn wait(self) -> T {
        match self {
            Self::Now(value) => value,
            Self::Later(future) => future.await,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Answer<U> {
        match self {
            Self::Now(value) => Answer::Now(convert(value)),
            Self::Later(future) => Answer::Later(Box::pin(async { convert(future.await) })),
        }
    }
}
