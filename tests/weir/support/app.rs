//! An application behind Envoy, which notes how many requests it has at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// `/N` answers after N milliseconds, `/503` with that status, and `/reset` not at all.
#[derive(Default)]
pub struct App {
    pub port: u16,
    pub open: AtomicUsize,
    pub most_open: AtomicUsize,
}

struct Open(Arc<App>);

impl App {
    pub async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let app = Arc::new(Self { port: listener.local_addr().unwrap().port(), ..Self::default() });
        let serving = app.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let app = serving.clone();
                let service = service_fn(move |request| {
                    app.clone().answer(request.uri().path()[1..].to_owned())
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        app
    }

    async fn answer(self: Arc<Self>, path: String) -> Result<http::Response<String>, &'static str> {
        self.most_open.fetch_max(self.open.fetch_add(1, SeqCst) + 1, SeqCst);
        let _open = Open(self);
        let status = match path.as_str() {
            "reset" => return Err("reset"),
            "503" => 503,
            millis => {
                (tokio::time::sleep(Duration::from_millis(millis.parse().unwrap())).await, 200).1
            }
        };
        let response = http::Response::builder().status(status);
        Ok(response
            .header("endpoint-load-metrics", "TEXT cpu_utilization=1.2,named_metrics.q=4")
            .body(path)
            .unwrap())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
    }
}
