//! Zipkin's B3 headers, by which Envoy's Zipkin tracer and older meshes name a call's parent.

use opentelemetry::propagation::Extractor;
use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};

/// The parent in the header `b3`, or else in the `x-b3-*` headers.
pub(super) fn parent(headers: &impl Extractor) -> Option<SpanContext> {
    let single = || {
        let mut parts = headers.get("b3")?.split('-');
        context(parts.next()?, parts.next()?, matches!(parts.next(), Some("1" | "d")))
    };
    single().or_else(|| {
        let sampled = matches!(headers.get("x-b3-sampled"), Some("1" | "true"))
            || headers.get("x-b3-flags") == Some("1");
        context(headers.get("x-b3-traceid")?, headers.get("x-b3-spanid")?, sampled)
    })
}

fn context(trace: &str, span: &str, sampled: bool) -> Option<SpanContext> {
    matches!((trace.len(), span.len()), (16 | 32, 16)).then_some(())?;
    let (trace, span) = (TraceId::from_hex(trace).ok()?, SpanId::from_hex(span).ok()?);
    let flags = TraceFlags::default().with_sampled(sampled);
    Some(SpanContext::new(trace, span, flags, true, TraceState::NONE)).filter(SpanContext::is_valid)
}
