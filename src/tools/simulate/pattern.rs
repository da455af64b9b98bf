//! Built-in traffic, scaled to the limit that it meets.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::Simulation;
use crate::control::Spec;
use crate::policy::{Limit, Policy, Rule, Selector};
use crate::time::{Period, UnixTime};
use crate::{Call, Descriptor, Entry};

const WINDOWS: u64 = 6;
const STEPS_PER_WINDOW: u64 = 1_000;
const MAX_LIMIT: u64 = 1_000_000;
const OVERLOAD_SECONDS: u64 = 120;
/// For a controller that has no `max_rate`.
const OVERLOAD_RATE: f64 = 1_000.0;
const MAX_OVERLOAD_RATE: f64 = 100_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Pattern {
    /// One and a half times the limit, evenly
    Steady,
    /// Half the limit, and a burst of twice the limit in every other window
    Burst,
    /// Twice the limit, in a tenth of a window on either side of a window's end
    Boundary,
    /// From nothing to three times the limit
    Ramp,
    /// A controller's max_rate or 1,000 a second, for a backend that can serve half of it and then a quarter
    Overload,
}

/// The rule that a pattern is aimed at.
struct Target {
    /// A key for each level, with the value that its rule needs, if any.
    levels: Vec<(String, Option<String>)>,
    limit: Limit,
    controller: Option<Spec>,
}

impl Pattern {
    /// The multiple of the limit's rate that is offered, so many windows after the start.
    fn intensity(self, windows: f64) -> f64 {
        match self {
            Self::Steady | Self::Overload => 1.5,
            Self::Burst if (1.4..1.5).contains(&(windows % 2.0)) => 20.0,
            Self::Burst => 0.5,
            Self::Boundary if (2.9..3.1).contains(&windows) => 10.0,
            Self::Boundary => 0.0,
            Self::Ramp => 3.0 * windows / WINDOWS as f64,
        }
    }
}

impl Simulation {
    /// Aims a pattern at `rule`, or else at the first that suits it. Returns what it did, in words.
    pub fn play(&mut self, pattern: Pattern, rule: Option<&str>) -> Result<String> {
        let lane = self.lanes.first().context("there is no policy")?;
        let target = lane
            .engine
            .0
            .core
            .with_policy(|policy| Target::find(policy, &self.domain, pattern, rule))?;
        self.dated = false;
        match target.controller.as_ref().filter(|_| pattern == Pattern::Overload) {
            Some(controller) => self.overload(&target, controller),
            None => self.shape(&target, pattern),
        }
    }

    fn shape(&mut self, target: &Target, pattern: Pattern) -> Result<String> {
        let Limit { size, window, .. } = target.limit;
        ensure!(size <= MAX_LIMIT, "patterns are for limits of up to {MAX_LIMIT}; replay a log");
        let (start, domain) = (UnixTime::EPOCH + window * 2, self.domain.clone());
        let call = target.call(&domain, "client");
        // A small limit has too few hits for a fine timeline.
        self.start(start, (window / size.clamp(1, 10)).max(Period::MICROSECOND));
        let time = |step: f64| {
            let micros = step * window.as_micros() as f64 / STEPS_PER_WINDOW as f64;
            start + Period::from_micros(micros as u64)
        };
        let mut owed = 0.5;
        for step in 0..WINDOWS * STEPS_PER_WINDOW {
            let intensity = pattern.intensity((step as f64 + 0.5) / STEPS_PER_WINDOW as f64);
            owed += intensity * size.max(1) as f64 / STEPS_PER_WINDOW as f64;
            for request in 0..owed as u64 {
                self.request(time(step as f64 + request as f64 / owed.floor()), &call)?;
            }
            owed = owed.fract();
        }
        for lane in &mut self.lanes {
            lane.outcome.timeline.at(start + window * WINDOWS - Period::MICROSECOND);
        }
        Ok(format!("{pattern:?} traffic from one client, against {size} per {window}"))
    }

