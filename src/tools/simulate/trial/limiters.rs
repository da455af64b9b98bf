//! What stands in front of the simulated backend: Weir, or a rival.

use std::time::Duration;

use super::scenario::{Limiter, Load, Scenario};
use crate::{Call, Descriptor, Engine, ManualClock, Policy, Settings};

pub struct Weir {
    engine: Engine,
    clock: ManualClock,
}

impl Weir {
    pub fn new(scenario: &Scenario, settings: &str) -> Self {
        let limit = if scenario.tenants > 1 { 1_000.0 } else { scenario.rates.end };
        let policy = format!(
            "domain: d
controllers: [{{name: c, min_rate: {}, max_rate: {}, {settings}}}]
descriptors: [{{key: k, rate_limit: {{algorithm: token_bucket, limit: {limit}, window: 1s, controller: c}}}}]",
            scenario.rates.start, scenario.rates.end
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
}

impl Limiter for Weir {
    /// Many requests at once go as a few weighted calls, which keeps large scenarios quick.
    fn admit(&mut self, tenant: usize, count: u64) -> u64 {
        let (tenant, calls) = (tenant.to_string(), count.min(6));
        let costs = (0..calls).map(|index| (count + index) / calls);
        let call = |cost| Call::new("d").descriptor(Descriptor::new("k", &tenant)).cost(cost);
        costs.filter(|cost| self.engine.decide(&call(*cost)).unwrap().admitted).sum()
    }

    fn report(&mut self, reporter: usize, load: Load) {
        let Load { utilization, latency, error_rate } = load;
        let [utilization, latency_ms, error_rate] =
            [utilization, 1e3 * latency, error_rate].map(Some);
        let load = crate::Load { utilization, latency_ms, error_rate, load: None };
        self.engine.report("d", "c", &reporter.to_string(), &load).unwrap();
    }

    fn wait(&mut self, seconds: f64) {
        self.clock.advance(Duration::from_millis((seconds * 1e3).round() as u64));
        self.engine.tick();
    }
}

/// Adds 60 a second while the rate is half used, and cuts a tenth from what it admitted when
/// utilization is above 0.95.
pub struct Aimd {
    rates: std::ops::Range<f64>,
    rate: f64,
    allowance: f64,
    admitted: f64,
    elapsed: f64,
    reports: Vec<f64>,
}

impl Aimd {
    pub fn new(scenario: &Scenario) -> Self {
        let rates = scenario.rates.clone();
        Self {
            rate: rates.end,
            rates,
            allowance: 0.0,
            admitted: 0.0,
            elapsed: 0.0,
            reports: Vec::new(),
        }
    }
}

impl Limiter for Aimd {
    fn admit(&mut self, _: usize, count: u64) -> u64 {
        let admitted = self.allowance.floor().min(count as f64);
        (self.allowance, self.admitted) = (self.allowance - admitted, self.admitted + admitted);
        admitted as u64
    }

    fn report(&mut self, _: usize, load: Load) {
        self.reports.push(load.utilization);
    }

    fn wait(&mut self, seconds: f64) {
        self.allowance = (self.allowance + self.rate * seconds).min(1.0 + self.rate / 10.0);
        self.elapsed += seconds;
        if self.elapsed > 0.999 {
            self.reports.sort_by(f64::total_cmp);
            let rate = match self.reports.get(self.reports.len() / 2) {
                Some(utilization) if *utilization > 0.95 => 0.9 * self.rate.min(self.admitted),
                Some(_) if self.admitted >= self.rate / 2.0 => self.rate + 60.0,
                _ => self.rate,
            };
            self.rate = rate.clamp(self.rates.start, self.rates.end);
            (self.elapsed, self.admitted, self.reports) = (0.0, 0.0, Vec::new());
        }
    }
}
