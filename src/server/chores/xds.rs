//! Follows a policy over state-of-the-world ADS.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::sync::mpsc;
use tonic::{metadata::MetadataMap, transport::Endpoint};

use super::watch::Watch;
use crate::net::Target;
use crate::policy::{self, Mistake, Mistakes, Source};
use crate::proto::xds::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient as Client;
use crate::proto::xds::{DiscoveryRequest, DiscoveryResponse, RateLimitConfig, discovery_request};
use crate::server::service::Service;
use crate::{Policy, time::jitter};

const TYPE_URL: &str = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig";
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// Go servers drop a client that pings more often than every five minutes.
const KEEP_ALIVE: Duration = Duration::from_secs(310);

#[derive(Clone)]
pub(crate) struct XdsConfig {
    pub server: Target,
    pub node_id: String,
    pub node_metadata: Vec<(String, String)>,
    pub headers: http::HeaderMap,
    pub overlay: Option<PathBuf>,
}

pub(in crate::server) struct Subscription {
    config: XdsConfig,
    watch: Watch,
    /// The last overlay that was good.
    overlay: Source,
    /// The resources in force, and their version.
    accepted: Option<(Arc<Vec<RateLimitConfig>>, String)>,
    retry: Duration,
}

impl Subscription {
    /// Checks what can be checked before the server has said anything.
    pub fn open(config: XdsConfig, options: policy::Options) -> anyhow::Result<Self> {
        config.server.tls.iter().try_for_each(|tls| tls.load().map(drop))?;
        let mut watch = Watch::unseen(config.overlay.iter().cloned().collect(), options);
        watch.catch_up();
        Ok(Self {
            overlay: read_overlay(&watch)?,
            config,
            watch,
            accepted: None,
            retry: FIRST_RETRY,
        })
    }

    pub async fn follow(mut self, service: Arc<Service>) {
        let mut logged = false;
        loop {
            let Err(error) = self.stream(&service).await;
            let error = error.root_cause().to_string();
            // Each outage is logged once.
            if !std::mem::replace(&mut logged, true) || self.retry == FIRST_RETRY {
                tracing::warn!(server = %self.config.server.address, "no xDS stream: {error}");
            }
            service.meters.xds_streams.record(Some(error));
            self.back_off().await;
        }
    }

    async fn back_off(&mut self) {
        tokio::time::sleep(jitter(self.retry, 0.25)).await;
        self.retry = (2 * self.retry).min(LAST_RETRY);
    }

    async fn stream(&mut self, service: &Arc<Service>) -> anyhow::Result<std::convert::Infallible> {
        let server = self.config.server.clone();
        let endpoint = Endpoint::from_shared(format!("http://{}", server.address.authority()))?;
        let endpoint = endpoint
            .connect_timeout(server.timeout)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(server.timeout);
        let connect = move |_| {
            let server = server.clone();
            async move { server.connect().await.map(TokioIo::new) }
        };
        let channel = endpoint.connect_with_connector(tower::service_fn(connect)).await?;

        // A new stream names no version: a restarted server may use the old number for a new policy.
        let (requests, mut outgoing) = mpsc::channel(4);
        requests.send(self.request(String::new(), String::new(), None)).await?;
        let mut opening =
            tonic::Request::new(futures_util::stream::poll_fn(move |cx| outgoing.poll_recv(cx)));
        *opening.metadata_mut() = MetadataMap::from_headers(self.config.headers.clone());
        let mut client = Client::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut responses = client.stream_aggregated_resources(opening).await?.into_inner();
        service.meters.xds_streams.record(None);
        let mut rejected = None;
        loop {
            let response = tokio::select! {
                response = responses.message() => response?.context("the server ended the stream")?,
                () = self.watch.changed(), if self.config.overlay.is_some() => {
                    self.reload_overlay(service).await?;
                    continue;
                }
            };
            if response.type_url != TYPE_URL && !response.type_url.is_empty() {
                continue;
            }
            let (version, nonce) = (response.version_info.clone(), response.nonce.clone());
            let error = self.take(response, service).await?.err();
            // Some servers answer a NACK with the same resources at once.
            if error.is_some() && rejected.replace(version.clone()) == Some(version) {
                self.back_off().await;
            } else {
                self.retry = FIRST_RETRY;
            }
            let accepted = self.accepted.as_ref().map(|(_, version)| version.clone());
            requests.send(self.request(accepted.unwrap_or_default(), nonce, error)).await?;
        }
    }

    /// The inner result says whether the resources were accepted.
    async fn take(
        &mut self,
        response: DiscoveryResponse,
        service: &Arc<Service>,
    ) -> anyhow::Result<Result<(), String>> {
        let (service, overlay, options) =
            (service.clone(), self.overlay.clone(), self.watch.options);
        let taken = tokio::task::spawn_blocking(move || {
            let resources = decode(&response);
            service.offer(
                resources
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|it| policy::xds::policy(it, &overlay, options)),
            )?;
            Ok((Arc::new(resources.unwrap_or_default()), response.version_info))
        });
        Ok(taken.await?.map(|accepted| self.accepted = Some(accepted)))
    }

    async fn reload_overlay(&mut self, service: &Arc<Service>) -> anyhow::Result<()> {
        let (overlay, service, options) =
            (read_overlay(&self.watch), service.clone(), self.watch.options);
        let resources = self.accepted.as_ref().map(|(resources, _)| resources.clone());
        let reload = tokio::task::spawn_blocking(move || match (overlay, resources) {
            (Ok(overlay), Some(resources)) => service
                .offer(policy::xds::policy(&resources, &overlay, options))
                .ok()
                .map(|()| overlay),
            (Ok(overlay), None) => Some(overlay),
            (Err(mistakes), _) => service.offer(Err(mistakes)).ok().and(None),
        });
        if let Some(overlay) = reload.await? {
            self.overlay = overlay;
        }
        Ok(())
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

fn read_overlay(watch: &Watch) -> Result<Source, Mistakes> {
    let (mut sources, unreadable) = policy::read(&watch.paths, watch.options);
    let overlay = sources.pop().unwrap_or(Source { name: String::new(), text: String::new() });
    if !unreadable.is_empty() {
        return Err(Mistakes(unreadable));
    }
    policy::xds::policy(&[], &overlay, watch.options).map(|_: Policy| overlay)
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
