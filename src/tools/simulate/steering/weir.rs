//! What stands in front of the simulated backend.

use std::ops::Range;
use std::time::Duration;

use crate::{Call, Descriptor, Engine, ManualClock, Policy, Settings};

#[derive(Clone, Copy)]
pub struct Load {
    pub utilization: f64,
    pub latency: f64,
    pub error_rate: f64,
}

pub struct Weir {
    engine: Engine,
    clock: ManualClock,
}

impl Weir {
    pub fn new(rates: &Range<f64>, tenants: usize, settings: &str) -> Self {
        let limit = if tenants > 1 { 1_000.0 } else { rates.end };
        let policy = format!(
            "domain: d
controllers: [{{name: c, min_rate: {}, max_rate: {}, {settings}}}]
descriptors: [{{key: k, rate_limit: {{algorithm: token_bucket, limit: {limit}, window: 1s, controller: c}}}}]",
            rates.start, rates.end
        );
        let clock = ManualClock::default();
        Self {
            engine: Engine::with(
                Policy::parse(&policy).unwrap(),
                Settings::default(),
                clock.clone(),
            ),
            clock,
        }
    }

    /// Many requests at once go as a few weighted calls, which keeps large scenarios quick.
    pub fn admit(&mut self, tenant: usize, count: u64) -> u64 {
        let (tenant, calls) = (tenant.to_string(), count.min(6));
        let costs = (0..calls).map(|index| (count + index) / calls);
        let call = |cost| Call::new("d").descriptor(Descriptor::new("k", &tenant)).cost(cost);
        costs.filter(|cost| self.engine.decide(&call(*cost)).unwrap().admitted).sum()
    }

    pub fn report(&mut self, reporter: usize, load: Load) {
        let Load { utilization, latency, error_rate } = load;
        let [utilization, latency_ms, error_rate] =
            [utilization, 1e3 * latency, error_rate].map(Some);
        let load = crate::Load { utilization, latency_ms, error_rate, load: None };
        self.engine.report("d", "c", &reporter.to_string(), &load).unwrap();
    }

    pub fn wait(&mut self, seconds: f64) {
        self.clock.advance(Duration::from_millis((seconds * 1e3).round() as u64));
        self.engine.tick();
    }
}
