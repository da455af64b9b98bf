use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::per_day;
use crate::support::certificates::{Authority, Leaf};
use crate::support::directory;
use crate::support::weir::{Weir, request};

/// Each protocol, with the bytes before its message.
const PROTOCOLS: [(&str, usize); 2] = [("http", 0), ("grpc", 5)];

/// A collector that hands over the first body that it gets, by HTTP/1 or gRPC.
async fn collector(identity: Option<Leaf>) -> (String, mpsc::Receiver<Bytes>) {
    let (listener, (bodies, received)) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::channel(8));
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        let service =
            hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
                let bodies = bodies.clone();
                async move {
                    let path = request.uri().path();
                    assert!(
                        path == "/v1/traces" || path.ends_with("TraceService/Export"),
                        "{path}"
                    );
                    bodies.send(request.collect().await.unwrap().to_bytes()).await.unwrap();
                    http::Response::builder().header("grpc-status", "0").body(String::new())
                }
            });
        let io = listener.accept().await.unwrap().0;
        let io = match identity {
            Some(leaf) => Either::Left(acceptor(&leaf).accept(io).await.unwrap()),
            None => Either::Right(io),
        };
        let _ = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
            .serve_connection(TokioIo::new(io), service)
            .await;
    });
    (address, received)
}

#[expect(deprecated, reason = "it finds ring, the only provider that is built")]
fn acceptor(leaf: &Leaf) -> TlsAcceptor {
    let chain = vec![CertificateDer::from_pem_slice(leaf.certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(leaf.key.as_bytes()).unwrap();
    let config = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
    Arc::new(config.unwrap()).into()
}

/// Sends a call for each set of `name=value` headers, and returns what the collector gets.
async fn export(
    variables: &[(&str, &str)],
    calls: &[&str],
    mut bodies: mpsc::Receiver<Bytes>,
) -> Bytes {
    // One batch, at the end.
    let usual = [("TRACING_ENABLED", "true"), ("OTEL_BSP_SCHEDULE_DELAY", "60000")];
    let weir = Weir::serve_with(&per_day(1), &[&usual, variables].concat());
    for headers in calls {
        let mut call = tonic::Request::new(request("user=hunter2"));
        for (name, value) in headers.split(' ').filter_map(|it| it.split_once('=')) {
            let name: tonic::metadata::AsciiMetadataKey = name.parse().unwrap();
            call.metadata_mut().insert(name, value.parse().unwrap());
        }
        weir.client().await.should_rate_limit(call).await.unwrap();
    }
    weir.signal("TERM");
    let body = tokio::time::timeout(std::time::Duration::from_secs(30), bodies.recv()).await;
    body.ok().flatten().unwrap_or_else(|| panic!("{}", weir.log()))
}

fn spans(message: &[u8]) -> Vec<Span> {
    let mut export = ExportTraceServiceRequest::decode(message).unwrap();
    export.resource_spans.remove(0).scope_spans.remove(0).spans
}

#[tokio::test]
async fn a_span_joins_the_callers_trace_by_either_protocol() {
    for (protocol, prefix) in PROTOCOLS {
        let (address, bodies) = collector(None).await;
        let url = format!("http://{address}");
        let variables =
            [("TRACING_EXPORTER_PROTOCOL", protocol), ("OTEL_EXPORTER_OTLP_ENDPOINT", &url)];
        let parent =
            |sampled| format!("traceparent=00-{}-{}-{sampled}", "ab".repeat(16), "cd".repeat(8));
        let spans =
            spans(&export(&variables, &[&parent("00"), &parent("01")], bodies).await[prefix..]);
        let [span] = &spans[..] else { panic!("{spans:?}") };
        assert_eq!(
            (&span.trace_id[..], &span.parent_span_id[..]),
            (&[0xab; 16][..], &[0xcd; 8][..])
        );
        let described = format!("{:?}", span.attributes);
        assert!(
            described.contains("BoolValue(false)") && !described.contains("hunter2"),
            "{described}"
        );
    }
}

#[tokio::test]
async fn b3_headers_name_a_parent_too() {
    let (address, bodies) = collector(None).await;
    let url = format!("http://{address}");
    let (trace, span) = ("ab".repeat(16), |number: u8| format!("{number:016x}"));
    let calls = [
        format!("b3={trace}-{}-1", span(1)),
        format!("b3={}-{}-d-{}", &trace[16..], span(2), span(9)),
        format!("x-b3-traceid={trace} x-b3-spanid={} x-b3-sampled=1", span(3)),
        format!("x-b3-traceid={trace} x-b3-spanid={} x-b3-flags=1 b3=broken", span(4)),
        format!("traceparent=00-{trace}-{}-01 b3={trace}-{}-1", span(5), span(9)),
        format!("b3={trace}-{}-0", span(9)),
        format!("x-b3-traceid={trace} x-b3-spanid={} x-b3-sampled=0", span(9)),
        format!("b3={trace}-{}-1", span(0)),
    ];
    let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str()), ("TRACING_SAMPLING_RATE", "0")];
    let spans = spans(&export(&variables, &calls.each_ref().map(String::as_str), bodies).await);
    let mut parents: Vec<_> =
        spans.iter().map(|it| (it.parent_span_id[7], it.trace_id[0])).collect();
    parents.sort();
    assert_eq!(parents, [(1, 0xab), (2, 0), (3, 0xab), (4, 0xab), (5, 0xab)]);
}

#[tokio::test]
async fn spans_are_compressed_if_asked() {
    for (protocol, prefix) in PROTOCOLS {
        let (address, bodies) = collector(None).await;
        let variables = [
            ("TRACING_EXPORTER_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{address}/")),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ];
        let (body, mut message) = (export(&variables, &[""], bodies).await, Vec::new());
        flate2::read::GzDecoder::new(&body[prefix..]).read_to_end(&mut message).unwrap();
        assert_eq!(spans(&message).len(), 1);
    }
}

#[tokio::test]
async fn the_collector_may_use_tls_and_the_librarys_own_protocol_is_ignored() {
    let authority = Authority::new();
    let files = directory([("ca", authority.pem().as_str())]);
    let ca = files.path().join("ca").display().to_string();
    for (protocol, prefix) in PROTOCOLS {
        for (scheme, trust) in
            [("https://", "OTEL_EXPORTER_OTLP_CERTIFICATE"), ("", "SSL_CERT_FILE")]
        {
            let (address, bodies) = collector(Some(authority.issue("127.0.0.1"))).await;
            let variables = [
                ("TRACING_EXPORTER_PROTOCOL", protocol),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("{scheme}{address}")),
                (trust, &ca),
            ];
            assert_eq!(spans(&export(&variables, &[""], bodies).await[prefix..]).len(), 1);
        }
    }
}
