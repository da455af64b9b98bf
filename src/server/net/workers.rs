use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{future, io, thread};

use tokio::runtime::{Builder, Handle};

use super::{Connection, Listener, caller::Hosts};

/// One single-threaded runtime for each CPU. A connection stays on one of them, so a call never
/// crosses threads.
pub(in crate::server) struct Workers(Vec<Handle>);

impl Workers {
    pub fn start(threads: NonZeroUsize) -> io::Result<Self> {
        let start = |index| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            let run = move || runtime.block_on(future::pending::<()>());
            thread::Builder::new().name(format!("weir-{index}")).spawn(run)?;
            Ok(handle)
        };
        (0..threads.get()).map(start).collect::<io::Result<_>>().map(Self)
    }

    /// Accepts for ever, and gives each connection to the worker that has the fewest.
    pub async fn serve<F>(
        &self,
        listener: &Listener,
        protocol: impl FnOnce(Connection) -> F + Clone + Send + 'static,
    ) where
        F: Future<Output = ()> + Send,
    {
        let workers: Vec<_> = self.0.iter().map(|worker| (worker, Arc::new(()))).collect();
        let mut hosts = Hosts::default();
        loop {
            let accepted = listener.accept().await;
            let Some((worker, open)) =
                workers.iter().min_by_key(|(_, open)| Arc::strong_count(open))
            else {
                return;
            };
            let (protocol, open) = (protocol.clone(), open.clone());
            let caller = Arc::new(hosts.caller(accepted.host()));
            worker.spawn(async move {
                let _open = open;
                if let Ok(io) = accepted.adopt() {
                    protocol(Connection { io, caller }).await;
                }
            });
        }
    }
}
