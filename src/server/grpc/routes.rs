use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use tonic::{Code, Status};
use tonic_health::{pb::health_server::HealthServer, server::HealthService};
use tonic_reflection::server::Builder as Reflection;

use super::bridge::Bridge;
use super::{Stream, unary};
use crate::server::answer::Answer;
use crate::server::listen::{Caller, Tls};
use crate::server::service::{Service, Terms};
use crate::server::wire::{BadRequest, Request};
use crate::{engine::Matches, proto};

/// The gRPC methods.
pub(in crate::server) struct Routes {
    pub(super) service: Arc<Service>,
    pub(super) tls: Option<Arc<Tls>>,
    bridges: Vec<Bridge>,
}

/// The methods that are answered without tonic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    ShouldRateLimit,
    Release,
    ReportLoad,
}

impl Routes {
    pub fn new(service: Arc<Service>, tls: Option<Arc<Tls>>) -> anyhow::Result<Self> {
        let reflection = || {
            Reflection::configure()
                .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let bridges = vec![
            Bridge::to(HealthServer::new(HealthService::from_health_reporter(
                service.health.clone(),
            ))),
            Bridge::to(reflection().build_v1()?),
            Bridge::to(reflection().build_v1alpha()?),
        ];
        Ok(Self { service, tls, bridges })
    }

    /// Hands a stream back if it is for one of the methods that are answered without tonic.
    pub(super) fn route(&self, mut stream: Stream) -> Option<(Method, Stream)> {
        let path = stream.0.uri().path();
        let method = match path {
            proto::SHOULD_RATE_LIMIT => Method::ShouldRateLimit,
            proto::RELEASE => Method::Release,
            proto::REPORT_LOAD => Method::ReportLoad,
            _ => {
                match self.bridges.iter().find(|bridge| bridge.serves(path)) {
                    Some(bridge) => bridge.spawn(stream, &self.service.lifecycle),
                    None => {
                        unary::send(&mut stream.1, Err(Status::unimplemented("no such method")))
                    }
                }
                return None;
            }
        };
        Some((method, stream))
    }

    pub(super) fn decide(
        &self,
        request: Result<Request, BadRequest>,
        preview: Option<&Matches>,
        caller: &Caller,
        terms: Terms,
    ) -> Result<Answer<Bytes>, Status> {
        let answer = self.service.decide(request, preview, caller, terms)?;
        Ok(answer.map(|reply| proto::frame(&reply.message)))
    }

    /// Turns a message into a framed reply.
    pub(super) fn call(
        &self,
        method: Method,
        message: Bytes,
        caller: &Caller,
        terms: Terms,
    ) -> Result<Answer<Bytes>, Status> {
        let service = &self.service;
        match method {
            Method::ShouldRateLimit => {
                self.decide(Request::from_protobuf(message), None, caller, terms)
            }
            Method::Release => Ok(service
                .release(decode(message)?, terms.timeout)?
                .map(|reply| proto::frame(&reply))),
            Method::ReportLoad => {
                Ok(Answer::Now(proto::frame(&service.report(&decode(message)?)?)))
            }
        }
    }
}

fn decode<T: Message + Default>(message: Bytes) -> Result<T, BadRequest> {
    Ok(T::decode(message)?)
}

impl From<BadRequest> for Status {
    fn from(error: BadRequest) -> Self {
        let code = if matches!(error, BadRequest::NoPolicy) {
            Code::Unavailable
        } else {
            Code::InvalidArgument
        };
        Self::new(code, error.to_string())
    }
}
