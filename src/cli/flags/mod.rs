//! Groups of flags, each of which configures one component.

mod client;
mod engine;
mod policy;
mod server;
mod store;
mod telemetry;
mod xds;

pub(super) use client::{AdminFlags, CallArgs, ServerFlags};
pub(super) use engine::{DecisionFlags, ReplyFlags};
pub(super) use policy::{DomainArgs, PolicyFlags};
pub(super) use server::{TlsFlags, TokenFlags};
pub(super) use store::StoreFlags;
pub(super) use telemetry::{LogFlags, MetricsFlags, TraceFlags};
pub(super) use xds::{XdsFlags, xds_server};
