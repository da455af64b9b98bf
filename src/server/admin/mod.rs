//! The admin listener.

mod access;
mod page;
mod ratelimit_pages;
mod status;

pub(crate) use access::Access;

use std::sync::Arc;

use http::{Method, StatusCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::http::exchange::{
    Failure, HttpRequest, HttpResponse, json, metrics, read_body, read_json, text,
};
use super::{listen::Connection, service::Service, wire::Request};
use crate::telemetry;
use crate::time::{UnixTime, parse_duration};
use crate::{AdminError, Call, Override, OverrideTarget, TextEntry};

/// The body of `PUT /v1/overrides`, and without `limit` of `DELETE`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewOverride {
    pub domain: String,
    pub entries: Vec<TextEntry>,
    pub name: Option<String>,
    pub limit: Option<u64>,
    pub expires_in: Option<String>,
    pub expires_at: Option<Timestamp>,
}

pub(super) async fn serve(Connection { io, .. }: Connection, service: Arc<Service>) {
    super::http::converse(io, &service, |request| route(request, &service)).await;
}

pub(super) async fn serve_ratelimit_metrics(
    Connection { io, .. }: Connection,
    service: Arc<Service>,
) {
    let path = service.config.ratelimit_metrics.as_ref().map(|(_, path)| path.as_str());
    let route = |request: HttpRequest| {
        std::future::ready(match path {
            Some(path) if request.uri().path() == path => {
                Ok(metrics(telemetry::ratelimit::prometheus(&service.limiter, &service.metrics)))
            }
            _ => Err(Failure::not_found()),
        })
    };
    super::http::converse(io, &service, route).await;
}

async fn route(request: HttpRequest, service: &Service) -> Result<HttpResponse, Failure> {
    let closed = matches!(service.config.access, Access::ReadOnlyPages);
    if let Some(file) = page::file(request.uri().path()).filter(|_| !closed) {
        return Ok(file);
    }
    service.config.access.guard(&request)?;
    let (limiter, path) = (&service.limiter, request.uri().path().to_owned());
    if let Some(page) = ratelimit_pages::page(&path, service) {
        return Ok(text(StatusCode::OK, page));
    } else if closed {
        let hint =
            || Failure::new(StatusCode::NOT_FOUND, "set WEIR_ADMIN_TOKEN to open the admin API");
        return (path == "/")
            .then(|| text(StatusCode::OK, ratelimit_pages::INDEX))
            .ok_or_else(hint);
    }
    match (request.method().clone(), path.as_str()) {
        (Method::GET, "/v1/status") => Ok(json(&status::of(service))),
        (Method::GET, "/v1/rules") => Ok(json(&status::rules(service))),
        (Method::GET, "/v1/overrides") => {
            Ok(json(&json!({"overrides": limiter.core.list_overrides()})))
        }
        (Method::PUT, "/v1/overrides") => {
            let new = read_json::<NewOverride>(request).await?.into_override(limiter.core.now())?;
            let new = limiter.set_override(new).await?;
            tracing::info!(domain = new.target.domain, limit = new.limit, "set an override");
            Ok(json(&new))
        }
        (Method::DELETE, "/v1/overrides") => {
            let NewOverride { domain, entries, name, .. } = read_json(request).await?;
            Ok(json(
                &json!({"removed": limiter.remove_override(&OverrideTarget { domain, entries, name }).await?}),
            ))
        }
        (Method::POST, "/v1/usage" | "/v1/reset" | "/v1/explain") => {
            inspect(&path, &Request::from_json(&read_body(request).await?)?, service).await
        }
        (
            _,
            "/v1/status" | "/v1/rules" | "/v1/overrides" | "/v1/usage" | "/v1/reset"
            | "/v1/explain",
        ) => Err(Failure::wrong_method()),
        _ => Err(Failure::not_found()),
    }
}

async fn inspect(
    path: &str,
    request: &Request,
    service: &Service,
) -> Result<HttpResponse, Failure> {
    let mut call = Call::new("");
    request.describe(&mut call)?;
    Ok(match path {
        "/v1/usage" => json(&service.limiter.usage(&call).await?),
        "/v1/reset" => json(&service.limiter.reset(&call).await?),
        _ => json(&service.limiter.explain(&call).await?),
    })
}

impl NewOverride {
    fn into_override(self, now: UnixTime) -> Result<Override, Failure> {
        let Self { domain, entries, name, limit, expires_in, expires_at } = self;
        let bad = |reason| Failure::new(StatusCode::BAD_REQUEST, reason);
        let after = |text: String| Override::expiry(now, parse_duration(&text)?).ok();
        let expires_at = match (expires_in, expires_at) {
            (Some(_), Some(_)) => return Err(bad("give expires_in or expires_at, not both")),
            (Some(text), None) => Some(
                after(text)
                    .ok_or_else(|| bad("expires_in must be a duration such as 90s, 1h or 30d"))?,
            ),
            (None, at) => at,
        };
        let limit = limit.ok_or_else(|| bad("an override needs a limit"))?;
        Some(Override { target: OverrideTarget { domain, entries, name }, limit, expires_at })
            .filter(|new| new.is_live(now))
            .ok_or_else(|| bad("expires_at has passed"))
    }
}

impl From<AdminError> for Failure {
    fn from(error: AdminError) -> Self {
        let status = if matches!(error, AdminError::Store(_)) {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::BAD_REQUEST
        };
        Self::new(status, error)
    }
}
