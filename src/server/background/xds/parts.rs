use std::path::PathBuf;

use crate::policy::{self, Mistakes, Source};
use crate::proto::xds::RateLimitConfig;
use crate::server::service::Service;

/// The last resources and the last overlay that were good.
pub(super) struct Parts {
    resources: Option<Vec<RateLimitConfig>>,
    overlay: Source,
    options: policy::Options,
}

impl Parts {
    pub fn new(overlay: &[PathBuf], options: policy::Options) -> Result<Self, Mistakes> {
        Ok(Self { resources: None, overlay: read_overlay(overlay, options)?, options })
    }

    pub fn take(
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

    pub fn reload_overlay(&mut self, paths: &[PathBuf], service: &Service) -> Result<(), String> {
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
