//! A Tower layer that limits the requests of an axum, tonic or hyper server.
//!
//! ```
//! use weir::layer::{Descriptors, RateLimitLayer};
//!
//! # fn routes(limiter: weir::RateLimiter) -> axum::Router {
//! let by_user = RateLimitLayer::new(limiter, "shop", |request| {
//!     let user = request.headers.get("x-user").map_or(&b""[..], |user| user.as_bytes());
//!     Descriptors::new().with([("user", user)])
//! });
//! axum::Router::new().route("/", axum::routing::get(async || "hello")).layer(by_user)
//! # }
//! ```
//!
//! A refused request gets 429 with `retry-after`, and a refused gRPC call `RESOURCE_EXHAUSTED`. A lease
//! is held until the response's body has been sent, or the client has gone. An admitted request has
//! its [`Decision`](crate::Decision) among its extensions.

mod body;
mod descriptors;
mod refusal;

pub use body::ResponseBody;
pub use descriptors::Descriptors;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response, request::Parts};
use tower_layer::Layer;
use tower_service::Service;

use super::RateLimiter;
use crate::control::Outcome;
use crate::engine::Decision;

type Describe = dyn Fn(&Parts) -> Descriptors + Send + Sync;

/// Puts a [`RateLimiter`] in front of a service.
#[derive(Clone, Debug)]
pub struct RateLimitLayer(Arc<Shared>);

struct Shared {
    limiter: RateLimiter,
    domain: String,
    describe: Box<Describe>,
}

/// The service that a [`RateLimitLayer`] makes.
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    inner: S,
    shared: Arc<Shared>,
}

impl RateLimitLayer {
    /// Limits each request by the descriptors that `describe` gives it in this `domain` of the
    /// policy. A request with none passes.
    pub fn new(
        limiter: RateLimiter,
        domain: impl Into<String>,
        describe: impl Fn(&Parts) -> Descriptors + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Shared { limiter, domain: domain.into(), describe: Box::new(describe) }))
    }
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Shared").field("domain", &self.domain).finish_non_exhaustive()
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, shared: self.0.clone() }
    }
}

impl<S, In, Out> Service<Request<In>> for RateLimit<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    In: Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    /// The inner service is readied only for an admitted request, so that one that waits takes none of
    /// its capacity.
    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let Self { mut inner, shared } = self.clone();
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let (descriptors, mut admission) = ((shared.describe)(&head), None);
            if !descriptors.is_empty() {
                let decided = match shared.limiter.admit(&descriptors.call(&shared.domain)).await {
                    Ok(decided) if decided.admitted => decided,
                    Ok(refused) => return Ok(refusal::over_limit(&head, &refused)),
                    Err(invalid) => return Ok(refusal::invalid(&head, &invalid)),
                };
                if let Some(delay) = decided.delay.filter(|delay| !delay.is_zero()) {
                    tokio::time::sleep(delay).await;
                }
                head.extensions.insert(Decision::clone(&decided));
                admission = Some(decided);
            }
            let mut set_outcome =
                |outcome| admission.iter_mut().for_each(|it| it.set_outcome(outcome));
            // This stands if the client leaves, since the future is then dropped.
            set_outcome(Outcome::Abandoned);
            let response = async {
                std::future::poll_fn(|cx| inner.poll_ready(cx)).await?;
                inner.call(Request::from_parts(head, body)).await
            };
            let response = response.await;
            set_outcome(response.as_ref().map_or(Outcome::Failed, outcome_of));
            let response = response?;
            Ok(response.map(|body| ResponseBody::holding(body, admission)))
        })
    }
}

/// A gRPC call that fails before its first message has its status among the headers.
fn outcome_of<B>(response: &Response<B>) -> Outcome {
    let grpc_status = response.headers().get("grpc-status").map(|it| it.as_bytes());
    match (response.status().as_u16(), grpc_status) {
        // DEADLINE_EXCEEDED.
        (504, _) | (_, Some(b"4")) => Outcome::Abandoned,
        // RESOURCE_EXHAUSTED, INTERNAL and UNAVAILABLE.
        (429 | 500.., _) | (_, Some(b"8" | b"13" | b"14")) => Outcome::Failed,
        _ => Outcome::Ok,
    }
}
