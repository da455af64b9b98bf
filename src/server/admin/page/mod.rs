//! The status page's files. They hold no data, so they need no token.

use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};

use crate::server::http::exchange::{HttpResponse, text};

/// The page loads nothing from outside, and no other page may frame it.
const CONTENT_POLICY: &str =
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'";

pub(super) fn file(path: &str) -> Option<HttpResponse> {
    let (kind, body) = match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/page.css" => ("text/css; charset=utf-8", include_str!("page.css")),
        _ => ("text/javascript; charset=utf-8", script(path.strip_prefix("/js/")?)?),
    };
    let mut response = text(StatusCode::OK, body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
    Some(response)
}

fn script(name: &str) -> Option<&'static str> {
    Some(match name {
        "api.js" => include_str!("js/api.js"),
        "chart.js" => include_str!("js/chart.js"),
        "dom.js" => include_str!("js/dom.js"),
        "lookup.js" => include_str!("js/lookup.js"),
        "main.js" => include_str!("js/main.js"),
        "panels.js" => include_str!("js/panels.js"),
        "readings.js" => include_str!("js/readings.js"),
        "words.js" => include_str!("js/words.js"),
        _ => return None,
    })
}
