//! A policy made of a control plane's resources and a local overlay. Either may change at any time.

mod stream;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{signal::unix::Signal, task::spawn_blocking};

use self::stream::Stream;
use super::watch::Watch;
use crate::net::Target;
use crate::policy::{self, Mistakes, Source};
use crate::proto::xds::RateLimitConfig;
use crate::server::service::Service;

#[derive(Clone)]
pub(crate) struct XdsConfig {
    pub server: Target,
    pub node_id: String,
    pub node_metadata: Vec<(String, String)>,
    pub headers: http::HeaderMap,
    pub overlay: Option<PathBuf>,
}

pub(in crate::server) struct Subscription {
    config: XdsConfig,
    watch: Watch,
    parts: Arc<Mutex<Parts>>,
}

/// The last resources and the last overlay that were good.
struct Parts {
    resources: Option<Vec<RateLimitConfig>>,
    overlay: Source,
    options: policy::Options,
}

impl Subscription {
    /// Checks what can be checked before the server has said anything.
    pub fn open(config: XdsConfig, options: policy::Options) -> anyhow::Result<Self> {
        config.server.tls.iter().try_for_each(|tls| tls.load().map(drop))?;
        let mut watch = Watch::unseen(config.overlay.iter().cloned().collect(), options);
        watch.catch_up();
        let overlay = read_overlay(&watch.paths, options)?;
        let parts = Arc::new(Mutex::new(Parts { resources: None, overlay, options }));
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

impl Parts {
    fn take(
        &mut self,
        resources: Result<Vec<RateLimitConfig>, Mistakes>,
        service: &Service,
    ) -> Result<(), String> {
        let policy = resources.as_ref().map_err(Clone::clone);
        service
            .offer(policy.and_then(|it| policy::xds::policy(it, &self.overlay, self.options)))?;
        self.resources = resources.ok();
        Ok(())
    }

    fn reload_overlay(&mut self, paths: &[PathBuf], service: &Service) -> Result<(), String> {
        let overlay = match read_overlay(paths, self.options) {
            Ok(overlay) => overlay,
            Err(mistakes) => return service.offer(Err(mistakes)),
        };
        if let Some(resources) = &self.resources {
            service.offer(policy::xds::policy(resources, &overlay, self.options))?;
        }
        self.overlay = overlay;
        Ok(())
    }
}

fn read_overlay(paths: &[PathBuf], options: policy::Options) -> Result<Source, Mistakes> {
    let (mut sources, unreadable) = policy::read(paths, options);
    let overlay = sources.pop().unwrap_or(Source { name: String::new(), text: String::new() });
    if !unreadable.is_empty() {
        return Err(Mistakes(unreadable));
    }
    policy::xds::policy(&[], &overlay, options).map(|_| overlay)
}
