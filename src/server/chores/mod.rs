//! What the server does besides answering.

mod reload;
mod state_file;
mod watch;
mod xds;

pub(super) use state_file::StateFile;
pub(crate) use xds::XdsConfig;

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;

use self::{reload::PolicyFiles, watch::Watch, xds::Subscription};
use super::{PolicySource, listen::Tls, service::Service};
use crate::policy::{self, Mistakes, Policy};
use crate::{Engine, telemetry::ratelimit::Statsd};

/// How long an idle counter can stay in memory.
const SWEEP_PERIOD: Duration = Duration::from_secs(8);

/// Where new policies come from.
pub(super) enum Feed {
    Files(PolicyFiles),
    Xds(Box<Subscription>),
}

impl Feed {
    /// Also returns the first policy, if it is at hand.
    pub fn open(
        source: PolicySource,
        options: policy::Options,
    ) -> anyhow::Result<(Self, Option<Result<Policy, Mistakes>>)> {
        match source {
            PolicySource::Xds(config) => {
                Ok((Self::Xds(Subscription::open(*config, options)?.into()), None))
            }
            PolicySource::Files { paths, required } => {
                let mut files = PolicyFiles::new(paths, options);
                match files.read() {
                    Err(mistakes) if required => Err(mistakes.for_logs().into()),
                    first => Ok((Self::Files(files), Some(first))),
                }
            }
        }
    }

    pub async fn follow(self, service: Arc<Service>, reload: Signal) {
        match self {
            Self::Files(files) => files.follow(service, reload).await,
            Self::Xds(subscription) => subscription.follow(service, reload).await,
        }
    }
}

pub(super) async fn send_statistics(service: Arc<Service>) {
    let Some(mut statsd) = service.config.statsd.clone().map(Statsd::new) else { return };
    loop {
        tokio::time::sleep(statsd.interval()).await;
        statsd.flush(&service.engine, &service.meters).await;
    }
}

pub(super) async fn sweep(service: Arc<Service>) {
    const STEPS: usize = 8;
    for step in (0..STEPS).cycle() {
        tokio::time::sleep(SWEEP_PERIOD / STEPS as u32).await;
        for part in (step..Engine::SWEEP_PARTS).step_by(STEPS) {
            let started = std::time::Instant::now();
            service.engine.sweep(part);
            // Where cores are few, a run of large parts would keep calls waiting.
            if started.elapsed() > Duration::from_micros(20) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        // The allocator returns freed tables to the system only when it is asked, or busy.
        mimalloc::collect(false);
    }
}

pub(super) async fn control(service: Arc<Service>) {
    loop {
        tokio::time::sleep(service.engine.tick()).await;
        service.publish_health().await;
    }
}

/// Keeps a replica in step with the others, and logs when Redis goes and comes.
pub(super) async fn keep_in_step(service: Arc<Service>) {
    let log_changes = async {
        let mut was_up = None;
        while let Some(status) = service.engine.store_status() {
            match (was_up.replace(status.error.is_none()), status.error) {
                (None | Some(true), Some(error)) => tracing::error!(
                    store = status.url,
                    error,
                    "Redis is not available; limits follow on_store_failure"
                ),
                (None | Some(false), None) => {
                    tracing::info!(store = status.url, "sharing counters through Redis")
                }
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::join!(service.engine.keep_in_step(), log_changes);
}

pub(super) async fn follow_certificates(tls: Arc<Tls>, service: Arc<Service>) {
    // Starting from nothing catches a change between the first reading and now.
    let mut watch = Watch::unseen(tls.settings.files(), policy::Options::default());
    for first in std::iter::once(true).chain(std::iter::repeat(false)) {
        watch.changed().await;
        let reloaded = tls.reload();
        service
            .meters
            .certificate_loads
            .record(reloaded.as_ref().map_err(|error| format!("{error:#}")).err());
        match reloaded {
            Ok(()) if first => {}
            Ok(()) => tracing::info!("reloaded the certificates"),
            Err(error) => tracing::error!("keeping the old certificates: {error:#}"),
        }
    }
}
