//! The layer in front of a real tonic server, which serves gRPC's health checks.

use tonic::transport::{Channel, Endpoint, Server, server::TcpIncoming};
use tonic::{Code, Request};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_health::server::health_reporter;
use weir::layer::RateLimitLayer;
use weir::{MAX_DESCRIPTORS, RateLimiter};

use super::{ONE_AT_ONCE, Store, TWO_A_DAY, layer::describe, until_used};

async fn serve(limiter: &RateLimiter) -> HealthClient<Channel> {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let server = Server::builder()
        .layer(RateLimitLayer::new(limiter.clone(), "test", describe))
        .add_service(health_reporter().1);
    tokio::spawn(server.serve_with_incoming(incoming));
    HealthClient::new(Endpoint::from_shared(url).unwrap().connect().await.unwrap())
}

fn from(user: &str) -> Request<HealthCheckRequest> {
    let mut request = Request::new(HealthCheckRequest::default());
    request.metadata_mut().insert("x-user", user.parse().unwrap());
    request
}

#[tokio::test]
async fn a_refusal_is_resource_exhausted() {
    let mut client = serve(&Store::Memory.limiter(TWO_A_DAY).await).await;
    for user in ["ann", "ann", "bob"] {
        client.check(from(user)).await.unwrap();
    }
    let refusal = client.check(from("ann")).await.unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.message()),
        (Code::ResourceExhausted, "over the rate limit")
    );
    let seconds = refusal.metadata().get("retry-after").unwrap().to_str().unwrap();
    assert!((86_340..=86_400).contains(&seconds.parse().unwrap()), "{seconds}");

    let invalid = client.check(from(&["a"; MAX_DESCRIPTORS + 1].join(" "))).await.unwrap_err();
    assert_eq!(invalid.code(), Code::Internal);
}

#[tokio::test]
async fn a_stream_holds_its_lease_until_the_client_cancels_it() {
    let limiter = Store::Memory.limiter(ONE_AT_ONCE).await;
    let mut client = serve(&limiter).await;
    let mut stream = client.watch(from("ann")).await.unwrap().into_inner();
    assert!(stream.message().await.unwrap().is_some());
    assert_eq!(client.check(from("ann")).await.unwrap_err().code(), Code::ResourceExhausted);

    drop(stream);
    until_used(&limiter, "ann", 0).await;
    for _ in 0..3 {
        client.check(from("ann")).await.unwrap();
    }
}
