//! HTTP: `/json`, leases, load reports and health.

mod browser;
mod exchange;

use std::convert::Infallible;
use std::sync::Arc;

use http::header::RETRY_AFTER;
use http::{Method, StatusCode};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;

use self::exchange::{Failure, HttpRequest, HttpResponse, json, read_body, read_json, text};
use super::net::{Caller, Connection};
use super::{service::Service, wire::Request};

pub(super) async fn serve(Connection { io, caller }: Connection, service: Arc<Service>) {
    let handle = service_fn(|request| async {
        Ok::<_, Infallible>(
            route(request, &service, &caller).await.unwrap_or_else(Failure::into_response),
        )
    });
    if let Err(error) = http1::Builder::new().serve_connection(TokioIo::new(io), handle).await {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}

async fn route(
    request: HttpRequest,
    service: &Arc<Service>,
    caller: &Caller,
) -> Result<HttpResponse, Failure> {
    browser::refuse_other_sites(request.headers())?;
    match request.uri().path() {
        // Any method, as in envoyproxy/ratelimit.
        "/json" => decide(request, service, caller).await,
        "/v1/release" | "/v1/load" if request.method() != Method::POST => {
            Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "use POST"))
        }
        "/v1/release" => Ok(json(&service.release(&read_json(request).await?)?)),
        "/v1/load" => Ok(json(&service.report(&read_json(request).await?)?)),
        "/healthcheck" => Ok(text(StatusCode::OK, "OK")),
        _ => Err(Failure::new(
            StatusCode::NOT_FOUND,
            "no such path; try POST /json or GET /healthcheck",
        )),
    }
}

async fn decide(
    request: HttpRequest,
    service: &Arc<Service>,
    caller: &Caller,
) -> Result<HttpResponse, Failure> {
    let request = Request::from_json(&read_body(request).await?)?;
    let reply = service.decide(request, caller, None)?.wait().await;
    let mut response = json(&reply.message);
    if let Some(seconds) = reply.retry_after {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    Ok(response)
}
