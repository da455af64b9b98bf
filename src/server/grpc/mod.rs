//! gRPC. Decisions are answered in place, in batches, on the connection's own task; every other
//! method is a tonic service.

mod bridge;
mod routes;
mod unary;

pub(super) use routes::Routes;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};

use super::net::Connection;

/// Above the 1,024 calls that Envoy has pending at most.
const MAX_STREAMS: u32 = 2_048;
const WINDOW_BYTES: u32 = 2 << 20;

type Stream = (http::Request<RecvStream>, SendResponse<Bytes>);

pub(super) async fn serve(connection: Connection, routes: Arc<Routes>) {
    if let Err(error) = try_serve(connection, routes).await {
        tracing::debug!(%error, "a gRPC connection failed");
    }
}

async fn try_serve(
    Connection { io, caller }: Connection,
    routes: Arc<Routes>,
) -> Result<(), h2::Error> {
    let mut connection = h2::server::Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        // After a stall, Envoy has reset every call that it sent meanwhile. That is no attack.
        .max_pending_accept_reset_streams(8 * MAX_STREAMS as usize)
        .initial_connection_window_size(WINDOW_BYTES)
        .initial_window_size(WINDOW_BYTES / 2)
        .max_header_list_size(64 << 10)
        .handshake(io)
        .await?;
    let mut batch: Vec<Stream> = Vec::new();
    while let Some(first) = connection.accept().await {
        batch.push(first?);
        // Each poll also writes, so answering only after the last gives one write a batch. These
        // polls need no waker, which costs locks to register: the next `accept` sets it again.
        let mut no_waker = Context::from_waker(Waker::noop());
        while let Poll::Ready(next) = connection.poll_accept(&mut no_waker) {
            let Some(stream) = next else { return Ok(()) };
            batch.push(stream?);
        }
        for stream in batch.drain(..) {
            routes.dispatch(stream, &caller);
        }
    }
    Ok(())
}
