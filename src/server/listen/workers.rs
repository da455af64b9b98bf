use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{future, io, thread};

use tokio::runtime::{Builder, Handle};

use super::{Connection, Listener, Socket, caller::Hosts};
use crate::server::lifecycle::Lifecycle;

/// One single-threaded runtime for each CPU. A connection stays on one of them, so a call never
/// crosses threads.
pub(in crate::server) struct Workers(pub Vec<Handle>);

impl Workers {
    pub fn start(threads: NonZeroUsize, name: &str) -> io::Result<Self> {
        let start = |index| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            let run = move || {
                crate::threads::set_number(index);
                runtime.block_on(future::pending::<()>());
            };
            thread::Builder::new().name(format!("{name}-{index}")).spawn(run)?;
            Ok(handle)
        };
        (0..threads.get()).map(start).collect::<io::Result<_>>().map(Self)
    }

    /// Accepts until it is dropped, and gives each connection to the worker that has the fewest.
    pub fn serve<S, F>(
        &self,
        listener: Listener,
        lifecycle: &Lifecycle,
        shared: Arc<S>,
        protocol: fn(Connection, Arc<S>) -> F,
    ) -> impl Future<Output = ()> + use<S, F>
    where
        S: Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let workers: Vec<_> = self.0.iter().map(|worker| (worker.clone(), Arc::new(()))).collect();
        let (lifecycle, mut hosts) = (lifecycle.clone(), Hosts::default());
        async move {
            loop {
                let accepted = listener.accept().await;
                let retire = lifecycle.closing.child_token();
                let Some(account) = lifecycle.budget.open(retire).await else { return };
                let Some((worker, open)) =
                    workers.iter().min_by_key(|(_, open)| Arc::strong_count(open))
                else {
                    return;
                };
                let (shared, open) = (shared.clone(), open.clone());
                let caller = Arc::new(hosts.caller(accepted.host(), account.clone()));
                let task = worker.spawn(lifecycle.connections.track_future(async move {
                    let _open = open;
                    if let Ok(stream) = accepted.adopt() {
                        let io = Socket::new(stream, caller.account.clone());
                        protocol(Connection { io, caller }, shared).await;
                    }
                }));
                let _ = account.task.set(task.abort_handle());
            }
        }
    }
}