    fn overload(&mut self, target: &Target, controller: &Spec) -> Result<String> {
        let demand = if controller.bounds_rate() { controller.max_rate } else { OVERLOAD_RATE };
        ensure!(
            demand <= MAX_OVERLOAD_RATE,
            "overload needs a max_rate of up to {MAX_OVERLOAD_RATE}"
        );
        // Enough clients that none meets its own limit.
        let own_rate = target.limit.window.rate_of(target.limit.size.max(1));
        let clients = (2.0 * demand / own_rate).ceil().clamp(10.0, 100_000.0) as u64;
        let (domain, start) = (self.domain.clone(), UnixTime::EPOCH + Period::SECOND);
        self.start(start, Period::SECOND);
        let mut sent = 0;
        for second in 1..=OVERLOAD_SECONDS {
            let capacity = demand / if second <= OVERLOAD_SECONDS / 2 { 2.0 } else { 4.0 };
            for lane in &mut self.lanes {
                lane.backend.get_or_insert_default().capacity = capacity;
            }
            while (sent as f64) < demand * second as f64 {
                let (client, at) = (format!("client{}", sent % clients), sent as f64 / demand);
                let at = start + Period::from_micros((at * 1e6) as u64);
                self.request(at, &target.call(&domain, &client))?;
                sent += 1;
            }
            let now = start + Period::SECOND * second - Period::MICROSECOND;
            self.advance(now);
            for lane in &mut self.lanes {
                let load = lane.backend.as_mut().map(|backend| backend.load(now));
                if let Some(load) = load.filter(|_| !controller.bounds_in_flight()) {
                    lane.engine.report(&domain, &controller.name, "", &load)?;
                }
            }
        }
        Ok(format!(
            "{demand} requests a second from {clients} clients who wait 1 s, for a backend that serves {}, and {} after a minute",
            demand / 2.0,
            demand / 4.0
        ))
    }
}

/// A value that a rule matches, unless it matches any.
fn example(selector: &Selector) -> Option<String> {
    match selector {
        Selector::Exact(value) => Some(value.to_string()),
        Selector::Ranges(ranges) => ranges.first().map(|range| range.addr().to_string()),
        Selector::Wildcard(pattern) => Some(pattern.as_str().replace('*', "x")),
        Selector::Any => None,
    }
}

impl Target {
    fn find(policy: &Policy, domain: &str, pattern: Pattern, name: Option<&str>) -> Result<Self> {
        let overload = pattern == Pattern::Overload;
        let suits =
            |limit: &&Limit| !limit.window.is_zero() && (!overload || limit.controller.is_some());
        let (mut found, mut examples) = (None, HashMap::new());
        let mut consider = |rule: &Rule| {
            examples.insert(rule.path.id, example(&rule.selector));
            if found.is_none() && name.is_none_or(|name| rule.path.to_string() == name) {
                found =
                    rule.limits.iter().find(suits).map(|limit| (rule.path.clone(), limit.clone()));
            }
        };
        policy.domain(domain.as_bytes()).iter().for_each(|it| it.rules.visit(&mut consider));
        let (path, limit) = found.with_context(|| {
            let wanted = if overload { "a limit with a controller" } else { "a rate limit" };
            let named = name.map_or(String::new(), |name| {
                format!(" `{name}` (write its whole path, as `weir explain` does)")
            });
            format!("the domain `{domain}` has no rule{named} that has {wanted}")
        })?;

        let levels = path
            .levels()
            .into_iter()
            .map(|level| (level.key.replace('*', "x"), examples.remove(&level.id).flatten()));
        let controller = limit.controller.map(|place| Spec::clone(&policy.controllers()[place]));
        Ok(Self { levels: levels.collect(), limit, controller })
    }

    fn call<'a>(&'a self, domain: &'a str, client: &'a str) -> Call<'a> {
        let entries = self.levels.iter().map(|(key, value)| Entry {
            key: key.as_bytes(),
            value: value.as_deref().unwrap_or(client).as_bytes(),
        });
        Call::new(domain).descriptor(Descriptor { entries: entries.collect(), ..<_>::default() })
    }
}
