//! An ADS server, built on Envoy's own definitions.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use envoy_types::pb::google::protobuf::Any;
use envoy_types::pb::ratelimit::config::ratelimit::v3::{
    RateLimitConfig, RateLimitDescriptor, RateLimitPolicy, RateLimitUnit,
};
use futures_util::Stream;
use prost::Message;
use tokio::sync::mpsc;
use tonic::transport::{Server, ServerTlsConfig, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming};

use super::{eventually, message};

const TYPE_URL: &str = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig";

type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone, Default)]
pub struct Ads {
    requests: Arc<Mutex<Vec<DiscoveryRequest>>>,
    stream: Arc<Mutex<Option<mpsc::UnboundedSender<DiscoveryResponse>>>>,
    gone: Arc<AtomicBool>,
}

impl Ads {
    pub fn start(port: u16, tls: Option<ServerTlsConfig>) -> Self {
        let ads = Self::default();
        let mut server = match tls {
            Some(tls) => Server::builder().tls_config(tls).unwrap(),
            None => Server::builder(),
        };
        let router = server.add_service(AggregatedDiscoveryServiceServer::new(ads.clone()));
        tokio::spawn(
            router.serve_with_incoming(TcpIncoming::bind(([127, 0, 0, 1], port).into()).unwrap()),
        );
        ads
    }

    /// Sends the whole policy, and returns the ACK or NACK.
    pub async fn push(
        &self,
        version: &str,
        domains: Vec<(&str, Vec<RateLimitDescriptor>)>,
    ) -> DiscoveryRequest {
        let resource = |(domain, descriptors): (&str, _)| {
            message!(Any {
                type_url: TYPE_URL.into(),
                value: message!(RateLimitConfig {
                    name: domain.into(),
                    domain: domain.into(),
                    descriptors
                })
                .encode_to_vec(),
            })
        };
        let nonce = fastrand::u64(..).to_string();
        let response = message!(DiscoveryResponse {
            version_info: version.into(),
            resources: domains.into_iter().map(resource).collect(),
            type_url: TYPE_URL.into(),
            nonce: nonce.clone()
        });
        eventually("it subscribes", async || self.stream.lock().unwrap().is_some()).await;
        self.stream.lock().unwrap().as_ref().unwrap().send(response).unwrap();
        let answer = || self.requests().into_iter().find(|request| request.response_nonce == nonce);
        eventually("it answers", async || answer().is_some()).await;
        answer().unwrap()
    }

    pub fn requests(&self) -> Vec<DiscoveryRequest> {
        self.requests.lock().unwrap().clone()
    }

    /// Hangs up, and refuses new streams.
    pub fn go_away(&self) {
        self.gone.store(true, Relaxed);
        self.hang_up();
    }

    pub fn hang_up(&self) {
        self.stream.lock().unwrap().take();
    }
}

/// A rule that admits so many hits a year.
pub fn rule(key: &str, value: &str, limit: u32) -> RateLimitDescriptor {
    let limit =
        message!(RateLimitPolicy { unit: RateLimitUnit::Year.into(), requests_per_unit: limit });
    message!(RateLimitDescriptor { key: key.into(), value: value.into(), rate_limit: Some(limit) })
}

#[tonic::async_trait]
impl AggregatedDiscoveryService for Ads {
    type StreamAggregatedResourcesStream = Replies<DiscoveryResponse>;
    type DeltaAggregatedResourcesStream = Replies<DeltaDiscoveryResponse>;

    async fn stream_aggregated_resources(
        &self,
        request: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Replies<DiscoveryResponse>>, Status> {
        if self.gone.load(Relaxed) {
            return Err(Status::unavailable("gone"));
        }
        let (sender, mut receiver) = mpsc::unbounded_channel();
        *self.stream.lock().unwrap() = Some(sender);
        let (mut incoming, requests) = (request.into_inner(), self.requests.clone());
        tokio::spawn(async move {
            while let Ok(Some(request)) = incoming.message().await {
                assert_eq!(request.type_url, TYPE_URL);
                requests.lock().unwrap().push(request);
            }
        });
        Ok(Response::new(Box::pin(futures_util::stream::poll_fn(move |cx| {
            receiver.poll_recv(cx).map(|it| it.map(Ok))
        }))))
    }

    async fn delta_aggregated_resources(
        &self,
        _: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Replies<DeltaDiscoveryResponse>>, Status> {
        Err(Status::unimplemented("only state of the world"))
    }
}
