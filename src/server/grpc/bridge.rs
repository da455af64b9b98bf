//! Runs a tonic service on an HTTP/2 stream.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body, codegen::Service, server::NamedService};

use super::Stream;
use crate::server::lifecycle::Lifecycle;

pub(super) struct Bridge {
    name: &'static str,
    spawn: Box<dyn Fn(Stream, CancellationToken) + Send + Sync>,
}

impl Bridge {
    pub fn to<S>(service: S) -> Self
    where
        S: Service<Request<Incoming>, Response = Response<Body>, Error = Infallible>,
        S: NamedService + Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        let spawn = move |(request, respond): Stream, closing| {
            // tonic's generated services are always ready.
            tokio::spawn(forward(service.clone().call(request.map(Incoming)), respond, closing));
        };
        Self { name: S::NAME, spawn: Box::new(spawn) }
    }

    pub fn serves(&self, path: &str) -> bool {
        path.split('/').nth(1) == Some(self.name)
    }

    pub fn spawn(&self, stream: Stream, lifecycle: &Lifecycle) {
        (self.spawn)(stream, lifecycle.closing.clone());
    }
}

async fn forward(
    response: impl Future<Output = Result<Response<Body>, Infallible>>,
    mut respond: SendResponse<Bytes>,
    closing: CancellationToken,
) -> Result<(), h2::Error> {
    let Ok(response) = response.await;
    let (head, mut body) = response.into_parts();
    let trailers_only = http_body::Body::is_end_stream(&body);
    let mut stream = respond.send_response(Response::from_parts(head, ()), trailers_only)?;
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            // A health watch never ends by itself.
            () = closing.cancelled() => return stream.send_trailers(Status::unavailable("the server is stopping").into_http::<()>().into_parts().0.headers),
            reset = poll_fn(|cx| stream.poll_reset(cx)) => return reset.map(drop),
        };
        let Some(Ok(frame)) = frame else { return Ok(()) };
        match frame.into_data() {
            Ok(data) => {
                // Waiting for room keeps a caller who does not read from piling up replies here.
                stream.reserve_capacity(1);
                while stream.capacity() == 0 {
                    let Some(room) = poll_fn(|cx| stream.poll_capacity(cx)).await else {
                        return Ok(());
                    };
                    room?;
                }
                stream.send_data(data, false)?;
            }
            Err(frame) => return stream.send_trailers(frame.into_trailers().unwrap_or_default()),
        }
    }
}

/// A request's body, as tonic reads it.
pub(super) struct Incoming(RecvStream);

impl http_body::Body for Incoming {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        Poll::Ready(ready!(self.0.poll_data(cx)).map(|chunk| {
            let chunk = chunk?;
            self.0.flow_control().release_capacity(chunk.len())?;
            Ok(Frame::data(chunk))
        }))
    }
}
