use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::signal::unix::Signal;

use super::watch::Watch;
use crate::policy::{self, Mistake, Mistakes, Policy};
use crate::server::service::Service;

/// The files of the policy in force.
pub(in crate::server) struct PolicyFiles {
    watch: Watch,
    /// Those that had anything in them.
    filled: HashSet<String>,
}

impl PolicyFiles {
    pub fn new(paths: Vec<PathBuf>, options: policy::Options) -> Self {
        Self { watch: Watch::unseen(paths, options), filled: HashSet::new() }
    }

    /// Reloads at each change, and at each `signal`.
    pub async fn follow(mut self, service: Arc<Service>, mut signal: Signal) {
        loop {
            self.watch.changed_or_told(&mut signal).await;
            let service = service.clone();
            let reload = tokio::task::spawn_blocking(move || {
                let _ = service.offer(self.read());
                self
            });
            let Ok(files) = reload.await else { return };
            self = files;
        }
    }

    pub fn read(&mut self) -> Result<Policy, Mistakes> {
        self.watch.catch_up();
        let (sources, mut mistakes) = policy::read(&self.watch.paths, self.watch.options);
        // Writing a file starts with emptying it. Taken at its word, it would switch its limits off.
        for emptied in
            sources.iter().filter(|it| it.text.is_empty() && self.filled.contains(&it.name))
        {
            let help = "to drop its limits, leave only its `domain` in it";
            mistakes.push(Mistake::general(
                format!("{} has become empty", emptied.name),
                Some(help.into()),
            ));
        }
        let policy = Policy::assemble(&sources, self.watch.options, mistakes)?;
        self.filled =
            sources.into_iter().filter(|it| !it.text.is_empty()).map(|it| it.name).collect();
        Ok(policy)
    }
}
