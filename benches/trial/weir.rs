//! Weir as the guard: the real engine, on a clock that the run moves.

use std::time::Duration;

use weir::{Call, Clock, Descriptor, Engine, Load, ManualClock, Outcome, Policy, Settings};

use super::run::{Client, End, Guard};
use super::scenario::Scenario;

const START: Duration = Duration::from_secs(1_800_000_003);

/// Far above any backend's capacity, as an operator who does not know it would write.
const RATES: &str = "min_rate: 0.01, max_rate: 10000";
/// The latency target, in service times.
const TARGET: f64 = 3.0;

pub struct Weir {
    signal: &'static str,
    /// The controller's keys besides its name.
    controller: String,
    sidecars: Vec<Engine>,
    clock: ManualClock,
}

impl Weir {
    pub fn new(scenario: &Scenario, signal: &'static str) -> Self {
        let controller = match signal {
            "in_flight" => format!("signal: {signal}"),
            "latency" => {
                let micros = (1e6 * TARGET * scenario.service).round();
                format!("signal: {signal}, target: {micros}us, {RATES}")
            }
            _ => format!("signal: {signal}, {RATES}"),
        };
        let mut weir =
            Self { signal, controller, sidecars: Vec::new(), clock: ManualClock::at(START) };
        weir.sidecars = (0..scenario.sidecars).map(|_| weir.start()).collect();
        weir
    }

    fn start(&self) -> Engine {
        let limit = "limit: 1000000000, unit: day, controller: app";
        let policy = format!(
            "domain: d
controllers: [{{name: app, {}}}]
descriptors:
  - {{key: user, rate_limit: {{{limit}}}}}
  - {{key: critical, rate_limit: {{{limit}, priority: critical}}}}",
            self.controller
        );
        Engine::with(Policy::parse(&policy).unwrap(), Settings::default(), self.clock.clone())
    }

    fn advance(&self, now: f64) {
        let to = START + Duration::from_secs_f64(now);
        self.clock.advance(to.saturating_sub(Duration::from_micros(self.clock.now())));
    }
}

impl Guard for Weir {
    type Ticket = (usize, Option<String>);

    fn admit(&mut self, now: f64, client: Client, _: usize) -> Option<Self::Ticket> {
        self.advance(now);
        let (key, user) =
            (if client.critical { "critical" } else { "user" }, client.user.to_le_bytes());
        let call = Call::new("d").descriptor(Descriptor::new(key, &user));
        let decision = self.sidecars[client.sidecar].decide(&call).unwrap();
        decision.admitted.then_some((client.sidecar, decision.lease))
    }

    fn end(&mut self, now: f64, (sidecar, lease): Self::Ticket, end: End) {
        self.advance(now);
        let engine = &self.sidecars[sidecar];
        match self.signal {
            "in_flight" => _ = engine.release_as(lease.unwrap(), outcome(end)),
            "utilization" => {}
            _ => sample(engine, end),
        }
    }

    fn second(&mut self, now: f64, utilization: f64) {
        self.advance(now);
        let load = Load { utilization: Some(utilization), ..Load::default() };
        for engine in &self.sidecars {
            if self.signal == "utilization" {
                engine.report("d", "app", "backend", &load).unwrap();
            }
            engine.tick();
        }
    }

    fn restart(&mut self, now: f64) {
        self.advance(now);
        self.sidecars = self.sidecars.iter().map(|_| self.start()).collect();
    }
}

fn outcome(end: End) -> Outcome {
    match end {
        End::Ok(_) => Outcome::Ok,
        End::Failed(_) => Outcome::Failed,
        End::HungUp => Outcome::Abandoned,
    }
}

/// Tells what Envoy would, as `examples/overload` wires it.
fn sample(engine: &Engine, end: End) {
    let micros = |seconds: f64| format!("{}us", (1e6 * seconds) as u64);
    let (latency, status, flags) = match end {
        End::Ok(latency) => (micros(latency), "200", "0"),
        End::Failed(latency) => (micros(latency), "503", "0"),
        End::HungUp => (String::new(), "0", "16384"),
    };
    let report = Descriptor::new("weir.report", "app")
        .entry("latency", &latency)
        .entry("status", status)
        .entry("flags", flags);
    engine.decide(&Call::new("d").descriptor(report)).unwrap();
}
