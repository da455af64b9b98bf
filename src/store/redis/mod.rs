//! Counters in Redis, shared by replicas.
//!
//! A key is the prefix, `v1:`, one of 256 hash tags in braces, and the counter's 128 bits in base64.
//! Few tags let a cluster's calls share scripts, and still spread them over all nodes.

mod apply;
mod config;
mod dialer;
mod lane;
mod node;
mod opcodes;
mod peers;
mod routes;
mod script;

pub(crate) use config::{Deployment, Endpoint, Kind, Login};
pub(crate) use dialer::STALL;

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use redis::Cmd;
use smallvec::SmallVec;
use tokio::runtime::Handle;

use self::routes::Routes;
use super::{Failure, Key, Op, Peers, Receipt, RemoteStore, Store, StoreStatus};
use crate::time::{Clock, ClockExt, SystemClock, regularly};

pub(crate) const DEFAULT_PREFIX: &str = "weir:";
const MAX_PREFIX_BYTES: usize = 128;
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// How often it looks for new masters.
const DISCOVERY_PERIOD: Duration = Duration::from_millis(500);
const SLOTS: u16 = 16_384;
/// For how long after a failure the store counts as unavailable.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct RedisConfig {
    pub main: Deployment,
    /// Takes the fixed windows of one second, as in envoyproxy/ratelimit.
    pub per_second: Option<Deployment>,
    pub prefix: String,
    /// No call waits longer for Redis, whatever its deadline.
    pub timeout: Duration,
    /// A server that has not answered for this long counts as down.
    pub stall: Duration,
}

pub(crate) struct RedisStore {
    /// The main deployment, then the one for windows of a second if there is one.
    routes: Vec<Routes>,
    shared: Arc<Shared>,
    timeout: Duration,
}

/// What all connections have in common.
struct Shared {
    /// With the format's version.
    prefix: Vec<u8>,
    clock: Arc<dyn Clock>,
    /// Scripts use `clock` in place of Redis's, for tests.
    lend_clock: bool,
    stall: Duration,
    last_failure: Mutex<Option<(Instant, String)>>,
}

impl RedisConfig {
    pub fn new(main: Deployment, prefix: &str) -> anyhow::Result<Self> {
        ensure!(
            prefix.len() <= MAX_PREFIX_BYTES,
            "the key prefix is longer than {MAX_PREFIX_BYTES} bytes"
        );
        ensure!(
            !prefix.contains(['{', '}']),
            "the key prefix has a brace, which would change how a cluster places keys"
        );
        Ok(Self {
            main,
            per_second: None,
            prefix: prefix.into(),
            timeout: DEFAULT_TIMEOUT,
            stall: STALL,
        })
    }

    /// Unusable files stop the start, and so does a server with which TLS fails: waiting would mend
    /// neither. An absent Redis does not.
    pub async fn check_tls(&self) -> anyhow::Result<()> {
        for routes in
            RedisStore::new(self.clone(), &[], Arc::new(SystemClock::default()), false).routes
        {
            routes.check_tls().await?;
        }
        Ok(())
    }
}

impl RedisStore {
    /// Calls from each of `workers` stay on its thread. Nothing works until [`connect`](Self::connect).
    pub fn new(
        config: RedisConfig,
        workers: &[Handle],
        clock: Arc<dyn Clock>,
        lend_clock: bool,
    ) -> Self {
        // With empty braces first, a cluster would ignore our tags and scatter a script's keys.
        let prefix = format!("{}v1:", config.prefix.replace("{}", "{_}")).into();
        let shared = Arc::new(Shared {
            prefix,
            clock,
            lend_clock,
            stall: config.stall,
            last_failure: Mutex::default(),
        });
        let deployments = [config.main].into_iter().chain(config.per_second);
        Self {
            routes: deployments
                .map(|it| Routes::new(it, shared.clone(), workers.to_vec()))
                .collect(),
            shared,
            timeout: config.timeout,
        }
    }

    /// Finds the masters, unless Redis is slow or down.
    pub async fn connect(&self) {
        let _ = tokio::time::timeout(DISCOVERY_PERIOD, self.discover()).await;
    }

