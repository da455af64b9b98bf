use std::sync::Arc;

use super::{RateLimiter, Running};
use crate::engine::Settings;
use crate::limiter::Limiter;
use crate::policy::Policy;
use crate::store::{AnyStore, MemoryStore};
use crate::time::{Clock, SystemClock};

/// Keeps a deadline from overflowing.
#[cfg(feature = "redis")]
const LONGEST_TIMEOUT: std::time::Duration = std::time::Duration::from_hours(24);

/// Sets up a [`RateLimiter`].
#[must_use]
pub struct RateLimiterBuilder {
    policy: Policy,
    settings: Settings,
    clock: Arc<dyn Clock>,
    #[cfg(feature = "redis")]
    redis: RedisOptions,
}

#[cfg(feature = "redis")]
#[derive(Default)]
struct RedisOptions {
    url: Option<String>,
    prefix: Option<String>,
    timeout: Option<std::time::Duration>,
}

/// Why a limiter cannot start. A Redis that is down is no reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl RateLimiterBuilder {
    pub(super) fn new(policy: Policy) -> Self {
        Self {
            policy,
            settings: Settings::default(),
            clock: Arc::new(SystemClock::default()),
            #[cfg(feature = "redis")]
            redis: RedisOptions::default(),
        }
    }

    /// Uses these settings in place of the defaults.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Counts in memory by this clock. Counters on Redis follow Redis's own.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Starts the limiter on the current Tokio runtime, which needs its timers enabled, and for Redis its
    /// I/O. The limiter's tasks and connections end with that runtime.
    pub async fn start(self) -> Result<RateLimiter, StartError> {
        let store = self.open_store().await?;
        let limiter = Arc::new(Limiter::new(self.policy, self.settings, self.clock, store));
        limiter.catch_up().await;
        let kept = limiter.clone();
        let upkeep = tokio::spawn(async move { kept.keep_up().await }).abort_handle();
        Ok(RateLimiter(Arc::new(Running { limiter, upkeep })))
    }

    async fn open_store(&self) -> Result<AnyStore, StartError> {
        let memory = MemoryStore::new(self.settings.max_memory, self.clock.clone());
        #[cfg(feature = "redis")]
        let memory = {
            let workers = [tokio::runtime::Handle::current()];
            let open = async { AnyStore::open(memory, self.redis.config()?, &workers).await };
            open.await.map_err(|error| StartError(format!("{error:#}")))?
        };
        Ok(memory)
    }
}

/// The URL is left out, since it may hold a password.
impl std::fmt::Debug for RateLimiterBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("RateLimiterBuilder")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "redis")]
impl RateLimiterBuilder {
    /// Shares counters, leases, overrides and controllers with every limiter and server that has the
    /// same Redis and prefix. It takes the URLs of the server's `--store`, and `memory` for no Redis.
    pub fn redis(mut self, url: impl Into<String>) -> Self {
        self.redis.url = Some(url.into());
        self
    }

    /// Begins each key in Redis with this, in place of the server's default.
    pub fn redis_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.redis.prefix = Some(prefix.into());
        self
    }

    /// How long a call waits for Redis before its limits follow `on_store_failure`. By default it waits
    /// for 1 s, or until Redis has been silent for 500 ms.
    pub fn redis_timeout(mut self, timeout: std::time::Duration) -> Self {
        self.redis.timeout = Some(timeout);
        self
    }
}

#[cfg(feature = "redis")]
impl RedisOptions {
    fn config(&self) -> anyhow::Result<Option<crate::store::redis::RedisConfig>> {
        use anyhow::Context;

        use crate::store::redis::{DEFAULT_PREFIX, Deployment, RedisConfig};

        let url = self.url.as_ref().filter(|url| !url.trim().eq_ignore_ascii_case("memory"));
        let Some(url) = url else { return Ok(None) };
        let main = Deployment::parse(url).context("the Redis URL is not valid")?;
        let config = RedisConfig::new(main, self.prefix.as_deref().unwrap_or(DEFAULT_PREFIX))?;
        let Some(timeout) = self.timeout.map(|it| it.min(LONGEST_TIMEOUT)) else {
            return Ok(Some(config));
        };
        anyhow::ensure!(!timeout.is_zero(), "the Redis timeout must be longer than zero");
        Ok(Some(RedisConfig { timeout, stall: config.stall.max(timeout), ..config }))
    }
}
