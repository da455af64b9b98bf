//! The server: thin gRPC and HTTP adapters over a limiter, and the tasks that keep it running.

mod admin;
mod answer;
mod background;

mod config;
mod grpc;
mod http;
mod lifecycle;
mod listen;
mod service;
mod wire;

pub(crate) use admin::{Access, NewOverride};
pub(crate) use config::{Config, NeededPolicy, PolicySource, XdsConfig};
pub(crate) use listen::Ports;
pub(crate) use wire::{HeaderNames, ReplyOptions};

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::task::JoinSet;

use self::background::{Feed, StateFile};
use self::lifecycle::Signals;
use self::listen::{Listener, Tls, Workers};
use self::service::Service;
use crate::limiter::Limiter;
use crate::stats::Stats;
use crate::store::{AnyStore, MemoryStore};
use crate::telemetry::Traces;
use crate::{Policy, SystemClock};

/// The largest request, on every interface.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// Serves until the process is told to stop. Everything is checked before any port opens.
pub(crate) async fn run(config: Config) -> anyhow::Result<()> {
    let Signals { reload, mut stop } = Signals::listen()?;
    let (feed, first) = Feed::open(config.policy.clone(), config.reading)?;
    let tls = config.tls.clone().map(Tls::load).transpose()?.map(Arc::new);
    let workers =
        Workers::start(config.threads, "weir").context("cannot start the worker threads")?;
    anyhow::ensure!(
        config.redis.is_none() || config.state.is_none(),
        "--state is for counters in memory; Redis keeps its own"
    );
    let clock = Arc::new(SystemClock::default());
    let memory = MemoryStore::new(config.settings.max_memory, clock.clone());
    let store = AnyStore::open(memory, config.redis.clone(), &workers.0).await?;
    let mut limiter = Limiter::new(Policy::default(), config.settings.clone(), clock, store);
    limiter.core.stats = Some(Stats::new(config.near_limit_ratio));
    limiter.catch_up().await;
    let mut state = None;
    if let Some((path, _)) = &config.state {
        let file;
        (file, limiter) = StateFile::open(path, limiter)?;
        state = Some(Arc::new(file));
    }
    let traces = config.traces.as_ref().map(Traces::start).transpose()?;
    let service = Arc::new(Service::new(limiter, traces, config));
    first.map(|policy| service.offer(policy));
    service.publish_health().await;
    let config = &service.config;

    let grpc_listener = Listener::bind(&config.grpc, "gRPC", config.ports).await?;
    let http_listener = Listener::bind(&config.http, "HTTP", config.ports).await?;
    let bind_extra =
        async |address, purpose| match Listener::bind(address, purpose, config.ports).await {
            Err(error) if config.ports == Ports::Shared => {
                tracing::error!("{error:#}");
                Ok(None)
            }
            listener => listener.map(Some),
        };
    let admin_listener = bind_extra(&config.admin, "the admin API").await?;
    admin_listener.iter().try_for_each(|listener| config.access.check(listener))?;
    let mut metrics_listener = None;
    if let Some((address, _)) = &config.ratelimit_metrics {
        metrics_listener = bind_extra(address, "metrics").await?;
    }
    let routes = Arc::new(grpc::Routes::new(service.clone(), tls.clone())?);
    // What operators ask can be slow, so it stays off the threads that answer calls.
    let admin_thread =
        Workers::start(NonZeroUsize::MIN, "weir-admin").context("cannot start the admin thread")?;
    let [admin, metrics] =
        [&admin_listener, &metrics_listener].map(|it| it.as_ref().map(tracing::field::display));
    tracing::info!(grpc = %grpc_listener, http = %http_listener, admin, metrics, threads = config.threads, "serving");

    let mut tasks = JoinSet::new();
    let lifecycle = &service.lifecycle;
    tasks.spawn(workers.serve(grpc_listener, lifecycle, routes, grpc::serve));
    tasks.spawn(workers.serve(http_listener, lifecycle, service.clone(), http::serve));
    if let Some(listener) = admin_listener {
        tasks.spawn(admin_thread.serve(listener, lifecycle, service.clone(), admin::serve));
    }
    if let Some(listener) = metrics_listener {
        tasks.spawn(admin_thread.serve(
            listener,
            lifecycle,
            service.clone(),
            admin::serve_ratelimit_metrics,
        ));
    }
    tasks.spawn(background::keep_up(service.clone()));
    tasks.spawn(background::send_statistics(service.clone()));
    tasks.spawn(feed.follow(service.clone(), reload));
    tls.map(|tls| tasks.spawn(background::follow_certificates(tls, service.clone())));
    state.clone().map(|file| tasks.spawn(file.save_regularly(service.clone())));

    let drain = stop.requested(config.drain).await;
    service.stop_being_healthy().await;
    tracing::info!(?drain, "stopping");
    tokio::select! {
        () = tokio::time::sleep(drain) => {}
        _ = stop.requested(Duration::ZERO) => {}
    }
    tasks.shutdown().await;
    lifecycle.close().await;
    if let Some(traces) = &service.traces {
        traces.flush().await;
    }
    state.map_or(Ok(()), |file| file.save(&service.limiter))
}
