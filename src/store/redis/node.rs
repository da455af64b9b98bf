//! One Redis server, and the connections to it.

use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, RedisResult};
use tokio::sync::Mutex;

use super::dialer::Dialer;
use super::lane::Lane;
use crate::threads;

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
