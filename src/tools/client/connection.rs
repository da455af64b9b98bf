use anyhow::Context;
use bytes::Bytes;
use h2::client::SendRequest;
use http::{HeaderMap, HeaderValue, Uri, header::USER_AGENT};
use prost::Message;
use tonic::{Code, Status};

use crate::net::Target;
use crate::proto::{self, FRAME_PREFIX};

/// One HTTP/2 connection for unary gRPC calls. Clones share it.
#[derive(Clone)]
pub(crate) struct Connection {
    sender: SendRequest<Bytes>,
    headers: HeaderMap,
}

impl Connection {
    pub async fn open(target: &Target) -> anyhow::Result<Self> {
        let Target { address, timeout, .. } = target;
        let connect = async {
            let handshake = h2::client::Builder::new()
                .initial_connection_window_size(8 << 20)
                .handshake(target.connect().await?);
            anyhow::Ok(handshake.await?)
        };
        let (sender, connection) =
            connect.await.with_context(|| format!("cannot reach {address}"))?;
        tokio::spawn(connection);
        let mut headers = HeaderMap::new();
        headers.insert("te", HeaderValue::from_static("trailers"));
        headers.insert("grpc-timeout", format!("{}m", timeout.as_millis()).parse()?);
        headers.insert("content-type", HeaderValue::from_static("application/grpc"));
        headers.insert(USER_AGENT, HeaderValue::from_static("weir"));
        Ok(Self { sender, headers })
    }

    /// With the headers that Envoy sends, so that a call costs the server what Envoy's do.
    pub async fn open_as_envoy(target: &Target) -> anyhow::Result<Self> {
        let Self { sender, mut headers } = Self::open(target).await?;
        headers.remove(USER_AGENT);
        headers.insert("x-envoy-internal", HeaderValue::from_static("true"));
        headers.insert("x-forwarded-for", HeaderValue::from_static("127.0.0.1"));
        let millis = target.timeout.as_millis().to_string();
        headers.insert("x-envoy-expected-rq-timeout-ms", millis.parse()?);
        Ok(Self { sender, headers })
    }

    pub fn method(path: &str) -> anyhow::Result<Uri> {
        Ok(Uri::builder().scheme("http").authority("ratelimit").path_and_query(path).build()?)
    }

    pub async fn call<R: Message + Default>(
        &mut self,
        method: &Uri,
        message: &impl Message,
    ) -> anyhow::Result<R> {
        let mut request = http::Request::new(());
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = method.clone();
        *request.headers_mut() = self.headers.clone();
        std::future::poll_fn(|cx| self.sender.poll_ready(cx)).await?;
        let (response, mut stream) = self.sender.send_request(request, false)?;
        stream.send_data(proto::frame(message), true)?;
        drop(stream);

        let (head, mut body) = response.await?.into_parts();
        let mut reply = Vec::new();
        while let Some(chunk) = body.data().await {
            let chunk = chunk?;
            body.flow_control().release_capacity(chunk.len())?;
            reply.extend_from_slice(&chunk);
        }
        if let Some(message) = reply.get(FRAME_PREFIX..) {
            return Ok(R::decode(message)?);
        }
        let trailers = body.trailers().await?.unwrap_or(head.headers);
        match Status::from_header_map(&trailers).filter(|status| status.code() != Code::Ok) {
            Some(status) => anyhow::bail!("{} ({:?})", status.message(), status.code()),
            None => anyhow::bail!("the server answered {} with no gRPC message", head.status),
        }
    }
}
