//! An axum application that limits each user, and runs two exports at a time.
//!
//! `cargo run --example axum`, then `curl -i -H 'x-user: ann' localhost:3000`. Set `REDIS_URL` to share
//! the limits between several of it, and `LISTEN` for another address.

use std::time::Duration;

use axum::{Router, http::request::Parts, routing::get};
use weir::layer::{Descriptors, RateLimitLayer};
use weir::{Policy, RateLimiter};

const POLICY: &str = "
domain: shop
descriptors:
  - key: user
    rate_limit: {algorithm: token_bucket, limit: 3, window: 1m}
  - key: job
    value: export
    rate_limit: {algorithm: concurrency, limit: 2, max_wait: 5s}
";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let builder = RateLimiter::builder(Policy::parse(POLICY)?);
    #[cfg(feature = "redis")]
    let builder = std::env::var("REDIS_URL").into_iter().fold(builder, |it, url| it.redis(url));
    let limits = RateLimitLayer::new(builder.start().await?, "shop", describe);

    let app = Router::new()
        .route("/", get(async || "hello\n"))
        .route("/export", get(export))
        .layer(limits);
    let address = std::env::var("LISTEN").unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// A real application takes the user from its authentication, since a client can write any header.
fn describe(request: &Parts) -> Descriptors {
    let user = request.headers.get("x-user").map_or(&b"anonymous"[..], |user| user.as_bytes());
    let by_user = Descriptors::new().with([("user", user)]);
    if request.uri.path() == "/export" { by_user.with([("job", "export")]) } else { by_user }
}

async fn export() -> &'static str {
    tokio::time::sleep(Duration::from_secs(1)).await;
    "done\n"
}
