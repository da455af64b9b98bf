//! The library, through its public API alone.

mod admin;
mod cancellation;
mod engine;
mod grpc;
mod guard;
mod in_flight;
mod layer;
mod outages;
mod sharing;
mod upkeep;

use std::time::Duration;

use weir::{Call, Descriptor, OverrideTarget, Policy, RateLimiter, RateLimiterBuilder};

use crate::support::redis::Redis;
use crate::support::{eventually, user_policy};

const HOUR: Duration = Duration::from_secs(3_600);
/// Its lease outlasts any test, so only a release frees it.
const ONE_AT_ONCE: &str = "algorithm: concurrency, limit: 1, lease: 1h";
const TWO_A_DAY: &str = "algorithm: sliding_log, limit: 2, window: 24h";

/// Where a test's limiters count.
enum Store {
    Memory,
    Redis(Redis),
}

impl Store {
    fn redis() -> Self {
        Self::Redis(Redis::start(""))
    }

    fn builder(&self, policy: &str) -> RateLimiterBuilder {
        let builder = RateLimiter::builder(Policy::parse(policy).unwrap());
        match self {
            Self::Memory => builder,
            Self::Redis(redis) => builder.redis(redis.url()),
        }
    }

    /// With one limit, for the key `user`.
    async fn limiter(&self, limit: &str) -> RateLimiter {
        self.builder(&user_policy(limit)).start().await.unwrap()
    }
}

/// Makes two tests of each `async fn(Store)`: one in memory, and one on Redis.
macro_rules! on_each_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::library::Store;

            #[tokio::test]
            async fn in_memory() {
                super::$test(Store::Memory).await;
            }

            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn on_redis() {
                super::$test(Store::redis()).await;
            }
        }
    )*};
}
use on_each_store;

async fn limiter_on(redis: &Redis, limit: &str) -> RateLimiter {
    Store::Memory.builder(&user_policy(limit)).redis(redis.url()).start().await.unwrap()
}

fn user(name: &str) -> Call<'_> {
    Call::new("test").descriptor(Descriptor::new("user", name))
}

fn target(name: &str) -> OverrideTarget {
    OverrideTarget::new("test", [("user", name)])
}

async fn admits(limiter: &RateLimiter, name: &str) -> bool {
    limiter.admit(&user(name)).await.unwrap().admitted
}

/// How many of so many calls are admitted.
async fn admitted(limiter: &RateLimiter, name: &str, calls: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..calls {
        admitted += usize::from(admits(limiter, name).await);
    }
    admitted
}

/// On Redis, this is Redis's own count, and never the copy for outages.
async fn used(limiter: &RateLimiter, name: &str) -> u64 {
    limiter.usage(&user(name)).await.unwrap().descriptors[0].limits[0].used
}

async fn until_used(limiter: &RateLimiter, name: &str, count: u64) {
    eventually(&format!("{name} has used {count}"), async || {
        let usage = limiter.usage(&user(name)).await;
        usage.is_ok_and(|usage| usage.descriptors[0].limits[0].used == count)
    })
    .await;
}
