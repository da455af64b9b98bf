//! The protocol's messages and clients, generated from `proto/`. Their serde form is proto3 JSON.

pub use generated::envoy::{
    config::core::v3::HeaderValue, extensions::common::ratelimit::v3::*, service::ratelimit::v3::*,
    r#type::v3::RateLimitUnit,
};
pub use generated::weir::v1::*;

/// The gRPC path of `ShouldRateLimit`.
pub const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

/// The server's parsers, for the targets in `fuzz/`.
#[cfg(fuzzing)]
pub struct Parsers;

pub(crate) const RELEASE: &str = "/weir.v1.Limiter/Release";
pub(crate) const REPORT_LOAD: &str = "/weir.v1.Limiter/ReportLoad";

pub(crate) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A gRPC message starts with a compression flag and its length.
pub(crate) const FRAME_PREFIX: usize = 5;

pub(crate) fn frame(message: &impl prost::Message) -> bytes::Bytes {
    let length = message.encoded_len();
    let mut framed = Vec::with_capacity(FRAME_PREFIX + length);
    framed.push(0);
    framed.extend((length as u32).to_be_bytes());
    // `encode` would measure the message again.
    message.encode_raw(&mut framed);
    framed.into()
}

#[allow(missing_docs, clippy::all, clippy::unwrap_used)]
mod generated {
    macro_rules! package {
        ($name:literal: $module:ident) => {
            pub mod $module {
                include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"));
                include!(concat!(env!("OUT_DIR"), "/", $name, ".serde.rs"));
            }
        };
        ($name:literal: $module:ident $($inner:ident)+) => {
            pub mod $module {
                package!($name: $($inner)+);
            }
        };
    }

    package!("weir.v1": weir v1);

    pub mod envoy {
        package!("envoy.config.core.v3": config core v3);
        package!("envoy.extensions.common.ratelimit.v3": extensions common ratelimit v3);
        package!("envoy.service.ratelimit.v3": service ratelimit v3);
        package!("envoy.r#type.v3": r#type v3);
    }
}

#[allow(clippy::all)]
pub(crate) mod xds {
    include!(concat!(env!("OUT_DIR"), "/envoy.service.discovery.v3.rs"));
    include!(concat!(env!("OUT_DIR"), "/ratelimit.config.ratelimit.v3.rs"));
}
