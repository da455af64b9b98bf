//! An HTTP server with a pool of workers and an unbounded queue. It knows nothing of Weir.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore};

/// How many requests one worker serves in a second.
const PER_WORKER: u32 = 10;

pub struct Backend {
    pub port: u16,
    pool: Arc<Pool>,
}

struct Pool {
    workers: Semaphore,
    size: AtomicU32,
    wanted: AtomicU32,
}

impl Backend {
    pub async fn start(capacity: u32) -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let size = capacity / PER_WORKER;
        let pool = Arc::new(Pool {
            workers: Semaphore::new(size as usize),
            size: size.into(),
            wanted: size.into(),
        });
        let backend = Self { port: listener.local_addr()?.port(), pool: pool.clone() };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let pool = pool.clone();
                // The work has its own task, and so goes on after its caller has given up.
                let service = service_fn(move |_| tokio::spawn(pool.clone().work()));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(backend)
    }

    /// Capacity can only fall.
    pub fn set_capacity(&self, capacity: u32) {
        self.pool.wanted.store(capacity / PER_WORKER, Relaxed);
    }
}

impl Pool {
    async fn work(self: Arc<Self>) -> http::Response<String> {
        if let Ok(worker) = self.workers.acquire().await {
            tokio::time::sleep(Duration::from_secs(1) / PER_WORKER).await;
            if self.size.load(Relaxed) > self.wanted.load(Relaxed) {
                self.size.fetch_sub(1, Relaxed);
                worker.forget();
            }
        }
        http::Response::new("done\n".into())
    }
}
