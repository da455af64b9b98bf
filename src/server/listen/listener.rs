use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs, io};

use anyhow::Context;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream, lookup_host};

use crate::net::{Address, Io};

/// What to do about a port that is in use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ports {
    /// The start fails.
    Exclusive,
    /// As in envoyproxy/ratelimit: a new process may listen beside the old one, and the start does
    /// without the admin and metrics ports if another program has them.
    Shared,
}

const BACKLOG: u32 = 4_096;

/// A bound socket. It prints as the address that it really has.
pub(in crate::server) struct Listener {
    socket: Socket,
    address: Address,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// A new connection that belongs to no thread yet.
pub(super) enum Accepted {
    Tcp(std::net::TcpStream, IpAddr),
    Unix(std::os::unix::net::UnixStream),
}

impl Listener {
    pub async fn bind(address: &Address, purpose: &str, ports: Ports) -> anyhow::Result<Self> {
        match address {
            Address::Tcp(address) => Self::bind_tcp(address, ports).await,
            Address::Unix(path) => Self::bind_unix(path),
        }
        .with_context(|| format!("cannot listen for {purpose} on {address}"))
    }

    /// As Go does, it prefers a name's IPv4 address, and takes `0.0.0.0` and `::` alike to mean every
    /// interface of both families.
    async fn bind_tcp(address: &str, ports: Ports) -> io::Result<Self> {
        let address = lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
        let mut address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
        if address.ip().is_unspecified() {
            let has_ipv6 = TcpSocket::new_v6().is_ok();
            address.set_ip(if has_ipv6 {
                Ipv6Addr::UNSPECIFIED.into()
            } else {
                Ipv4Addr::UNSPECIFIED.into()
            });
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        if address.is_ipv6() {
            SockRef::from(&socket).set_only_v6(false)?;
        }
        socket.set_reuseaddr(true)?;
        // Asked for any port, the kernel could otherwise choose one that another process shares.
        socket.set_reuseport(ports == Ports::Shared && address.port() != 0)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        Ok(Self {
            address: Address::Tcp(listener.local_addr()?.to_string()),
            socket: Socket::Tcp(listener),
        })
    }

    fn bind_unix(path: &Path) -> io::Result<Self> {
        // A process that was killed leaves its socket behind. Anything else at the path stays.
        let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
        let refuses = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(refuses) {
            fs::remove_file(path)?;
        }
        Ok(Self {
            socket: Socket::Unix(UnixListener::bind(path)?),
            address: Address::Unix(path.into()),
        })
    }

    /// Whether only this machine can connect.
    pub fn is_local(&self) -> bool {
        match &self.socket {
            Socket::Tcp(listener) => {
                listener.local_addr().is_ok_and(|it| it.ip().to_canonical().is_loopback())
            }
            Socket::Unix(_) => true,
        }
    }

    /// The next connection. Failures pass, such as running out of file descriptors.
    pub(super) async fn accept(&self) -> Accepted {
        let mut logged = false;
        loop {
            match self.try_accept().await {
                Ok(accepted) => return accepted,
                Err(error) if !std::mem::replace(&mut logged, true) => {
                    tracing::warn!(address = %self, %error, "cannot accept a connection");
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    async fn try_accept(&self) -> io::Result<Accepted> {
        match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                Ok(Accepted::Tcp(stream.into_std()?, peer.ip().to_canonical()))
            }
            Socket::Unix(listener) => Ok(Accepted::Unix(listener.accept().await?.0.into_std()?)),
        }
    }
}

impl Accepted {
    pub fn host(&self) -> Option<IpAddr> {
        match self {
            Self::Tcp(_, host) => Some(*host),
            Self::Unix(_) => None,
        }
    }

    /// Registers the socket with this thread's runtime.
    pub fn adopt(self) -> io::Result<Box<dyn Io>> {
        Ok(match self {
            Self::Tcp(stream, _) => {
                stream.set_nodelay(true)?;
                Box::new(TcpStream::from_std(stream)?)
            }
            Self::Unix(stream) => Box::new(UnixStream::from_std(stream)?),
        })
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            let _ = fs::remove_file(path);
        }
    }
}
