use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use atomic_write_file::{AtomicWriteFile, unix::OpenOptionsExt as _};
use parking_lot::Mutex;

use crate::limiter::Limiter;
use crate::server::service::Service;

const OWNER_ONLY: u32 = 0o600;

/// The file behind `--state`.
pub(in crate::server) struct StateFile {
    path: PathBuf,
    /// Keeps other processes away, and this one's saves in order.
    lock: Mutex<File>,
    /// Why the save at the start failed.
    first_error: Option<String>,
}

impl StateFile {
    /// Loads the file if there is one. Saving at once keeps leases valid even after an early crash.
    pub fn open(path: &Path, limiter: Limiter) -> Result<(Self, Limiter)> {
        let (name, lock_path) = (path.display(), path.with_added_extension("lock"));
        let lock = File::options().create(true).append(true).mode(OWNER_ONLY).open(&lock_path);
        let lock = lock.with_context(|| format!("cannot write beside the state file {name}"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another process is using the state file {name}");
        }
        let limiter = match std::fs::read(path) {
            Ok(saved) => limiter.restore(&saved).with_context(|| {
                format!("cannot load the state file {name} (move it away to start afresh)")
            })?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => limiter,
            Err(error) => return Err(error).context(format!("cannot read the state file {name}")),
        };
        let mut file = Self { path: path.into(), lock: lock.into(), first_error: None };
        // A full disk is no reason to leave traffic unlimited.
        file.first_error = file.save(&limiter).err().map(|error| format!("{error:#}"));
        file.first_error.iter().for_each(|error| tracing::error!("{error}"));
        Ok((file, limiter))
    }

    pub async fn save_regularly(self: Arc<Self>, service: Arc<Service>) {
        let Some((_, interval)) = service.config.state else { return };
        let mut failed = self.first_error.is_some();
        service.metrics.state_saves.record(self.first_error.clone());
        loop {
            tokio::time::sleep(interval).await;
            if !failed && !service.limiter.unsaved() {
                continue;
            }
            let (file, saved) = (self.clone(), service.clone());
            let saving = tokio::task::spawn_blocking(move || file.save(&saved.limiter));
            let error = saving
                .await
                .unwrap_or_else(|panic| Err(panic.into()))
                .err()
                .map(|error| format!("{error:#}"));
            match (&error, std::mem::replace(&mut failed, error.is_some())) {
                (Some(error), false) => tracing::error!("{error}"),
                (None, true) => tracing::info!("the state file is being written again"),
                _ => {}
            }
            service.metrics.state_saves.record(error);
        }
    }

    /// Replaces the file in one step, so that a crash leaves the old one or the new.
    pub fn save(&self, limiter: &Limiter) -> Result<()> {
        let _alone = self.lock.lock();
        let write = || {
            let mut file = AtomicWriteFile::options()
                .preserve_mode(false)
                .mode(OWNER_ONLY)
                .open(&self.path)?;
            let mut buffered = BufWriter::with_capacity(1 << 16, &mut file);
            limiter.save(&mut buffered)?;
            buffered.flush()?;
            drop(buffered);
            file.commit()
        };
        write().with_context(|| format!("cannot write the state file {}", self.path.display()))
    }
}
