//! gRPC. Decisions are answered in place, in batches, on the connection's own task; every other
//! method is a tonic service.

mod batch;
mod bridge;
mod frames;
#[cfg(fuzzing)]
mod fuzzing;
mod grants;
mod head;
mod health;
mod inbound;
mod reader;
mod routes;
mod status;
mod unary;

pub(super) use routes::Routes;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use tokio::time::{sleep, timeout};

use self::frames::MAX_HEAD_BYTES;
use self::grants::Grants;
use self::inbound::{Inbound, Progress};
use self::unary::Exchange;
use super::listen::{Connection, MAX_STREAMS, PEER_TIMEOUT};
use super::service::Service;
use crate::{telemetry::Reason, time::jitter};

const GRPC_ENCODING: http::HeaderName = http::HeaderName::from_static("grpc-encoding");
const WINDOW_BYTES: u32 = 2 << 20;

type Stream = (http::Request<RecvStream>, SendResponse<Bytes>);

pub(super) async fn serve(connection: Connection, routes: Arc<Routes>) {
    if let Err(error) = try_serve(connection, &routes).await {
        routes.service.metrics.failures.record_broken(&error);
    }
}

async fn try_serve(
    Connection { mut io, caller }: Connection,
    routes: &Arc<Routes>,
) -> anyhow::Result<()> {
    let Service { config, metrics, .. } = &*routes.service;
    let (account, progress) = (&caller.account, Arc::new(Progress::default()));
    let grants = Arc::new(Grants::new(routes.service.clone()));
    let handshake = async {
        if let Some(tls) = &routes.tls {
            io.stream = tls.accept(io.stream).await?;
        }
        let handshake = h2::server::Builder::new()
            .max_concurrent_streams(MAX_STREAMS as u32)
            // After a stall, Envoy has reset every call that it sent meanwhile. That is no attack.
            .max_pending_accept_reset_streams(8 * MAX_STREAMS)
            // This counts over the whole life of a connection, which all of Envoy's clients share.
            .max_local_error_reset_streams(None)
            .initial_connection_window_size(WINDOW_BYTES)
            .initial_window_size(WINDOW_BYTES / 2)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .handshake(Inbound::new(io, progress.clone(), grants.clone()));
        anyhow::Ok(handshake.await?)
    };
    // Boxed, so that a connection does not carry the handshake's state for life.
    let handshake = Box::pin(account.retire.run_until_cancelled(timeout(PEER_TIMEOUT, handshake)));
    let Some(connection) = handshake.await else { return Ok(()) };
    let mut connection = connection??;

    // Connections that began together should not all end together.
    let age = config.max_connection_age.map_or(Duration::MAX, |age| jitter(age, 0.1));
    let mut retire = pin!(account.retire.run_until_cancelled(sleep(age)));
    let mut abandon = None;
    let mut streams: Vec<Stream> = Vec::new();
    // The calls that `h2` has handed over, or has been seen to reject.
    let mut seen = 0;
    loop {
        let accept = poll_fn(|cx| {
            progress.start_round();
            let first = connection.poll_accept(cx);
            if first.is_pending() && progress.heads() > seen {
                metrics.failures.add(Reason::Rejected, progress.heads() - seen);
                seen = progress.heads();
            }
            first
        });
        tokio::select! {
            biased;
            _ = &mut retire, if abandon.is_none() => {
                connection.graceful_shutdown();
                abandon = Some(Instant::now() + config.connection_grace);
                continue;
            }
            first = accept => match first {
                Some(first) => {
                    let first = first?;
                    caller.identify(first.0.headers());
                    streams.push(first);
                }
                None => return Ok(()),
            },
            () = async { tokio::time::sleep_until(abandon.unwrap_or_else(Instant::now).into()).await }, if abandon.is_some() => return Ok(()),
        }
        let started = Instant::now();
        // Each poll also writes, so answering only after the last gives one write a batch. These
        // polls need no waker, which costs locks to register: the next `accept` sets it again.
        while let Poll::Ready(next) =
            connection.poll_accept(&mut Context::from_waker(Waker::noop()))
        {
            let Some(stream) = next else { return Ok(()) };
            streams.push(stream?);
        }
        seen += streams.len() as u64;
        account.note_streams(streams.len(), caller.is_envoy());
        let exchange = Exchange { routes, caller: &caller, grants: &grants, started };
        batch::serve(streams.drain(..), &exchange);
    }
}
