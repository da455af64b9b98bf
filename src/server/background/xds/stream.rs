//! Follows resources over state-of-the-world ADS.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc;
use tonic::metadata::MetadataMap;

use super::parts::Parts;
use crate::net::tls::Protocol;
use crate::policy::{Mistake, Mistakes};
use crate::proto::xds::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient as Client;
use crate::proto::xds::{DiscoveryRequest, DiscoveryResponse, RateLimitConfig, discovery_request};
use crate::server::{XdsConfig, service::Service};
use crate::time::jitter;

const TYPE_URL: &str = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig";
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// Go servers drop a client that pings more often than every five minutes.
const KEEP_ALIVE: Duration = Duration::from_secs(310);

pub(super) struct Stream<'a> {
    config: &'a XdsConfig,
    parts: &'a Arc<Mutex<Parts>>,
    service: &'a Arc<Service>,
    /// The version of the resources in force.
    accepted: String,
    retry: Duration,
}

impl<'a> Stream<'a> {
    pub fn new(
        config: &'a XdsConfig,
        parts: &'a Arc<Mutex<Parts>>,
        service: &'a Arc<Service>,
    ) -> Self {
        Self { config, parts, service, accepted: String::new(), retry: FIRST_RETRY }
    }

    pub async fn follow(mut self) {
        let mut logged = false;
        loop {
            let Err(error) = self.converse().await;
            let error = error.root_cause().to_string();
            // Each outage is logged once.
            if !std::mem::replace(&mut logged, true) || self.retry == FIRST_RETRY {
                tracing::warn!(server = %self.config.server.address, "no xDS stream: {error}");
            }
            self.service.metrics.xds_streams.record(Some(error));
            self.back_off().await;
        }
    }

    async fn back_off(&mut self) {
        tokio::time::sleep(jitter(self.retry, 0.25)).await;
        self.retry = (2 * self.retry).min(LAST_RETRY);
    }

    async fn converse(&mut self) -> anyhow::Result<std::convert::Infallible> {
        let server = &self.config.server;
        let endpoint = server
            .endpoint()?
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(server.timeout);
        let channel = endpoint.connect_with_connector(server.connector(Protocol::Grpc)).await?;

        // A new stream names no version: a restarted server may use the old number for a new policy.
        let (requests, mut outgoing) = mpsc::channel(4);
        requests.send(self.request(String::new(), String::new(), None)).await?;
        let mut opening =
            tonic::Request::new(futures_util::stream::poll_fn(move |cx| outgoing.poll_recv(cx)));
        *opening.metadata_mut() = MetadataMap::from_headers(self.config.headers.clone());
        let mut client = Client::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut responses = client.stream_aggregated_resources(opening).await?.into_inner();
        self.service.metrics.xds_streams.record(None);
        let mut rejected = None;
        loop {
            let response = responses.message().await?.context("the server ended the stream")?;
            if response.type_url != TYPE_URL && !response.type_url.is_empty() {
                continue;
            }
            let (version, nonce) = (response.version_info.clone(), response.nonce.clone());
            let (parts, service) = (self.parts.clone(), self.service.clone());
            let take = move || parts.lock().take(decode(&response), &service);
            let error = tokio::task::spawn_blocking(take).await?.err();
            if error.is_none() {
                self.accepted.clone_from(&version);
            }
            // Some servers answer a NACK with the same resources at once.
            if error.is_some() && rejected.replace(version.clone()) == Some(version) {
                self.back_off().await;
            } else {
                self.retry = FIRST_RETRY;
            }
            requests.send(self.request(self.accepted.clone(), nonce, error)).await?;
        }
    }

    fn request(
        &self,
        version_info: String,
        response_nonce: String,
        error: Option<String>,
    ) -> DiscoveryRequest {
        let fields: std::collections::HashMap<_, _> = self
            .config
            .node_metadata
            .iter()
            .map(|(key, value)| (key.clone(), value.clone().into()))
            .collect();
        let node = discovery_request::Node {
            id: self.config.node_id.clone(),
            metadata: (!fields.is_empty()).then(|| fields.into()),
        };
        let error_detail = error.map(|message| discovery_request::Status {
            code: tonic::Code::InvalidArgument.into(),
            message,
        });
        DiscoveryRequest {
            version_info,
            node: Some(node),
            type_url: TYPE_URL.into(),
            response_nonce,
            error_detail,
        }
    }
}

fn decode(response: &DiscoveryResponse) -> Result<Vec<RateLimitConfig>, Mistakes> {
    let decode = |(number, resource): (usize, &pbjson_types::Any)| {
        let decoded = if resource.type_url == TYPE_URL {
            RateLimitConfig::decode(&*resource.value).map_err(|error| error.to_string())
        } else {
            Err(format!("its type is {:?}", resource.type_url))
        };
        decoded.map_err(|reason| {
            Mistakes(vec![Mistake::general(
                format!("cannot read xDS resource {number}: {reason}"),
                None,
            )])
        })
    };
    (1..).zip(&response.resources).map(decode).collect()
}
