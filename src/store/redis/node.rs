//! One Redis server, and the connections to it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisConnectionInfo, RedisResult};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{sync::Mutex, time::timeout};

use super::config::{Endpoint, Login};
use super::lane::Lane;
use crate::net::Io;
use crate::net::tls::{ClientTls, Protocol, TlsFailure};
use crate::threads;

/// A server that has not answered for this long is making no progress.
pub(super) const STALL: Duration = Duration::from_millis(500);
const DIAL_TIMEOUT: Duration = Duration::from_secs(1);

/// How to open a connection to one server.
pub(super) struct Dialer {
    pub endpoint: Endpoint,
    pub login: Login,
    pub database: i64,
    pub tls: Option<ClientTls>,
}

pub(super) struct Node {
    pub dialer: Arc<Dialer>,
    /// One for each worker thread.
    pub lanes: Vec<Lane>,
    /// For all that is not a batch of calls.
    spare: Mutex<Option<MultiplexedConnection>>,
}

impl Node {
    pub fn new(dialer: Arc<Dialer>, lanes: Vec<Lane>) -> Arc<Self> {
        Arc::new(Self { dialer, lanes, spare: Mutex::default() })
    }

    pub fn lane(&self) -> &Lane {
        &self.lanes[threads::number() % self.lanes.len()]
    }

    /// Sends one command, once. After `ASK`, a cluster wants `asking` set.
    pub async fn query<T: FromRedisValue>(&self, command: Cmd, asking: bool) -> RedisResult<T> {
        let mut connection = match &mut *self.spare.lock().await {
            Some(open) => open.clone(),
            closed => closed.insert(self.dialer.dial().await?).clone(),
        };
        let mut pipeline = redis::pipe();
        asking.then(|| pipeline.cmd("ASKING"));
        pipeline.add_command(command);
        let reply = connection.send_packed_commands(&pipeline, asking.into(), 1).await;
        let reply = reply.and_then(|mut replies| replies.pop().unwrap_or_default().extract_error());
        if reply.as_ref().is_err_and(|error| error.code().is_none_or(|code| code == "READONLY")) {
            *self.spare.lock().await = None;
        }
        Ok(redis::from_redis_value(reply?)?)
    }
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
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(STALL));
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
