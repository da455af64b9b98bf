//! Notices changed files by polling, which works through any symbolic link and on any file system.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;

use crate::policy::{self, Stamp};

const POLL: Duration = Duration::from_millis(250);
/// A change counts once this many further polls find no more, so a writer has time to finish.
const QUIET_POLLS: usize = 2;

pub(in crate::server) struct Watch {
    pub paths: Arc<[PathBuf]>,
    pub options: policy::Options,
    seen: Vec<Stamp>,
}

impl Watch {
    /// A watch to which the files as they are count as a change.
    pub fn unseen(paths: Vec<PathBuf>, options: policy::Options) -> Self {
        Self { paths: paths.into(), options, seen: Vec::new() }
    }

    /// Takes the files as they are now for seen.
    pub fn catch_up(&mut self) {
        self.seen = policy::stamps(&self.paths, self.options);
    }

    pub async fn changed_or_told(&mut self, signal: &mut Signal) {
        tokio::select! {
            () = self.changed() => {}
            _ = signal.recv() => {}
        }
    }

    pub async fn changed(&mut self) {
        let (mut latest, mut quiet) = (self.seen.clone(), 0);
        while latest == self.seen || quiet < QUIET_POLLS {
            tokio::time::sleep(POLL).await;
            let (paths, options) = (self.paths.clone(), self.options);
            let Ok(now) =
                tokio::task::spawn_blocking(move || policy::stamps(&paths, options)).await
            else {
                continue;
            };
            quiet = if now == latest { quiet + 1 } else { 0 };
            latest = now;
        }
        self.seen = latest;
    }
}
