use std::io;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;

use crate::net::Io;
use crate::net::tls::{ServerTls, TlsFailure};

const WARNING_PERIOD: Duration = Duration::from_secs(10);

/// The listener's TLS. A new configuration is built whole, and only then put in force.
pub(in crate::server) struct Tls {
    pub settings: ServerTls,
    config: ArcSwap<ServerConfig>,
    last_warning: Mutex<Option<Instant>>,
}

impl Tls {
    pub fn load(settings: ServerTls) -> anyhow::Result<Self> {
        Ok(Self { config: settings.load()?.into(), settings, last_warning: Mutex::default() })
    }

    pub fn reload(&self) -> anyhow::Result<()> {
        self.settings.load().map(|config| self.config.store(config))
    }

    pub async fn accept(&self, io: Box<dyn Io>) -> io::Result<Box<dyn Io>> {
        let stream = TlsAcceptor::from(self.config.load_full()).accept(io).await;
        let stream = stream.inspect_err(|error| {
            TlsFailure::of(error).filter(|it| !it.is_plain_text()).inspect(|it| self.warn(it));
        })?;
        if !self.settings.accepts(stream.get_ref().1.peer_certificates()) {
            let error = io::Error::other("the client's certificate has none of the allowed names");
            self.warn(&error);
            return Err(error);
        }
        Ok(Box::new(stream))
    }

    /// An Envoy that cannot connect admits every request, so this must not pass unseen.
    fn warn(&self, error: &dyn std::error::Error) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|it| it.elapsed() >= WARNING_PERIOD) {
            *last = Some(Instant::now());
            tracing::warn!("TLS with a client failed: {error}");
        }
    }
}
