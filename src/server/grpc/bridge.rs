//! Runs a tonic service on an HTTP/2 stream.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use tonic::{Status, body::Body, codegen::Service, server::NamedService};

use super::{GRPC_ENCODING, Stream, status};
use crate::server::listen::{Account, Held, PEER_TIMEOUT};
use crate::server::wire::BadRequest;

/// About what a stream takes in tonic.
const STREAM_BYTES: usize = 16 << 10;

type Spawn = dyn Fn(Stream, Arc<Account>) + Send + Sync;

pub(super) struct Bridge {
    name: &'static str,
    spawn: Box<Spawn>,
}

impl Bridge {
    pub fn to<S>(service: S) -> Self
    where
        S: Service<Request<Incoming>, Response = Response<Body>, Error = Infallible>,
        S: NamedService + Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        let spawn = move |(mut request, mut respond): Stream, account: Arc<Account>| {
            let Some(held) = account.try_hold(STREAM_BYTES) else {
                return status::fail(&mut respond, &BadRequest::NoMemory, &account);
            };
            // A stream can last, and a head can be large.
            let headers = std::mem::take(request.headers_mut());
            let encoding = headers.get(GRPC_ENCODING).cloned();
            request.headers_mut().extend(encoding.map(|name| (GRPC_ENCODING, name)));
            // tonic's generated services are always ready.
            let response = service.clone().call(request.map(Incoming));
            tokio::spawn(forward(response, respond, account, held));
        };
        Self { name: S::NAME, spawn: Box::new(spawn) }
    }

    pub fn serves(&self, path: &str) -> bool {
        path.split('/').nth(1) == Some(self.name)
    }

    pub fn spawn(&self, stream: Stream, account: &Arc<Account>) {
        (self.spawn)(stream, account.clone());
    }
}

async fn forward(
    response: impl Future<Output = Result<Response<Body>, Infallible>>,
    mut respond: SendResponse<Bytes>,
    account: Arc<Account>,
    _held: Held,
) -> Result<(), h2::Error> {
    let Ok(Ok(response)) = tokio::time::timeout(PEER_TIMEOUT, response).await else {
        status::fail(&mut respond, &BadRequest::TooSlow, &account);
        return Ok(());
    };
    let (head, mut body) = response.into_parts();
    let trailers_only = http_body::Body::is_end_stream(&body);
    let mut stream = respond.send_response(Response::from_parts(head, ()), trailers_only)?;
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            // A health watch never ends by itself.
            () = account.retire.cancelled() => return stream.send_trailers(Status::unavailable("the connection is closing").into_http::<()>().into_parts().0.headers),
            reset = poll_fn(|cx| stream.poll_reset(cx)) => return reset.map(drop),
        };
        let Some(Ok(frame)) = frame else { return Ok(()) };
        match frame.into_data() {
            Ok(data) => {
                let data = account.count(data);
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
