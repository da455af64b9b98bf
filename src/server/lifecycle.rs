//! How the server stops without failing a call.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::listen::Budget;

/// How long held replies may still wait once connections are closing, and then slow callers.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Lifecycle {
    /// Connections take no new calls, and end when the open ones have.
    pub closing: CancellationToken,
    /// Calls that still wait are refused. Dropped, they would fail, and Envoy would admit them.
    pub refusing: CancellationToken,
    pub connections: TaskTracker,
    pub budget: Arc<Budget>,
}

impl Lifecycle {
    pub fn new(budget: Arc<Budget>) -> Self {
        let (closing, refusing, connections) = Default::default();
        Self { closing, refusing, connections, budget }
    }

    pub async fn close(&self) {
        self.connections.close();
        for stage in [&self.closing, &self.refusing] {
            stage.cancel();
            let _ = timeout(GRACE, self.connections.wait()).await;
        }
    }
}

pub(super) struct Signals {
    pub reload: Signal,
    pub stop: Stop,
}

pub(super) struct Stop {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        // Handling it turns a write past the file size limit from a death into an error.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let stop = Stop {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        };
        Ok(Self { reload: signal(SignalKind::hangup())?, stop })
    }
}

impl Stop {
    /// Waits for a signal, and returns how long to drain. Somebody at a terminal has no need to.
    pub async fn requested(&mut self, drain: Duration) -> Duration {
        tokio::select! {
            _ = self.terminate.recv() => drain,
            _ = self.interrupt.recv() => Duration::ZERO,
        }
    }
}
