use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use weir::policy::{Options, Source};
use weir::{Call, Decision, Descriptor, Engine, ManualClock, Policy, Settings, Standing};

use super::{policy, redis::with_other_store, user_policy};

/// 2027-01-04 00:00 UTC, a Monday, and a boundary of every window up to a day.
pub const START: Duration = Duration::from_secs(1_799_020_800);

/// An engine on a clock that the test moves.
pub struct Rig {
    pub engine: Engine,
    pub clock: ManualClock,
    /// An engine on Redis needs one.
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

    pub fn with(yaml: &str, settings: Settings, options: Options) -> Self {
        let in_memory = || Self::in_memory(yaml, settings.clone(), options);
        with_other_store(|url, prefix| in_memory().shared(url, prefix)).unwrap_or_else(in_memory)
    }

    pub fn on_redis(yaml: &str, url: &str) -> Self {
        Self::on_redis_under(yaml, url, &fastrand::u64(..).to_string())
    }

    pub fn on_redis_under(yaml: &str, url: &str, prefix: &str) -> Self {
        Self::in_memory(yaml, Settings::default(), Options::default()).shared(url, prefix)
    }

    pub fn around(engine: Engine, clock: ManualClock) -> Self {
        Self { engine, clock, runtime: None }
    }

    fn shared(self, url: &str, prefix: &str) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let engine = runtime.block_on(self.engine.share_with_own_clock(url, prefix)).unwrap();
        Self { engine, clock: self.clock, runtime: Some(runtime) }
    }

    pub fn in_memory(yaml: &str, settings: Settings, options: Options) -> Self {
        let sources = [Source { name: "test".into(), text: yaml.into() }];
        let policy = Policy::from_sources(&sources, options).unwrap_or_else(|it| panic!("{it}"));
        let clock = ManualClock::at(START);
        Self::around(Engine::with(policy, settings, clock.clone()), clock)
    }

    pub fn change_limit(&self, limit: &str) {
        self.engine.set_policy(Policy::parse(&user_policy(limit)).unwrap());
    }

    pub fn advance(&self, seconds: f64) {
        self.clock.advance(Duration::from_micros((seconds * 1e6).round() as u64));
    }

    pub fn decide(&self, call: &Call) -> Decision {
        let Some(runtime) = &self.runtime else { return self.engine.decide(call).unwrap() };
        let decision = runtime.block_on(self.engine.decide_anywhere(call)).unwrap();
        assert_eq!(self.engine.store_fallbacks(), 0, "Redis did not answer {call:?}");
        decision
    }

    pub fn release(&self, lease: &str) -> bool {
        let Some(runtime) = &self.runtime else { return self.engine.release(lease) };
        runtime.block_on(self.engine.release_anywhere(lease.as_bytes(), None))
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
