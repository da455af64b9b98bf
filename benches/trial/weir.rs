//! Weir as the guard: the real engine, on a clock that the run moves.

use std::time::Duration;

use weir::{Call, Clock, Descriptor, Engine, ManualClock, Outcome, Policy, Settings};

use super::run::{Client, End, Guard};
use super::scenario::Scenario;

const START: Duration = Duration::from_secs(1_800_000_003);

pub struct Weir {
    /// The controller's keys besides its name.
    controller: String,
    sidecars: Vec<Engine>,
    clock: ManualClock,
}

impl Weir {
    pub fn new(scenario: &Scenario, controller: String) -> Self {
        let mut weir = Self { controller, sidecars: Vec::new(), clock: ManualClock::at(START) };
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
        let outcome = match end {
            End::Ok(_) => Outcome::Ok,
            End::Failed(_) => Outcome::Failed,
            End::HungUp => Outcome::Abandoned,
        };
        self.sidecars[sidecar].release_as(lease.unwrap(), outcome);
    }

    fn second(&mut self, now: f64, _: f64) {
        self.advance(now);
        self.sidecars.iter().for_each(|engine| _ = engine.tick());
    }

    fn restart(&mut self, now: f64) {
        self.advance(now);
        self.sidecars = self.sidecars.iter().map(|_| self.start()).collect();
    }
}
