use bytes::Bytes;
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use tokio::{net::TcpListener, sync::mpsc};

use super::per_day;
use crate::support::weir::{Weir, request};

/// A collector that hands over the first body that it gets, by HTTP/1 or gRPC.
async fn collector() -> (String, mpsc::Receiver<Bytes>) {
    let (listener, (bodies, received)) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::channel(8));
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let service =
            hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
                let bodies = bodies.clone();
                async move {
                    bodies.send(request.collect().await.unwrap().to_bytes()).await.unwrap();
                    http::Response::builder().header("grpc-status", "0").body(String::new())
                }
            });
        let io = TokioIo::new(listener.accept().await.unwrap().0);
        let _ = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
            .serve_connection(io, service)
            .await;
    });
    (url, received)
}

#[tokio::test]
async fn a_span_joins_the_callers_trace_by_either_protocol() {
    for (protocol, prefix) in [("http", 0), ("grpc", 5)] {
        let (url, mut bodies) = collector().await;
        let variables = [
            ("TRACING_ENABLED", "true"),
            ("TRACING_EXPORTER_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &url),
        ];
        let weir = Weir::serve_with(&per_day(1), &variables);
        for sampled in ["00", "01"] {
            let mut call = tonic::Request::new(request("user=hunter2"));
            call.metadata_mut().insert(
                "traceparent",
                format!("00-{}-{}-{sampled}", "ab".repeat(16), "cd".repeat(8)).parse().unwrap(),
            );
            weir.client().await.should_rate_limit(call).await.unwrap();
        }
        weir.signal("TERM");
        let body = tokio::time::timeout(std::time::Duration::from_secs(30), bodies.recv())
            .await
            .unwrap()
            .unwrap();
        let export = ExportTraceServiceRequest::decode(&body[prefix..]).unwrap();
        let [span] = &export.resource_spans[0].scope_spans[0].spans[..] else {
            panic!("{export:?}")
        };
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
