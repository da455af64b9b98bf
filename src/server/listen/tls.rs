use std::io;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;

use crate::net::{Io, tls::ServerTls};

/// The listener's TLS. A new configuration is built whole, and only then put in force.
pub(in crate::server) struct Tls {
    pub settings: ServerTls,
    config: ArcSwap<ServerConfig>,
}

impl Tls {
    pub fn load(settings: ServerTls) -> anyhow::Result<Self> {
        Ok(Self { config: settings.load()?.into(), settings })
    }

    pub fn reload(&self) -> anyhow::Result<()> {
        self.settings.load().map(|config| self.config.store(config))
    }

    pub async fn accept(&self, io: Box<dyn Io>) -> io::Result<Box<dyn Io>> {
        let stream = TlsAcceptor::from(self.config.load_full()).accept(io).await?;
        if !self.settings.accepts(stream.get_ref().1.peer_certificates()) {
            return Err(io::Error::other("the client's certificate has none of the allowed names"));
        }
        Ok(Box::new(stream))
    }
}
