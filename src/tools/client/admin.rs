//! Calls the admin API.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde::Serialize;

use crate::net::Address;

/// Sends `body` as JSON, and returns the answer's body.
pub(crate) async fn call(
    address: &Address,
    token: Option<&str>,
    method: Method,
    path: &str,
    body: &impl Serialize,
) -> Result<Bytes> {
    let io = address.connect().await.with_context(|| format!("cannot reach {address}"))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io)).await?;
    tokio::spawn(connection);
    let mut request = Request::builder().method(method).uri(path).header(header::HOST, "localhost");
    if let Some(token) = token {
        request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
    }
    let request = request.body(Full::new(Bytes::from(serde_json::to_vec(body)?)))?;
    let (head, body) = sender
        .send_request(request)
        .await
        .with_context(|| format!("{address} is no admin listener"))?
        .into_parts();
    let body = body.collect().await?.to_bytes();
    ensure!(
        head.status.is_success(),
        "{} ({})",
        crate::text::Escaped(body.trim_ascii()),
        head.status
    );
    Ok(body)
}
