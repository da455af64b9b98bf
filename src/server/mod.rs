//! The server: thin gRPC and HTTP adapters over the engine.

mod grpc;
mod http;
mod net;
mod service;
mod wire;

pub(crate) use net::Address;
pub(crate) use wire::{HeaderNames, ReplyOptions};

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use self::net::{Listener, Workers};
use self::service::Service;
use crate::Engine;

/// The largest request, on every interface.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// How long an idle counter can stay in memory.
const SWEEP_PERIOD: Duration = Duration::from_secs(8);

pub(crate) struct Config {
    pub grpc: Address,
    pub http: Address,
    pub threads: NonZeroUsize,
    pub replies: ReplyOptions,
}

/// Serves until the process is told to stop.
pub(crate) async fn run(engine: Engine, config: Config) -> anyhow::Result<()> {
    let grpc_listener = Listener::bind(&config.grpc, "gRPC").await?;
    let http_listener = Listener::bind(&config.http, "HTTP").await?;
    let workers = Workers::start(config.threads).context("cannot start the worker threads")?;
    let service = Arc::new(Service::new(engine, config.replies));
    let grpc = Arc::new(grpc::Routes::new(service.clone()).await?);
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let for_http = service.clone();
    tracing::info!(grpc = %grpc_listener, http = %http_listener, threads = config.threads, "serving");
    tokio::select! {
        () = workers.serve(&grpc_listener, |connection| grpc::serve(connection, grpc)) => {}
        () = workers.serve(&http_listener, |connection| http::serve(connection, for_http)) => {}
        () = sweep(&service.engine) => {}
        () = control(&service.engine) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

async fn sweep(engine: &Engine) {
    const STEPS: usize = 8;
    for step in (0..STEPS).cycle() {
        tokio::time::sleep(SWEEP_PERIOD / STEPS as u32).await;
        for part in (step..Engine::SWEEP_PARTS).step_by(STEPS) {
            engine.sweep(part);
            tokio::task::yield_now().await;
        }
    }
}

async fn control(engine: &Engine) {
    loop {
        tokio::time::sleep(engine.tick()).await;
    }
}
