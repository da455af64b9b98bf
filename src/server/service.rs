//! What every interface does with a request.

use std::pin::Pin;
use std::time::Duration;

use super::net::Caller;
use super::wire::{BadRequest, Reply, ReplyOptions, Request};
use crate::{Call, Engine, telemetry};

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
        &self,
        request: &Request,
        caller: &Caller,
        timeout: Option<Duration>,
    ) -> Result<Answer<Reply>, BadRequest> {
        let mut call = Call::new("");
        request.describe(&mut call)?;
        call.patience =
            if caller.has_seat() { timeout.map(patience) } else { Some(Duration::ZERO) };
        let decision = self.engine.decide(&call)?;
        telemetry::log_decision(&call, &decision);
        let reply = Reply::new(request, &decision, &self.replies);
        if decision.hold.is_zero() {
            return Ok(Answer::Now(reply));
        }
        let (seat, turn) = (caller.take_seat(), tokio::time::sleep(decision.hold));
        Ok(Answer::Later(Box::pin(async move {
            turn.await;
            drop(seat);
            reply
        })))
    }
}

/// How long a reply may be held. The rest of the timeout is for the network and a late timer.
fn patience(timeout: Duration) -> Duration {
    timeout
        .saturating_sub((timeout / 4).clamp(Duration::from_millis(5), Duration::from_millis(100)))
}

impl<T: 'static> Answer<T> {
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
