//! One Redis server, and the connections to it.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, FromRedisValue};
use redis::{IntoConnectionInfo, RedisConnectionInfo, RedisError, RedisResult, TlsCertificates};
use tokio::sync::Mutex;

use super::config::{Endpoint, Login, RedisTls};
use super::lane::Lane;
use crate::{net::tls, threads};

/// A server that has not answered for this long is making no progress.
pub(super) const STALL: Duration = Duration::from_millis(500);

/// How to open a connection to one server.
pub(super) struct Dialer {
    pub endpoint: Endpoint,
    pub login: Login,
    pub database: i64,
    pub tls: Option<RedisTls>,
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
    /// Certificates are read afresh each time.
    pub async fn dial(&self) -> RedisResult<MultiplexedConnection> {
        let mut address = match (self.endpoint.clone(), &self.tls) {
            (Endpoint::Unix(path), _) => ConnectionAddr::Unix(path),
            (Endpoint::Tcp(host, port), None) => ConnectionAddr::Tcp(host, port),
            (Endpoint::Tcp(host, port), Some(_)) => {
                ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
            }
        };
        if let Some(RedisTls { files, any_host_name }) = &self.tls {
            let read = |path: &std::path::PathBuf| {
                tls::read(path).map_err(|error| std::io::Error::other(format!("{error:#}")))
            };
            let identity = files.identity.as_ref().map(|pair| {
                Ok::<_, RedisError>(ClientTlsConfig {
                    client_cert: read(&pair.certificate)?,
                    client_key: read(&pair.key)?,
                })
            });
            let certificates = TlsCertificates {
                client_tls: identity.transpose()?,
                root_cert: files.ca.as_ref().map(read).transpose()?,
            };
            address =
                Client::build_with_tls(address, certificates)?.get_connection_info().addr().clone();
            address.set_danger_accept_invalid_hostnames(*any_host_name);
        }
        let mut settings =
            RedisConnectionInfo::default().set_db(self.database).set_skip_set_lib_name();
        if let Some(user) = &self.login.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &self.login.password {
            settings = settings.set_password(password);
        }
        let info = address
            .into_connection_info()?
            .set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(2 * STALL))
            .set_response_timeout(Some(STALL));
        Client::open(info)?.get_multiplexed_async_connection_with_config(&config).await
    }
}
