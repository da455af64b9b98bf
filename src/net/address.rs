use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io};

use futures_util::future::select_ok;
use tokio::net::{TcpStream, UnixStream, lookup_host};

use super::Io;
use super::tls::{ClientTls, Protocol};

/// `HOST:PORT` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(String),
    Unix(PathBuf),
}

impl Address {
    pub fn authority(&self) -> &str {
        if let Self::Tcp(address) = self { address } else { "localhost" }
    }

    pub fn host(&self) -> &str {
        match self {
            Self::Tcp(address) => {
                address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']))
            }
            Self::Unix(_) => "localhost",
        }
    }

    pub async fn connect(&self) -> io::Result<Box<dyn Io>> {
        Ok(match self {
            Self::Tcp(address) => {
                // All at once, since one family of addresses may lead nowhere, and never say so.
                let attempts: Vec<_> = lookup_host(address)
                    .await?
                    .map(|it| Box::pin(TcpStream::connect(it)))
                    .collect();
                attempts.first().ok_or(io::ErrorKind::AddrNotAvailable)?;
                let (stream, _) = select_ok(attempts).await?;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
            Self::Unix(path) => Box::new(UnixStream::connect(path).await?),
        })
    }

    pub async fn connect_with(
        &self,
        tls: Option<&ClientTls>,
        protocol: Protocol,
    ) -> io::Result<Box<dyn Io>> {
        let io = self.connect().await?;
        let Some(tls) = tls else { return Ok(io) };
        tls.handshake(io, self.host(), protocol).await
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = text.strip_prefix("unix://").or_else(|| text.strip_prefix("unix:"));
        match (path, text.rsplit_once(':')) {
            (Some(path), _) if !path.is_empty() => Ok(Self::Unix(path.into())),
            (None, Some((host, port)))
                if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
            {
                Ok(Self::Tcp(text.into()))
            }
            _ => Err("write HOST:PORT, such as 127.0.0.1:8081 or [::]:8081, or unix:PATH"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => f.write_str(address),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
