use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tonic::Status;
use tonic_health::{ServingStatus, pb::health_server::HealthServer, server::HealthService};
use tonic_reflection::server::Builder as Reflection;

use super::bridge::Bridge;
use super::{Stream, unary};
use crate::proto::{self, rate_limit_service_server::SERVICE_NAME};
use crate::server::net::Caller;
use crate::server::service::{Answer, Service};
use crate::server::wire::{BadRequest, Request};

/// The gRPC methods.
pub(in crate::server) struct Routes {
    service: Arc<Service>,
    bridges: Vec<Bridge>,
}

impl Routes {
    pub async fn new(service: Arc<Service>) -> anyhow::Result<Self> {
        let health = tonic_health::server::HealthReporter::new();
        for name in [SERVICE_NAME, "ratelimit"] {
            health.set_service_status(name, ServingStatus::Serving).await;
        }
        let reflection = || {
            Reflection::configure()
                .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let bridges = vec![
            Bridge::to(HealthServer::new(HealthService::from_health_reporter(health))),
            Bridge::to(reflection().build_v1()?),
            Bridge::to(reflection().build_v1alpha()?),
        ];
        Ok(Self { service, bridges })
    }

    pub(super) fn dispatch(self: &Arc<Self>, mut stream: Stream, caller: &Arc<Caller>) {
        let path = stream.0.uri().path();
        if path == proto::SHOULD_RATE_LIMIT {
            unary::serve(stream, self, caller, Self::should_rate_limit);
        } else if path == proto::RELEASE {
            unary::serve(stream, self, caller, |routes, message, _, _| {
                at_once(message, |it| routes.service.release(it))
            });
        } else if path == proto::REPORT_LOAD {
            unary::serve(stream, self, caller, |routes, message, _, _| {
                at_once(message, |it| routes.service.report(it))
            });
        } else if let Some(bridge) = self.bridges.iter().find(|bridge| bridge.serves(path)) {
            bridge.spawn(stream);
        } else {
            unary::send(&mut stream.1, Err(Status::unimplemented("no such method")));
        }
    }

    fn should_rate_limit(
        &self,
        message: Bytes,
        caller: &Caller,
        timeout: Option<Duration>,
    ) -> Result<Answer<Bytes>, Status> {
        let request = Request::from_protobuf(message)?;
        Ok(self.service.decide(request, caller, timeout)?.map(|reply| proto::frame(&reply.message)))
    }
}

fn at_once<Q: Message + Default, R: Message>(
    message: Bytes,
    method: impl FnOnce(&Q) -> Result<R, BadRequest>,
) -> Result<Answer<Bytes>, Status> {
    let request = Q::decode(message).map_err(BadRequest::from)?;
    Ok(Answer::Now(proto::frame(&method(&request)?)))
}

impl From<BadRequest> for Status {
    fn from(error: BadRequest) -> Self {
        Self::invalid_argument(error.to_string())
    }
}
