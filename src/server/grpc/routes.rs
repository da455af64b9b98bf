use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use prost::Message;
use tonic_health::{pb::health_server::HealthServer, server::HealthService};
use tonic_reflection::server::Builder as Reflection;

use super::{Stream, bridge::Bridge, health::Health, status};
use crate::server::answer::Answer;
use crate::server::listen::{Caller, Tls};
use crate::server::service::{CallContext, Service};
use crate::server::wire::{BadRequest, Request};
use crate::{engine::Matches, proto};

/// A question about health or for reflection is a name.
const MAX_QUESTION_BYTES: usize = 4 << 10;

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

/// A reply as it is sent, and the lease that it grants.
pub(super) struct Framed {
    pub bytes: Bytes,
    pub lease: Option<String>,
}

impl Framed {
    pub fn of(message: &impl Message) -> Self {
        Self { bytes: proto::frame(message), lease: None }
    }
}

impl Routes {
    pub fn new(service: Arc<Service>, tls: Option<Arc<Tls>>) -> anyhow::Result<Self> {
        let reflection = || {
            Reflection::configure()
                .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let health = Health(HealthService::from_health_reporter(service.health.clone()));
        let bridges = vec![
            Bridge::to(HealthServer::new(health).max_decoding_message_size(MAX_QUESTION_BYTES)),
            Bridge::to(reflection().build_v1()?.max_decoding_message_size(MAX_QUESTION_BYTES)),
            Bridge::to(reflection().build_v1alpha()?.max_decoding_message_size(MAX_QUESTION_BYTES)),
        ];
        Ok(Self { service, tls, bridges })
    }

    /// Hands a stream back if it is for one of the methods that are answered without tonic.
    pub(super) fn route(&self, mut stream: Stream, caller: &Caller) -> Option<(Method, Stream)> {
        let request = &stream.0;
        let error = match request.uri().path() {
            _ if !is_grpc(request.headers()) => BadRequest::NotGrpc,
            _ if request.method() != http::Method::POST => BadRequest::NotPost,
            proto::SHOULD_RATE_LIMIT => return Some((Method::ShouldRateLimit, stream)),
            proto::RELEASE => return Some((Method::Release, stream)),
            proto::REPORT_LOAD => return Some((Method::ReportLoad, stream)),
            path => match self.bridges.iter().find(|bridge| bridge.serves(path)) {
                Some(bridge) => {
                    bridge.spawn(stream, &caller.account);
                    return None;
                }
                None => BadRequest::NoMethod,
            },
        };
        status::fail(&mut stream.1, &error, &caller.account);
        None
    }

    pub(super) fn decide(
        &self,
        request: Result<Request, BadRequest>,
        matches: Option<&Matches>,
        caller: &Caller,
        context: CallContext,
    ) -> Result<Answer<Framed>, BadRequest> {
        let answer = self.service.decide(request, matches, caller, context)?;
        Ok(answer
            .map(|reply| Framed { bytes: proto::frame(&reply.message), lease: reply.into_lease() }))
    }

    /// Turns a message into a framed reply.
    pub(super) fn call(
        &self,
        method: Method,
        message: Bytes,
        caller: &Caller,
        context: CallContext,
    ) -> Result<Answer<Framed>, BadRequest> {
        let service = &self.service;
        match method {
            Method::ShouldRateLimit => {
                self.decide(Request::from_protobuf(message), None, caller, context)
            }
            Method::Release => Ok(service
                .release(decode(message)?, caller, context.timeout)?
                .map(|reply| Framed::of(&reply))),
            Method::ReportLoad => Ok(Answer::Now(Framed::of(&service.report(&decode(message)?)?))),
        }
    }
}

fn decode<T: Message + Default>(message: Bytes) -> Result<T, BadRequest> {
    Ok(T::decode(message)?)
}

fn is_grpc(headers: &http::HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
    let rest = content_type.and_then(|it| it.strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}
