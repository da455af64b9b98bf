//! The engine as one of several replicas on Redis.

mod overrides;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::runtime::Handle;

use super::plan::{self, Matches, Plan, Purpose, Stage};
use super::{Attempt, Call, Decision, Engine, InvalidCall, lease};
use crate::store::redis::{Deployment, RedisConfig, RedisStore};
use crate::store::{OnStoreFailure, Op, Secret, SharedStore, random_bytes};
use crate::time::ClockExt;

/// How often replicas compare notes. A report to a follower reaches the law this much later.
const MEETING_PERIOD: Duration = Duration::from_millis(200);
/// How often they look for new masters and overrides.
const REFRESH_PERIOD: Duration = Duration::from_millis(500);

pub(super) struct Sharing {
    store: SharedStore,
    replica: String,
    /// The version of the overrides that this replica has.
    overrides_version: Mutex<String>,
}

/// How the shared store is doing.
#[derive(Serialize)]
pub(crate) struct StoreStatus {
    pub url: String,
    pub error: Option<String>,
    /// Calls that were answered without it.
    pub fallbacks: u64,
}

/// Redis did not answer an operator.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("Redis is not available: {0}")]
pub(crate) struct Unavailable(String);

impl Engine {
    /// Moves the counters to Redis. It need not be up yet.
    pub(crate) async fn share(self, config: RedisConfig, workers: &[Handle]) -> Self {
        let redis = RedisStore::new(config, workers, self.clock.clone(), false);
        self.share_through(redis).await
    }

    /// For tests: an engine whose scripts run on its own clock, and not on Redis's.
    #[doc(hidden)]
    pub async fn share_with_own_clock(self, url: &str, prefix: &str) -> anyhow::Result<Self> {
        let config =
            RedisConfig { main: Deployment::parse(url)?, per_second: None, prefix: prefix.into() };
        let redis = RedisStore::new(config, &[Handle::current()], self.clock.clone(), true);
        Ok(self.share_through(redis).await)
    }

    /// For tests: [`decide`](Self::decide) on either store.
    #[doc(hidden)]
    pub async fn decide_anywhere(&self, call: &Call<'_>) -> Result<Decision, InvalidCall> {
        call.check()?;
        self.release_anywhere_for(call).await;
        Ok(self.attempt_anywhere(call, Stage::Final).await.decided())
    }

    /// [`release`](Self::release) on either store.
    #[doc(hidden)]
    pub async fn release_anywhere(&self, lease: &[u8], patience: Option<Duration>) -> bool {
        let Some(sharing) = &self.sharing else { return self.release(lease) };
        let Some(mut ops) = lease::release_ops(lease, &self.secret) else { return false };
        if let Err(failure) = sharing.store.try_apply(&mut ops, &self.memory, patience).await {
            sharing.store.fall_back(&mut ops, failure, &self.memory, |_| OnStoreFailure::Local);
        }
        self.announce_release(&ops)
    }

    /// For tests: how many calls were answered without Redis.
    #[doc(hidden)]
    pub fn store_fallbacks(&self) -> u64 {
        self.store_status().map_or(0, |status| status.fallbacks)
    }

    pub(crate) fn store_status(&self) -> Option<StoreStatus> {
        let store = &self.sharing.as_ref()?.store;
        Some(StoreStatus {
            url: store.redis.url(),
            error: store.redis.trouble(),
            fallbacks: store.fallbacks.load(Relaxed),
        })
    }

    /// Keeps this replica in step with the others, for as long as it is polled.
    pub(crate) async fn keep_in_step(&self) {
        let Some(sharing) = &self.sharing else { return };
        tokio::join!(
            regularly(REFRESH_PERIOD, || sharing.store.redis.discover()),
            regularly(REFRESH_PERIOD, || self.pull_overrides(sharing)),
            regularly(MEETING_PERIOD, || self.meet(sharing)),
            regularly(10 * REFRESH_PERIOD, || async {
                sharing.store.forget_old_arrears(self.clock.time())
            }),
        );
    }

