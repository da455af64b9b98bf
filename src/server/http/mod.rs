//! HTTP: `/json`, leases, load reports, health and metrics.

pub(super) mod browser;
pub(super) mod exchange;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::RETRY_AFTER;
use http::{Method, StatusCode};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};

use self::exchange::{
    Failure, HttpRequest, HttpResponse, json, metrics, read_body, read_json, text,
};
use super::listen::{Caller, Connection};
use super::service::{Service, Terms};
use super::wire::Request;
use crate::{net::Io, telemetry};

/// How long a connection may take to start its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) async fn serve(Connection { io, caller }: Connection, service: Arc<Service>) {
    converse(io, &service, |request| route(request, &service, &caller)).await;
}

/// Answers a connection's requests with `route`, until either side ends it.
pub(super) async fn converse<F>(
    io: Box<dyn Io>,
    service: &Service,
    route: impl Fn(HttpRequest) -> F,
) where
    F: Future<Output = Result<HttpResponse, Failure>>,
{
    let handle = service_fn(|request| {
        let routed = route(request);
        async { Ok::<_, Infallible>(routed.await.unwrap_or_else(Failure::into_response)) }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(32 << 10)
        .writev(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(io), handle));
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        () = service.lifecycle.closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        telemetry::log_failed_connection(&error.into());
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
        "/v1/release" => Ok(json(&service.release(read_json(request).await?, None)?.wait().await)),
        "/v1/load" => Ok(json(&service.report(&read_json(request).await?)?)),
        "/healthcheck" if service.is_healthy() => Ok(text(StatusCode::OK, "OK")),
        "/healthcheck" => Ok(text(StatusCode::INTERNAL_SERVER_ERROR, "")),
        "/metrics" => {
            // Thousands of series take milliseconds to write, which this thread's calls do not have.
            let service = service.clone();
            let written = tokio::task::spawn_blocking(move || {
                telemetry::metrics::prometheus(&service.engine, &service.meters)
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
    let terms = Terms { timeout: None, span: service.span(request.headers()) };
    let (body, started) = (read_body(request).await?, Instant::now());
    let reply = service.decide(Request::from_json(&body), None, caller, terms)?.wait().await;
    let mut response = json(&reply.message);
    if let Some(seconds) = reply.retry_after {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    service.meters.http_latency.record(started.elapsed(), 1);
    Ok(response)
}
