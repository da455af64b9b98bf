use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io};

use tokio::net::{TcpStream, UnixStream};

use super::Io;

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
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
            Self::Unix(path) => Box::new(UnixStream::connect(path).await?),
        })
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
