//! OTLP traces: one span for each call, inside the caller's trace.

mod b3;
mod exporter;

use std::time::Duration;

use anyhow::Context;
use http::HeaderMap;
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, TraceContextExt, TracerProvider};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator};

use self::exporter::Exporter;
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
    pub fn start(config: &TraceConfig) -> anyhow::Result<Self> {
        let exporter = Exporter::new(config.protocol).context("cannot set up the OTLP exporter")?;
        let attributes =
            config.resource.iter().map(|(name, value)| KeyValue::new(*name, value.clone()));
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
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
        let headers = HeaderExtractor(headers);
        let mut parent = self.propagator.extract(&headers);
        if !parent.has_active_span()
            && let Some(span) = b3::parent(&headers)
        {
            parent = parent.with_remote_span_context(span);
        }
        let builder = SpanBuilder::from_name(SHOULD_RATE_LIMIT.trim_start_matches('/'));
        let span = builder.with_kind(SpanKind::Server).start_with_context(&self.tracer, &parent);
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