    async fn log_outages(&self) {
        let mut was_up = None;
        loop {
            let (store, error) = (self.url(), self.trouble());
            match (was_up.replace(error.is_none()), error) {
                (None | Some(true), Some(error)) => {
                    tracing::error!(
                        store,
                        error,
                        "Redis is not available; limits follow on_store_failure"
                    )
                }
                (None | Some(false), None) => {
                    tracing::info!(store, "sharing counters through Redis")
                }
                _ => {}
            }
            tokio::time::sleep(DISCOVERY_PERIOD).await;
        }
    }

    /// Asks sentinels and clusters where the masters are now.
    async fn discover(&self) {
        for routes in &self.routes {
            routes.discover().await;
        }
    }

    /// The URL, without its passwords.
    fn url(&self) -> String {
        self.routes[0].deployment.to_string()
    }

    /// What is wrong, if anything is or just was.
    fn trouble(&self) -> Option<String> {
        let whole = self.routes.iter().all(Routes::is_whole);
        match &*self.shared.last_failure.lock() {
            Some((when, message)) if !whole || when.elapsed() < FAILURE_MEMORY => {
                Some(message.clone())
            }
            _ => (!whole).then(|| "some keys have no known master".into()),
        }
    }
}

impl Store for RedisStore {
    async fn apply<P: Copy + Send + Sync>(
        &self,
        ops: &mut [Op<'_, P>],
        timeout: Option<Duration>,
    ) -> Result<(), Failure> {
        let timeout = timeout.map_or(self.timeout, |it| it.min(self.timeout));
        let deadline = tokio::time::Instant::now() + timeout;
        let applied = self.apply_until(ops, deadline).await;
        if applied.is_err() && timeout == self.timeout && tokio::time::Instant::now() >= deadline {
            self.shared.note_failure(&self.url(), &format_args!("no answer in {timeout:?}"));
        }
        applied
    }

    fn apply_detached(&self, ops: &mut [Op<'static>]) {
        ops.chunks(1).for_each(|op| _ = self.submit(op));
    }

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }

    fn status(&self) -> Option<StoreStatus> {
        Some(StoreStatus { url: self.url(), error: self.trouble(), fallbacks: 0 })
    }

    async fn maintain(&self) {
        tokio::join!(regularly(DISCOVERY_PERIOD, || self.discover()), self.log_outages());
    }
}

impl RemoteStore for RedisStore {
    fn send(&self, op: Op<'static>) -> Receipt {
        let (_, replied, _) = self.submit(&[op]);
        Box::pin(async { matches!(replied.await, Ok(Ok(_) | Err(Failure::Foreign))) })
    }
}

impl Shared {
    fn key(&self, tag: u8, name: &[u8]) -> SmallVec<u8, 96> {
        let mut key = SmallVec::from(&self.prefix[..]);
        let [high, low] = tag_text(tag);
        key.extend_from_slice_copy(&[b'{', high, low, b'}']);
        key.extend_from_slice_copy(name);
        key
    }

    /// The cluster's slot for the keys of a tag. The first braces count, which may be the prefix's.
    fn slot(&self, tag: u8) -> u16 {
        let key = self.key(tag, b"");
        let inside = key.splitn(2, |byte| *byte == b'{').nth(1).unwrap_or_default();
        let hashed = inside.split(|byte| *byte == b'}').next().unwrap_or_default();
        crc16::State::<crc16::XMODEM>::calculate(hashed) % SLOTS
    }

    /// Completes a command that applies operations.
    fn with_operands(
        &self,
        mut command: Cmd,
        keys: impl Iterator<Item = Key>,
        calls: &[u8],
    ) -> Cmd {
        for key in keys {
            command.arg(&self.key(tag_of(key), &name_of(key))[..]);
        }
        command.arg(calls).arg(self.lend_clock.then(|| self.clock.time().as_micros()));
        command
    }

    fn note_failure(&self, endpoint: &dyn Display, error: &dyn Display) {
        *self.last_failure.lock() = Some((Instant::now(), format!("{endpoint}: {error}")));
    }
}

fn tag_of(key: Key) -> u8 {
    key.0[0] as u8
}

fn tag_text(tag: u8) -> [u8; 2] {
    [tag >> 4, tag & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

fn name_of(key: Key) -> [u8; 22] {
    let mut name = [0; 22];
    let _ = URL_SAFE_NO_PAD.encode_slice(key.to_bytes(), &mut name);
    name
}
