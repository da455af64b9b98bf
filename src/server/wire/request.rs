//! `RateLimitRequest` as the server reads it.
//!
//! Its strings are bytes here. Envoy forwards header bytes that are not UTF-8 and admits the request
//! when the call fails, so a strict decoder would let any caller skip every limit.

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, de::IgnoredAny};

use super::entry::Entry;
use super::{ReplyOptions, json};
use crate::proto::rate_limit_response::rate_limit::Unit as WireUnit;
use crate::server::MAX_REQUEST_BYTES;
use crate::telemetry::Reason;
use crate::{Call, InvalidCall, InvalidReport, RequestedLimit, Unit};

/// Decoding makes a request up to fifty times larger, so from this size on it is counted first.
const COUNT_FIRST_BYTES: usize = 16 << 10;

/// The most of a request's text that comes back. Writing more would make the reply late, and Envoy's
/// `google_grpc` client fails a call whose reply passes 4 MiB.
pub(super) const MAX_ECHO_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub(in crate::server) enum BadRequest {
    #[error(transparent)]
    Call(#[from] InvalidCall),
    #[error(transparent)]
    Report(#[from] InvalidReport),
    #[error(transparent)]
    Outcome(#[from] crate::UnknownOutcome),
    #[error("no policy has been loaded yet")]
    NoPolicy,
    #[error("the lease is empty")]
    NoLease,
    #[error("a descriptor's limit has no valid unit")]
    NoUnit,
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error("the body is not a valid request: {0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Body(&'static str),
    #[error("the request is larger than {MAX_REQUEST_BYTES} bytes")]
    TooLarge,
    #[error("too many large requests are arriving or waiting at once")]
    NoMemory,
    #[error("the request took too long to arrive")]
    TooSlow,
    #[error("the caller has gone")]
    Cancelled,
    #[error("compressed requests are not supported")]
    Compressed,
    #[error("the message is marked as compressed, but no grpc-encoding says how")]
    UnnamedCompression,
    #[error("no such method")]
    NoMethod,
    #[error("this listener takes only the content-type application/grpc")]
    NotGrpc,
    #[error("a gRPC call is a POST")]
    NotPost,
}

impl BadRequest {
    pub fn reason(&self) -> Reason {
        match self {
            Self::NoPolicy => Reason::NoPolicy,
            Self::TooLarge => Reason::TooLarge,
            Self::NoMemory => Reason::NoMemory,
            Self::TooSlow => Reason::TooSlow,
            Self::Cancelled => Reason::Cancelled,
            Self::Compressed | Self::NoMethod | Self::NotGrpc | Self::NotPost => {
                Reason::Unsupported
            }
            _ => Reason::Invalid,
        }
    }
}

#[derive(Message, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with a domain and descriptors")]
pub(in crate::server) struct Request {
    #[prost(bytes = "bytes", tag = 1)]
    #[serde(deserialize_with = "json::text")]
    pub domain: Bytes,
    #[prost(message, repeated, tag = 2)]
    #[serde(deserialize_with = "json::or_default")]
    pub descriptors: Vec<Descriptor>,
    #[prost(uint32, tag = 3)]
    #[serde(alias = "hitsAddend", deserialize_with = "json::count")]
    pub hits_addend: u32,
}

#[derive(Message, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with entries")]
pub(in crate::server) struct Descriptor {
    #[prost(message, repeated, tag = 1)]
    #[serde(deserialize_with = "json::or_default")]
    pub entries: Vec<Entry>,
    #[prost(message, optional, tag = 2)]
    pub limit: Option<Limit>,
    #[prost(message, optional, tag = 3)]
    #[serde(alias = "hitsAddend", deserialize_with = "json::optional_count")]
    pub hits_addend: Option<u64>,
    #[prost(bool, tag = 4)]
    #[serde(alias = "isNegativeHits", deserialize_with = "json::or_default")]
    pub is_negative_hits: bool,
}

#[derive(Message, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with requests_per_unit and a unit")]
pub(in crate::server) struct Limit {
    #[prost(uint32, tag = 1)]
    #[serde(alias = "requestsPerUnit", deserialize_with = "json::count")]
    pub requests_per_unit: u32,
    #[prost(enumeration = "WireUnit", tag = 2)]
    #[serde(deserialize_with = "json::unit")]
    pub unit: i32,
    #[prost(message, optional, tag = 3)]
    #[serde(alias = "unitMultiplier", deserialize_with = "json::optional_count")]
    pub unit_multiplier: Option<u32>,
}

impl Request {
    pub fn from_protobuf(message: Bytes) -> Result<Self, BadRequest> {
        if message.len() > COUNT_FIRST_BYTES {
            InvalidCall::check_size(
                outline::Descriptors::decode(&*message)?.items.iter().map(|()| 0),
            )?;
            let outline = outline::Request::decode(&*message)?;
            InvalidCall::check_size(outline.descriptors.iter().map(|it| it.entries.len()))?;
        }
        Ok(Self::decode(message)?)
    }

    pub fn from_json(body: &[u8]) -> Result<Self, BadRequest> {
        #[derive(Deserialize)]
        struct Outline<T> {
            descriptors: Option<Vec<T>>,
        }
        #[derive(Deserialize)]
        struct Entries {
            entries: Option<Vec<IgnoredAny>>,
        }

        if body.len() > COUNT_FIRST_BYTES {
            let outline: Outline<IgnoredAny> = serde_json::from_slice(body)?;
            InvalidCall::check_size(outline.descriptors.unwrap_or_default().iter().map(|_| 0))?;
            let outline: Outline<Entries> = serde_json::from_slice(body)?;
            let descriptors = outline.descriptors.unwrap_or_default();
            InvalidCall::check_size(
                descriptors.iter().map(|it| it.entries.as_ref().map_or(0, Vec::len)),
            )?;
        }
        Ok(serde_json::from_slice(body)?)
    }

    /// The domain, keys and values.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        let entries = self.descriptors.iter().flat_map(|descriptor| &descriptor.entries);
        entries.flat_map(|entry| [&*entry.key, &*entry.value]).chain([&*self.domain])
    }

    /// About how much memory a call takes while it waits, with its stream, its task and its reply.
    pub fn weight(&self, options: &ReplyOptions) -> usize {
        let texts: usize = self.texts().map(|text| size_of::<Entry>() + text.len()).sum();
        // An escape takes four bytes for one.
        let echo = if options.dynamic_metadata { 4 * texts.min(MAX_ECHO_BYTES) } else { 0 };
        (3 << 10) + 512 * self.descriptors.len() + texts + echo
    }

    /// Leaves a descriptor to the policy if its `limit` has no unit. Envoy does that for every unit
    /// that it cannot read, but sends `UNKNOWN`, which can come from a client.
    pub fn drop_invalid_limits(&mut self) {
        for descriptor in &mut self.descriptors {
            descriptor.limit.take_if(|limit| limit.requested().is_err());
        }
    }

    /// Fills in an empty call. Returning one would copy it several times.
    pub fn describe<'a>(&'a self, call: &mut Call<'a>) -> Result<(), BadRequest> {
        call.domain = &self.domain;
        call.cost = self.hits_addend.max(1).into();
        call.descriptors.resize_with(self.descriptors.len(), Default::default);
        for (to, from) in call.descriptors.iter_mut().zip(&self.descriptors) {
            for entry in &from.entries {
                to.entries.push(crate::Entry { key: &entry.key, value: &entry.value });
            }
            to.cost = from.hits_addend;
            to.refund = from.is_negative_hits;
            to.limit = from.limit.as_ref().map(Limit::requested).transpose()?;
        }
        Ok(())
    }
}

impl Limit {
    fn requested(&self) -> Result<RequestedLimit, BadRequest> {
        let mut units = Unit::NAMED.into_iter().map(|(_, unit)| unit);
        let unit =
            units.find(|unit| WireUnit::from(*unit) == self.unit()).ok_or(BadRequest::NoUnit)?;
        Ok(RequestedLimit {
            size: self.requests_per_unit,
            unit,
            multiplier: self.unit_multiplier.unwrap_or(1),
        })
    }
}

/// Views of a request that count its parts. A list of `()` takes no memory.
mod outline {
    use prost::Message;

    #[derive(Message)]
    pub struct Descriptors {
        #[prost(message, repeated, tag = 2)]
        pub items: Vec<()>,
    }

    #[derive(Message)]
    pub struct Request {
        #[prost(message, repeated, tag = 2)]
        pub descriptors: Vec<Entries>,
    }

    #[derive(Message)]
    pub struct Entries {
        #[prost(message, repeated, tag = 1)]
        pub entries: Vec<()>,
    }
}
