//! Situations that a control law must cope with, and how it is scored.

use std::collections::VecDeque;
use std::ops::Range;

use fastrand::Rng;

use super::weir::{Load, Weir};
use crate::tools::simulate::backend::{Backend, STEPS_PER_SECOND, Work};

/// Arrivals come in this many parts in each step of the backend.
const PARTS: usize = 5;

#[derive(Clone)]
pub struct Scenario {
    pub seconds: usize,
    pub scored: Range<usize>,
    pub rates: Range<f64>,
    /// What capacity and demand are multiples of.
    pub scale: f64,
    pub capacity: fn(usize) -> f64,
    /// By second and tenant.
    pub demand: fn(usize, usize) -> f64,
    pub tenants: usize,
    pub reporters: usize,
    pub silent: Range<usize>,
    pub plant: Plant,
}

/// How the backend and its clients behave.
#[derive(Clone, Copy)]
pub struct Plant {
    /// Poisson arrivals in place of even ones.
    pub discrete: bool,
    /// Half of what is refused, rejected or late comes again in the next second.
    pub retries: bool,
    pub noise: f64,
    pub max_wait: f64,
    pub slows: bool,
    /// Seconds from the end of a second to its report.
    pub delay: usize,
    /// From the seconds' true utilizations, newest first, to the one that is reported.
    pub meter: fn(&VecDeque<f64>) -> f64,
}

pub const PLAIN: Plant = Plant {
    discrete: false,
    retries: false,
    noise: 0.05,
    max_wait: f64::INFINITY,
    slows: true,
    delay: 1,
    meter: |busy| busy[0],
};

const COLD: Scenario = Scenario {
    seconds: 120,
    scored: 0..120,
    rates: 10.0..3_000.0,
    scale: 1_000.0,
    capacity: |_| 1.0,
    demand: |_, _| 3.0,
    tenants: 1,
    reporters: 1,
    silent: 0..0,
    plant: PLAIN,
};
pub const HALVE: Scenario = Scenario {
    seconds: 360,
    scored: 0..360,
    capacity: |second| if second / 120 == 1 { 0.5 } else { 1.0 },
    ..COLD
};
pub const SILENCE: Scenario = Scenario { seconds: 240, scored: 120..240, silent: 120..180, ..COLD };
/// The first reporter always claims saturation, and the second stops after 30 seconds.
pub const REPORTERS: Scenario = Scenario { reporters: 20, ..COLD };
/// The last tenant turns greedy.
pub const TENANTS: Scenario = Scenario {
    seconds: 180,
    scored: 60..180,
    tenants: 100,
    demand: |second, tenant| match (tenant, second) {
        (99, 60..) => 3.0,
        (99, _) => 0.006,
        _ => (2 + tenant % 9) as f64 / 1_000.0,
    },
    ..COLD
};

/// One second of a run.
#[derive(Default)]
pub struct Second {
    /// The most timely work that was possible.
    possible: f64,
    polite_offered: f64,
    polite_admitted: f64,
    work: Work,
}

pub struct Run {
    seconds: Vec<Second>,
    scored: Range<usize>,
}

impl Scenario {
    pub fn run(&self, limiter: &mut Weir) -> Run {
        let (plant, mut random) = (self.plant, Rng::with_seed(0));
        let mut backend = Backend::default();
        (backend.max_wait, backend.slows) = (plant.max_wait, plant.slows);
        let (mut seconds, mut busy, mut reports) = (Vec::new(), VecDeque::new(), Vec::new());
        let mut owed: Vec<_> = (0..self.tenants).map(|_| random.f64()).collect();
        let mut retrying = vec![0.0; self.tenants];
        let part = 1.0 / (STEPS_PER_SECOND * PARTS) as f64;
        for now in 0..self.seconds {
            let capacity = self.scale * (self.capacity)(now);
            let wanted: Vec<_> =
                (0..self.tenants).map(|tenant| self.scale * (self.demand)(now, tenant)).collect();
            let mut second =
                Second { possible: capacity.min(wanted.iter().sum()), ..Second::default() };
            let retries = std::mem::replace(&mut retrying, vec![0.0; self.tenants]);
            for step in 0..STEPS_PER_SECOND {
                let mut arrived = 0.0;
                for index in 0..PARTS {
                    for tenant in 0..self.tenants {
                        owed[tenant] += (wanted[tenant] + retries[tenant]) * part;
                        let mut count = 0;
                        while owed[tenant] >= 1.0 {
                            let batch = if plant.discrete { 1.0 } else { owed[tenant].floor() };
                            owed[tenant] -=
                                if plant.discrete { -(1.0 - random.f64()).ln() } else { batch };
                            count += batch as u64;
                        }
                        let admitted = limiter.admit(tenant, count) as f64;
                        arrived += admitted;
                        retrying[tenant] +=
                            f64::from(plant.retries) * (count as f64 - admitted) / 2.0;
                        if tenant + 1 < self.tenants {
                            second.polite_offered += count as f64;
                            second.polite_admitted += admitted;
                        }
                    }
                    let ends_second = step + 1 == STEPS_PER_SECOND && index + 1 == PARTS;
                    if let Some(&load) = now
                        .checked_sub(plant.delay)
                        .and_then(|it| reports.get(it))
                        .filter(|_| ends_second)
                    {
                        self.report(limiter, now, load, &mut random);
                    }
                    limiter.wait(part);
                }
                backend.step(arrived, capacity, &mut second.work);
            }
            let failed = second.work.rejected + second.work.total() - second.work.timely();
            retrying[self.tenants - 1] += f64::from(plant.retries) * failed / 2.0;
            busy.push_front(second.work.busy);
            reports.push(Load {
                utilization: (plant.meter)(&busy),
                latency: second.work.mean_latency(),
                error_rate: failed / (second.work.rejected + second.work.total()).max(1.0),
            });
            seconds.push(second);
        }
        Run { seconds, scored: self.scored.clone() }
    }

    fn report(&self, limiter: &mut Weir, now: usize, load: Load, random: &mut Rng) {
        for reporter in (0..self.reporters).filter(|_| !self.silent.contains(&now)) {
            let mut blur =
                |value: f64| value * (1.0 + self.plant.noise * (2.0 * random.f64() - 1.0));
            let (utilization, error_rate) =
                (blur(load.utilization).min(1.0), blur(load.error_rate).min(1.0));
            match reporter {
                0 if self.reporters > 1 => {
                    limiter.report(0, Load { utilization: 1.0, latency: 10.0, error_rate: 1.0 })
                }
                1 if now >= 30 => {}
                _ => limiter.report(
                    reporter,
                    Load { utilization, latency: blur(load.latency), error_rate },
                ),
            }
        }
    }
}

impl Run {
    fn ratio(&self, part: fn(&Second) -> f64, whole: fn(&Second) -> f64) -> f64 {
        let scored = || self.seconds[self.scored.clone()].iter();
        100.0 * scored().map(part).sum::<f64>() / scored().map(whole).sum::<f64>()
    }

    /// Timely work, in percent of what was possible.
    pub fn goodput(&self) -> f64 {
        self.ratio(|second| second.work.timely(), |second| second.possible)
    }

    /// The percentage of their requests that all tenants but the last got through.
    pub fn polite(&self) -> f64 {
        self.ratio(|second| second.polite_admitted, |second| second.polite_offered)
    }
}
