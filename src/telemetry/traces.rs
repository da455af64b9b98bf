//! OTLP traces: one span for each call, inside the caller's trace.

use std::time::Duration;

use anyhow::Context;
use http::HeaderMap;
use opentelemetry::KeyValue;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, TracerProvider};
use opentelemetry_otlp::WithExportConfig;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use opentelemetry_sdk::{Resource, error::OTelSdkResult, propagation::TraceContextPropagator};
use tokio::runtime::Handle;

use crate::proto::SHOULD_RATE_LIMIT;
use crate::text::{Escaped, clip};
use crate::{Call, Decision};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum TraceProtocol {
    Grpc,
    Http,
}

#[derive(Clone, Debug)]
pub(crate) struct TraceConfig {
    pub protocol: TraceProtocol,
    /// The part of the calls without a trace that start one.
    pub sampling_rate: f64,
    /// Such as `service.name`.
    pub resource: Vec<(&'static str, String)>,
}

pub(crate) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    propagator: TraceContextPropagator,
}

/// A call's span. It ends when it is dropped.
pub(crate) struct Span(Box<opentelemetry_sdk::trace::Span>);

impl Traces {
    /// Exports to where the standard `OTEL_EXPORTER_OTLP_*` variables say.
    pub fn start(config: &TraceConfig) -> anyhow::Result<Self> {
        for name in ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] {
            let secure =
                std::env::var(name).is_ok_and(|url| url.to_lowercase().starts_with("https:"));
            anyhow::ensure!(
                !secure,
                "{name} asks for TLS, which traces do not support; send them to a local collector"
            );
        }
        let builder = opentelemetry_otlp::SpanExporter::builder();
        let exporter = match config.protocol {
            TraceProtocol::Grpc => builder.with_tonic().build(),
            TraceProtocol::Http => {
                builder.with_http().with_protocol(opentelemetry_otlp::Protocol::HttpBinary).build()
            }
        };
        let attributes =
            config.resource.iter().map(|(name, value)| KeyValue::new(*name, value.clone()));
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(OnRuntime(
                exporter.context("cannot set up the OTLP exporter")?,
                Handle::current(),
            ))
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(
                config.sampling_rate,
            ))))
            .with_resource(Resource::builder().with_attributes(attributes).build())
            .build();
        Ok(Self {
            tracer: provider.tracer("weir"),
            provider,
            propagator: TraceContextPropagator::new(),
        })
    }

    pub fn span(&self, headers: &HeaderMap) -> Option<Span> {
        let builder = SpanBuilder::from_name(SHOULD_RATE_LIMIT.trim_start_matches('/'));
        let span = builder
            .with_kind(SpanKind::Server)
            .start_with_context(&self.tracer, &self.propagator.extract(&Headers(headers)));
        span.is_recording().then(|| Span(span.into()))
    }

    pub async fn flush(&self) {
        let provider = self.provider.clone();
        let _ = tokio::task::spawn_blocking(move || {
            provider.shutdown_with_timeout(Duration::from_secs(2))
        })
        .await;
    }
}

impl Span {
    /// Values stay out of traces, as they do out of logs.
    pub fn describe(mut self, call: &Call, decision: &Decision) {
        self.0.set_attributes([
            KeyValue::new("weir.domain", Escaped(clip(call.domain)).to_string()),
            KeyValue::new("weir.descriptors", call.descriptors.len() as i64),
            KeyValue::new("weir.admitted", decision.admitted),
        ]);
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(http::HeaderName::as_str).collect()
    }
}

/// Batches are exported from a plain thread, but the exporter's sockets need a runtime.
#[derive(Debug)]
struct OnRuntime(opentelemetry_otlp::SpanExporter, Handle);

impl SpanExporter for OnRuntime {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let mut export = std::pin::pin!(self.0.export(batch));
        let exported = std::future::poll_fn(|cx| {
            let _inside = self.1.enter();
            export.as_mut().poll(cx)
        });
        exported.await.inspect_err(|error| tracing::warn!(%error, "cannot export traces"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
