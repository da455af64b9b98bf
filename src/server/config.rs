use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use super::{Access, Ports, ReplyOptions};
use crate::net::{Address, Target, tls::ServerTls};
use crate::store::redis::RedisConfig;
use crate::telemetry::{TraceConfig, ratelimit::StatsdConfig};
use crate::{Settings, policy};

/// Everything that a server is told.
pub(crate) struct Config {
    pub policy: PolicySource,
    pub reading: policy::Options,
    pub settings: Settings,
    pub redis: Option<RedisConfig>,
    pub replies: ReplyOptions,
    pub grpc: Address,
    pub tls: Option<ServerTls>,
    pub http: Address,
    pub admin: Address,
    pub access: Access,
    pub ports: Ports,
    pub threads: NonZeroUsize,
    pub max_connections: usize,
    /// None keeps connections for ever.
    pub max_connection_age: Option<Duration>,
    /// How long a connection that was asked to end may take over it.
    pub connection_grace: Duration,
    pub drain: Duration,
    pub health_needs_policy: NeededPolicy,
    pub health_needs_redis: bool,
    /// The state file, and how often it is written.
    pub state: Option<(PathBuf, Duration)>,
    pub near_limit_ratio: f32,
    /// Where envoyproxy/ratelimit's metrics are served, with their path.
    pub ratelimit_metrics: Option<(Address, String)>,
    pub statsd: Option<StatsdConfig>,
    pub traces: Option<TraceConfig>,
}

/// What a server must have to be healthy.
#[derive(Clone, Copy)]
pub(crate) enum NeededPolicy {
    None,
    /// Until then calls fail, and Envoy admits their requests.
    Loaded,
    NotEmpty,
}

#[derive(Clone)]
pub(crate) enum PolicySource {
    /// Unless they are `required`, the server starts without them and waits.
    Files {
        paths: Vec<PathBuf>,
        required: bool,
    },
    Xds(Box<XdsConfig>),
}

#[derive(Clone)]
pub(crate) struct XdsConfig {
    pub server: Target,
    pub node_id: String,
    pub node_metadata: Vec<(String, String)>,
    pub headers: http::HeaderMap,
    pub overlay: Option<PathBuf>,
}
