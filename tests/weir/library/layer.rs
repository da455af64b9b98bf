//! The layer in front of a real axum server.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::{Extension, Router, body::Body, http::request::Parts, routing};
use futures_util::{StreamExt, future::join_all, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use weir::layer::{Descriptors, RateLimitLayer};
use weir::{Decision, MAX_DESCRIPTORS, RateLimiter, Settings};

use super::{ONE_AT_ONCE, Store, TWO_A_DAY, on_each_store, target, until_used, used};
use crate::support::http::{Response, get};
use crate::support::{policy, user_policy};

on_each_store!(
    a_refusal_is_429_with_retry_after,
    a_lease_is_held_until_the_body_ends,
    a_client_that_hangs_up_frees_its_lease,
);

struct App {
    address: String,
    /// Lets the bodies of `/stream` end.
    finish: watch::Sender<bool>,
}

impl App {
    async fn serve(limiter: &RateLimiter) -> Self {
        let (finish, mut finished) = watch::channel(false);
        let stream = async move || {
            let last = async move { finished.wait_for(|it| *it).await.map_or("", |_| "last") };
            let parts = stream::iter(["first"]).chain(stream::once(last));
            Body::from_stream(parts.map(Ok::<_, Infallible>))
        };
        let remaining = async |Extension(decision): Extension<Decision>| {
            decision.statuses()[0].standing().unwrap().remaining.to_string()
        };
        let router = Router::new()
            .route("/", routing::get(async || "hello"))
            .route("/remaining", routing::get(remaining))
            .route("/stream", routing::get(stream))
            .route("/stuck", routing::get(std::future::pending::<()>))
            .layer(RateLimitLayer::new(limiter.clone(), "test", describe));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { address, finish }
    }

    async fn get(&self, path: &str) -> Response {
        get(&self.address, path, &[("x-user", b"ann")]).await
    }

    /// Sends a request, and keeps the connection open.
    async fn begin(&self, path: &str) -> TcpStream {
        let mut client = TcpStream::connect(&self.address).await.unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nhost: test\r\nx-user: ann\r\n\r\n");
        client.write_all(request.as_bytes()).await.unwrap();
        client
    }
}

/// One descriptor for each name in `x-user`, at the cost in `x-cost`.
pub(super) fn describe(request: &Parts) -> Descriptors {
    let header = |name| request.headers.get(name).map_or("", |it| it.to_str().unwrap());
    let none = Descriptors::new().cost(header("x-cost").parse().unwrap_or(1));
    header("x-user").split_whitespace().fold(none, |all, user| all.with([("user", user)]))
}

async fn read_until(client: &mut TcpStream, end: &str) {
    let mut read = Vec::new();
    while !read.ends_with(end.as_bytes()) {
        read.push(client.read_u8().await.unwrap());
    }
}

async fn a_refusal_is_429_with_retry_after(store: Store) {
    let app = App::serve(&store.limiter(TWO_A_DAY).await).await;
    assert_eq!(app.get("/remaining").await.body, "1");
    let last = app.get("/").await;
    assert_eq!(
        (last.status, last.header("content-length"), &*last.body),
        (200, Some("5"), "hello")
    );

    let refusal = app.get("/").await;
    assert_eq!((refusal.status, &*refusal.body), (429, ""));
    let seconds: u64 = refusal.header("retry-after").unwrap().parse().unwrap();
    assert!((86_340..=86_400).contains(&seconds), "{seconds}");
    assert_eq!(get(&app.address, "/", &[("x-user", b"bob")]).await.status, 200);
}

async fn a_lease_is_held_until_the_body_ends(store: Store) {
    let limiter = store.limiter(ONE_AT_ONCE).await;
    let app = App::serve(&limiter).await;
    let mut client = app.begin("/stream").await;
    read_until(&mut client, "first").await;
    assert_eq!(app.get("/").await.status, 429);

    app.finish.send_replace(true);
    read_until(&mut client, "last\r\n0\r\n\r\n").await;
    assert_eq!(used(&limiter, "ann").await, 0, "though the connection is still open");
    for (path, status) in [("/", 200), ("/missing", 404), ("/", 200)] {
        assert_eq!(app.get(path).await.status, status);
    }
}

async fn a_client_that_hangs_up_frees_its_lease(store: Store) {
    let limiter = store.limiter(ONE_AT_ONCE).await;
    let app = App::serve(&limiter).await;
    let mut during_the_body = app.begin("/stream").await;
    read_until(&mut during_the_body, "first").await;
    assert_eq!(used(&limiter, "ann").await, 1);
    drop(during_the_body);
    until_used(&limiter, "ann", 0).await;

    let during_the_handler = app.begin("/stuck").await;
    until_used(&limiter, "ann", 1).await;
    drop(during_the_handler);
    until_used(&limiter, "ann", 0).await;
}

#[tokio::test]
async fn a_leaky_bucket_spaces_requests_whoever_is_to_wait() {
    for wait in ["server", "caller"] {
        let limit = format!("algorithm: leaky_bucket, limit: 5, window: 1s, wait: {wait}");
        let app = App::serve(&Store::Memory.limiter(&limit).await).await;
        let started = Instant::now();
        let responses = join_all([(); 3].map(|()| app.get("/"))).await;
        assert!(responses.iter().all(|it| it.status == 200), "{responses:?}");
        assert!(started.elapsed() > Duration::from_millis(390), "{wait}: {:?}", started.elapsed());
    }
}

#[tokio::test]
async fn shadow_mode_counts_and_refuses_nothing() {
    let mut everywhere = Settings::default();
    everywhere.shadow_mode = true;
    let one_rule =
        policy(&format!("- {{key: user, shadow_mode: true, rate_limit: {{{TWO_A_DAY}}}}}"));
    for builder in [
        Store::Memory.builder(&user_policy(TWO_A_DAY)).settings(everywhere),
        Store::Memory.builder(&one_rule),
    ] {
        let app = App::serve(&builder.start().await.unwrap()).await;
        for remaining in ["1", "0", "0", "0"] {
            let response = app.get("/remaining").await;
            assert_eq!((response.status, &*response.body), (200, remaining));
        }
    }
}

#[tokio::test]
async fn a_cost_is_charged_and_a_block_has_no_retry_after() {
    let limiter = Store::Memory.limiter("limit: 10, unit: year").await;
    let app = App::serve(&limiter).await;
    let costly = get(&app.address, "/remaining", &[("x-user", b"ann"), ("x-cost", b"7")]).await;
    assert_eq!(costly.body, "3");

    limiter.set_override(target("ann"), 0, None).await.unwrap();
    let blocked = app.get("/").await;
    assert_eq!((blocked.status, blocked.header("retry-after")), (429, None));
}

#[tokio::test]
async fn no_descriptors_pass_and_too_many_fail() {
    let app = App::serve(&Store::Memory.limiter("limit: 0, unit: year").await).await;
    assert_eq!(get(&app.address, "/", &[]).await.status, 200);
    let many = "a ".repeat(MAX_DESCRIPTORS + 1);
    assert_eq!(get(&app.address, "/", &[("x-user", many.as_bytes())]).await.status, 500);
}
