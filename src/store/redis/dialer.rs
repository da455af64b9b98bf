//! Opens connections to one Redis server.

use std::io;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisConnectionInfo, RedisResult};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::config::{Endpoint, Login};
use crate::net::Io;
use crate::net::tls::{ClientTls, Protocol, TlsFailure};

/// A server that has not answered for this long is making no progress.
pub(crate) const STALL: Duration = Duration::from_millis(500);
const DIAL_TIMEOUT: Duration = Duration::from_secs(1);

/// How to open a connection to one server.
pub(super) struct Dialer {
    pub endpoint: Endpoint,
    pub login: Login,
    pub database: i64,
    pub tls: Option<ClientTls>,
    pub stall: Duration,
}

impl Dialer {
    pub async fn dial(&self) -> RedisResult<MultiplexedConnection> {
        let mut settings =
            RedisConnectionInfo::default().set_db(self.database).set_skip_set_lib_name();
        if let Some(user) = &self.login.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &self.login.password {
            settings = settings.set_password(password);
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(self.stall));
        let open = async {
            MultiplexedConnection::new_with_config(&settings, self.connect().await?, config).await
        };
        let (connection, driver) = timeout(DIAL_TIMEOUT, open).await.map_err(io::Error::from)??;
        // It ends when the connection's last clone is dropped.
        tokio::spawn(driver);
        Ok(connection)
    }

    /// Whether TLS works, or None if the server cannot be reached to find out.
    pub async fn try_tls(&self) -> Option<anyhow::Result<()>> {
        let ping = async |stream: io::Result<Box<dyn Io>>| {
            let mut stream = stream?;
            // In TLS 1.3 a server refuses our certificate after the handshake, in place of a reply.
            let _ = stream.write_all(b"PING\r\n").await;
            stream.read_u8().await
        };
        match timeout(DIAL_TIMEOUT, async { ping(self.connect().await).await }).await {
            Ok(Ok(_)) => Some(Ok(())),
            Ok(Err(error)) => TlsFailure::of(&error).map(|failure| Err(failure.into())),
            // Redis without TLS takes the handshake for an unfinished command, and waits.
            Err(_) => {
                let plain = async { ping(self.endpoint.address().connect().await).await };
                matches!(timeout(STALL, plain).await, Ok(Ok(b'+' | b'-')))
                    .then(|| Err(anyhow::anyhow!("it answers without TLS on this port")))
            }
        }
    }

    async fn connect(&self) -> io::Result<Box<dyn Io>> {
        let tls = self.tls.as_ref().filter(|_| matches!(self.endpoint, Endpoint::Tcp(..)));
        self.endpoint.address().connect_with(tls, Protocol::Other).await
    }
}