    async fn share_through(self, redis: RedisStore) -> Self {
        let replica = format!("{:016x}", u64::from_le_bytes(random_bytes()));
        let sharing = Sharing {
            store: SharedStore::new(redis),
            replica,
            overrides_version: Mutex::default(),
        };
        // All replicas must name a counter alike, even one that starts while Redis is down.
        let engine = Self { secret: Secret::NONE, sharing: Some(sharing), ..self };
        if let Some(sharing) = &engine.sharing {
            let prepare = async {
                sharing.store.redis.discover().await;
                tokio::join!(engine.pull_overrides(sharing), engine.meet(sharing));
            };
            let _ = tokio::time::timeout(REFRESH_PERIOD, prepare).await;
        }
        engine
    }

    pub(super) async fn release_anywhere_for(&self, call: &Call<'_>) {
        if call.leases().next().is_some() {
            Box::pin(join_all(
                call.leases().map(|lease| self.release_anywhere(lease, call.store_patience)),
            ))
            .await;
        }
    }

    pub(super) async fn attempt_anywhere(&self, call: &Call<'_>, mut stage: Stage) -> Attempt {
        let Some(Sharing { store, .. }) = &self.sharing else { return self.attempt(call, stage) };
        let regime = self.regime.load_full();
        let matches = Matches::of(call, &regime, &self.secret);
        let requested = plan::requested_limits(call, &matches);
        loop {
            let mut plan = Plan::new(&matches);
            plan.list_ops(call, &requested, &self.settings, &*self.clock);
            let tentative = plan.prepare_leases(call, stage, &self.lines, &self.lease_ids);
            if let Err(failure) =
                store.try_apply(&mut plan.ops, &self.memory, call.store_patience).await
            {
                store.fall_back(&mut plan.ops, failure, &self.memory, |index| {
                    match plan.purposes[index] {
                        Purpose::Limit { limit, size } => {
                            match limit.on_store_failure.unwrap_or(self.settings.on_store_failure) {
                                // It refuses either way, and Redis's return will not change that.
                                OnStoreFailure::Deny if size == 0 => OnStoreFailure::Local,
                                answer => answer,
                            }
                        }
                        Purpose::Share { .. } | Purpose::Total { .. } => OnStoreFailure::Local,
                    }
                });
            }
            match self.conclude(&mut plan, call, tentative) {
                Some(attempt) => return attempt,
                None => stage = Stage::Final,
            }
        }
    }

    /// Applies an operator's operations. A guess from memory would mislead here.
    pub(super) async fn apply_or_fail(&self, ops: &mut [Op<'_>]) -> Result<(), Unavailable> {
        let Some(Sharing { store, .. }) = &self.sharing else {
            self.memory.apply(ops);
            return Ok(());
        };
        let reason = |_| {
            Unavailable(
                store
                    .redis
                    .trouble()
                    .unwrap_or("it is slow, or a key holds a foreign value".into()),
            )
        };
        store.try_apply(ops, &self.memory, None).await.map_err(reason)
    }

    async fn meet(&self, Sharing { store, replica, .. }: &Sharing) {
        let regime = self.regime.load_full();
        let meetings = regime.controllers.iter().map(|controller| async move {
            let (news, ruling) = controller.start_sync(replica);
            match store.redis.meet(controller.spec.tag, replica, &news, &ruling).await {
                Ok(meeting) => controller.finish_sync(
                    meeting.leads,
                    &meeting.decision,
                    &meeting.news,
                    self.clock.time(),
                ),
                Err(_) => controller.sync_failed(self.clock.time()),
            }
        });
        join_all(meetings).await;
    }
}

async fn regularly<F: Future>(period: Duration, work: impl Fn() -> F) {
    loop {
        tokio::time::sleep(period).await;
        work().await;
    }
}
