//! HTTP: `/json`, leases, load reports, health and metrics.

pub(super) mod browser;
pub(super) mod exchange;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::TryFutureExt;
use http::header::{CONNECTION, RETRY_AFTER};
use http::{HeaderValue, Method, StatusCode};
use http_body::Body;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;

use self::exchange::{
    Failure, HttpRequest, HttpResponse, RequestBody, json, metrics, read_body, read_json, text,
};
use super::listen::{Caller, Connection, Socket};
use super::service::{CallContext, Service};
use super::wire::Request;
use crate::proto::rate_limit_response::Code;
use crate::telemetry::{self, Reason};

/// How long a connection may take to start its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// The size of each of a connection's buffers, and so of the longest head.
const BUFFER_BYTES: usize = 32 << 10;

/// Scrapes take turns, or each connection could have a thread and megabytes of text.
static SCRAPE: Semaphore = Semaphore::const_new(1);

pub(super) async fn serve(Connection { io, caller }: Connection, service: Arc<Service>) {
    let count = |failure: &Failure| {
        failure.reason.into_iter().for_each(|reason| service.metrics.failures.record(reason));
    };
    converse(io, &service, |request| route(request, &service, &caller).inspect_err(count)).await;
}

/// Answers a connection's requests with `route`, until either side ends it.
pub(super) async fn converse<F>(io: Socket, service: &Service, route: impl Fn(HttpRequest) -> F)
where
    F: Future<Output = Result<HttpResponse, Failure>>,
{
    let (account, last_response) = (&io.account.clone(), &OnceLock::new());
    account.head.arm();
    let handle = service_fn(|request: http::Request<_>| {
        account.head.stop();
        let routed = route(request.map(|body| RequestBody(body, account.clone())));
        async move {
            let mut response = routed.await.unwrap_or_else(Failure::into_response);
            let length = response.body().size_hint().lower() as usize;
            // The connection's buffer grows to hold a response, and only its end frees that.
            if length > BUFFER_BYTES {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                last_response.get_or_init(|| account.owe(length));
            }
            account.head.arm();
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .writev(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(io), handle));
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        () = account.retire.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    let failures = &service.metrics.failures;
    match ended {
        Err(error) if error.is_incomplete_message() => failures.record(Reason::Cancelled),
        // The only timeout here is that of an idle connection.
        Err(error) if !error.is_timeout() => failures.record_broken(&error.into()),
        _ => {}
    }
}

async fn route(
    request: HttpRequest,
    service: &Arc<Service>,
    caller: &Caller,
) -> Result<HttpResponse, Failure> {
    browser::refuse_other_sites(request.headers(), browser::is_direct)?;
    match request.uri().path() {
        // Any method, as in envoyproxy/ratelimit.
        "/json" => decide(request, service, caller).await,
        "/v1/release" | "/v1/load" if request.method() != Method::POST => {
            Err(Failure::wrong_method())
        }
        "/v1/release" => {
            Ok(json(&service.release(read_json(request).await?, caller, None)?.wait().await))
        }
        "/v1/load" => Ok(json(&service.report(&read_json(request).await?)?)),
        "/healthcheck" if service.is_healthy() => Ok(text(StatusCode::OK, "OK")),
        "/healthcheck" => Ok(text(StatusCode::INTERNAL_SERVER_ERROR, "")),
        "/metrics" => {
            // Thousands of series take milliseconds to write, which this thread's calls do not have.
            let (service, turn) = (service.clone(), SCRAPE.acquire().await);
            let written = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                telemetry::metrics::prometheus(&service.limiter, &service.metrics)
            });
            written
                .await
                .map(metrics)
                .map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))
        }
        _ => Err(Failure::not_found()),
    }
}

async fn decide(
    request: HttpRequest,
    service: &Arc<Service>,
    caller: &Caller,
) -> Result<HttpResponse, Failure> {
    let context = CallContext { timeout: None, span: service.span(request.headers()) };
    let (body, started) = (read_body(request).await?, Instant::now());
    let answer = service.decide(Request::from_json(&body), None, caller, context)?;
    drop(body);
    let reply = answer.wait().await;
    let mut response = json(&reply.message);
    if reply.message.overall_code() == Code::OverLimit {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    if let Some(seconds) = reply.retry_after {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    service.metrics.http_latency.record(started.elapsed(), 1);
    Ok(response)
}
