use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::{policy, redis::with_other_store, user_policy};
use crate::limiter::{self, Limiter};
use crate::policy::{Options, Source};
use crate::store::redis::{Deployment, RedisConfig, RedisStore};
use crate::store::{AnyStore, Either, Fallback, MemoryStore, NaiveStore, Store};
use crate::{BadState, Call, Decision, Descriptor, ManualClock, Policy, Settings, Standing};

/// 2027-01-04 00:00 UTC, a Monday, and a boundary of every window up to a day.
pub const START: Duration = Duration::from_secs(1_799_020_800);

/// A limiter on a clock that the test moves.
pub struct Rig {
    pub limiter: Limiter<Either<AnyStore, NaiveStore>>,
    pub clock: ManualClock,
    /// A store that does not answer at once needs one.
    runtime: Option<Runtime>,
}

impl Rig {
    /// One limit for the key `user`.
    pub fn limit(limit: &str) -> Self {
        Self::with(&user_policy(limit), Settings::default(), Options::default())
    }

    pub fn rules(rules: &str) -> Self {
        Self::with(&policy(rules), Settings::default(), Options::default())
    }

    /// On the store that `WEIR_TEST_STORE` names: `redis`, `cluster` or `naive`. Without it, in memory.
    pub fn with(yaml: &str, settings: Settings, options: Options) -> Self {
        if std::env::var("WEIR_TEST_STORE").is_ok_and(|store| store == "naive") {
            let clock = ManualClock::at(START);
            let store = Either::Right(NaiveStore::new(clock.clone()));
            return Self::new(parse(yaml, options), settings, clock, store, Some(runtime()));
        }
        with_other_store(|url, prefix| {
            Self::shared(parse(yaml, options), settings.clone(), url, prefix)
        })
        .unwrap_or_else(|| Self::in_memory(yaml, settings, options))
    }

    pub fn on_redis(yaml: &str, url: &str) -> Self {
        Self::on_redis_under(yaml, url, &fastrand::u64(..).to_string())
    }

    pub fn on_redis_under(yaml: &str, url: &str, prefix: &str) -> Self {
        Self::shared(parse(yaml, Options::default()), Settings::default(), url, prefix)
    }

    pub fn in_memory(yaml: &str, settings: Settings, options: Options) -> Self {
        Self::on_clock(parse(yaml, options), settings, ManualClock::at(START))
    }

    pub fn on_clock(policy: Policy, settings: Settings, clock: ManualClock) -> Self {
        let memory = MemoryStore::new(settings.max_memory, Arc::new(clock.clone()));
        Self::new(policy, settings, clock, Either::Left(Either::Left(memory)), None)
    }

    pub fn restore(self, saved: &[u8]) -> Result<Self, BadState> {
        Ok(Self { limiter: self.limiter.restore(saved)?, ..self })
    }

    /// The scripts run on the rig's clock, and not on Redis's.
    fn shared(policy: Policy, settings: Settings, url: &str, prefix: &str) -> Self {
        let (runtime, clock) = (runtime(), ManualClock::at(START));
        let memory = MemoryStore::new(settings.max_memory, Arc::new(clock.clone()));
        let config = RedisConfig::new(Deployment::parse(url).unwrap(), prefix).unwrap();
        let redis = RedisStore::new(config, &[runtime.handle().clone()], memory.clock(), true);
        runtime.block_on(redis.connect());
        let store = Either::Left(Either::Right(Fallback::new(redis, memory)));
        let rig = Self::new(policy, settings, clock, store, Some(runtime));
        rig.finish(rig.limiter.catch_up());
        rig
    }

    fn new(
        policy: Policy,
        settings: Settings,
        clock: ManualClock,
        store: Either<AnyStore, NaiveStore>,
        runtime: Option<Runtime>,
    ) -> Self {
        Self {
            limiter: Limiter::new(policy, settings, Arc::new(clock.clone()), store),
            clock,
            runtime,
        }
    }

    pub fn finish<T>(&self, work: impl Future<Output = T>) -> T {
        match &self.runtime {
            Some(runtime) => runtime.block_on(work),
            None => limiter::now(work).expect("memory answers at once"),
        }
    }

    pub fn change_limit(&self, limit: &str) {
        self.limiter.core.set_policy(Policy::parse(&user_policy(limit)).unwrap());
    }

    pub fn advance(&self, seconds: f64) {
        self.clock.advance(Duration::from_micros((seconds * 1e6).round() as u64));
    }

    pub fn decide(&self, call: &Call) -> Decision {
        let Limiter { core, store, .. } = &self.limiter;
        let (active, mut decision) = (core.active(), Decision::default());
        self.finish(self.limiter.decide(call, &core.matches(call, &active), &mut decision))
            .unwrap();
        assert!(store.status().is_none_or(|it| it.fallbacks == 0), "Redis did not answer {call:?}");
        decision
    }

    pub fn release(&self, lease: &str) -> bool {
        self.finish(self.limiter.release(lease.as_bytes(), crate::Outcome::Ok, None)).was_open
    }

    /// Decides a call written as for [`call`].
    pub fn ask(&self, descriptors: &str) -> Decision {
        self.decide(&call(descriptors))
    }

    /// How many of `times` calls are admitted.
    pub fn admitted(&self, descriptors: &str, times: usize) -> usize {
        (0..times).filter(|_| self.ask(descriptors).admitted).count()
    }

    /// The standing of a call's first descriptor.
    pub fn standing(&self, descriptors: &str) -> Standing {
        self.ask(descriptors).statuses()[0].standing().expect("a limit applies").clone()
    }

    /// What is left for one descriptor, without charging it.
    pub fn remaining(&self, descriptor: &str) -> u64 {
        self.standing(&format!("{descriptor}#0")).remaining
    }
}

fn parse(yaml: &str, options: Options) -> Policy {
    let sources = [Source { name: "test".into(), text: yaml.into() }];
    Policy::from_sources(&sources, options).unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Reads descriptors such as `org=acme,user=ann site=all#5`. `#5` is a cost, and `#-5` a refund.
pub fn call(descriptors: &str) -> Call<'_> {
    descriptors.split(' ').map(descriptor).fold(Call::new("test"), Call::descriptor)
}

fn descriptor(text: &str) -> Descriptor<'_> {
    let (entries, cost) = text.split_once('#').unwrap_or((text, ""));
    let entries = entries.split(',').map(|entry| entry.split_once('=').unwrap());
    let descriptor = entries.fold(Descriptor::default(), |it, (key, value)| it.entry(key, value));
    match cost.strip_prefix('-') {
        Some(refund) => descriptor.cost(refund.parse().unwrap()).refund(),
        None if cost.is_empty() => descriptor,
        None => descriptor.cost(cost.parse().unwrap()),
    }
}
