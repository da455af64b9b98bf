use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tonic::transport::Endpoint;
use tower::util::ServiceFn;

use super::tls::{ClientTls, Protocol};
use super::{Address, Io};

/// A server, and how to talk to it.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub address: Address,
    pub tls: Option<ClientTls>,
    /// How long a call waits.
    pub timeout: Duration,
}

type Connecting = BoxFuture<'static, Result<TokioIo<Box<dyn Io>>>>;

impl Target {
    /// A stream for gRPC.
    pub async fn connect(&self) -> Result<Box<dyn Io>> {
        Ok(self.address.connect_with(self.tls.as_ref(), Protocol::Grpc).await?)
    }

    /// For tonic, which leaves TLS to the [`connector`](Self::connector).
    pub fn endpoint(&self) -> Result<Endpoint> {
        let url = |scheme| format!("{scheme}://{}", self.address.authority());
        let origin = url(if self.tls.is_some() { "https" } else { "http" }).parse()?;
        Ok(Endpoint::from_shared(url("http"))?.origin(origin).connect_timeout(self.timeout))
    }

    /// For tonic and hyper.
    pub fn connector(
        &self,
        protocol: Protocol,
    ) -> ServiceFn<impl Fn(Uri) -> Connecting + Clone + use<>> {
        let target = self.clone();
        tower::service_fn(move |_| -> Connecting {
            let Self { address, tls, .. } = target.clone();
            Box::pin(async move {
                Ok(TokioIo::new(address.connect_with(tls.as_ref(), protocol).await?))
            })
        })
    }
}

impl Connection for Box<dyn Io> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
