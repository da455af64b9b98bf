use std::time::Duration;

use tokio_rustls::TlsConnector;

use super::{Address, Io, tls::ClientTls};

/// A gRPC server, and how to talk to it.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub address: Address,
    pub tls: Option<ClientTls>,
    /// How long a call waits.
    pub timeout: Duration,
}

impl Target {
    pub async fn connect(&self) -> anyhow::Result<Box<dyn Io>> {
        let io = self.address.connect().await?;
        let Some(tls) = &self.tls else { return Ok(io) };
        let name = tls.server_name.as_deref().unwrap_or(self.address.host()).to_owned();
        Ok(Box::new(TlsConnector::from(tls.load()?).connect(name.try_into()?, io).await?))
    }
}
