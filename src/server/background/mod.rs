//! What the server does besides answering.

mod reload;
mod state_file;
mod watch;
mod xds;

pub(super) use state_file::StateFile;

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;

use self::{reload::PolicyFiles, watch::Watch, xds::Subscription};
use super::{PolicySource, listen::Tls, service::Service};
use crate::policy::{self, Mistakes, Policy};
use crate::{telemetry::ratelimit::Statsd, time::regularly};

const HOUSEKEEPING_PERIOD: Duration = Duration::from_secs(1);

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
        statsd.flush(&service.limiter, &service.metrics).await;
    }
}

pub(super) async fn keep_up(service: Arc<Service>) {
    let housekeeping = regularly(HOUSEKEEPING_PERIOD, || {
        // The allocator returns freed tables to the system only when it is asked, or busy.
        mimalloc::collect(false);
        service.publish_health()
    });
    tokio::join!(service.limiter.keep_up(), housekeeping);
}

pub(super) async fn follow_certificates(tls: Arc<Tls>, service: Arc<Service>) {
    // Starting from nothing catches a change between the first reading and now.
    let mut watch = Watch::unseen(tls.settings.files(), policy::Options::default());
    for first in std::iter::once(true).chain(std::iter::repeat(false)) {
        watch.changed().await;
        let reloaded = tls.reload();
        service
            .metrics
            .certificate_loads
            .record(reloaded.as_ref().map_err(|error| format!("{error:#}")).err());
        match reloaded {
            Ok(()) if first => {}
            Ok(()) => tracing::info!("reloaded the certificates"),
            Err(error) => tracing::error!("keeping the old certificates: {error:#}"),
        }
    }
}
