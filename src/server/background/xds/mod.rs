//! A policy made of a control plane's resources and a local overlay. Either may change at any time.

mod parts;
mod stream;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{signal::unix::Signal, task::spawn_blocking};

use self::{parts::Parts, stream::Stream};
use super::watch::Watch;
use crate::policy;
use crate::server::{XdsConfig, service::Service};

pub(in crate::server) struct Subscription {
    config: XdsConfig,
    watch: Watch,
    parts: Arc<Mutex<Parts>>,
}

impl Subscription {
    /// Checks what can be checked before the server has said anything.
    pub fn open(config: XdsConfig, options: policy::Options) -> anyhow::Result<Self> {
        config.server.tls.iter().try_for_each(|tls| tls.load().map(drop))?;
        let mut watch = Watch::unseen(config.overlay.iter().cloned().collect(), options);
        watch.catch_up();
        let parts = Arc::new(Mutex::new(Parts::new(&watch.paths, options)?));
        Ok(Self { config, watch, parts })
    }

    /// Reloads the overlay at each change and at each `signal`, whether or not the stream is up.
    pub async fn follow(self, service: Arc<Service>, mut signal: Signal) {
        let Self { config, mut watch, parts } = self;
        let follow_overlay = async {
            while config.overlay.is_some() {
                watch.changed_or_told(&mut signal).await;
                let (parts, paths, service) = (parts.clone(), watch.paths.clone(), service.clone());
                let _ = spawn_blocking(move || parts.lock().reload_overlay(&paths, &service)).await;
            }
        };
        tokio::join!(Stream::new(&config, &parts, &service).follow(), follow_overlay);
    }
}
