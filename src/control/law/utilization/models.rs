//! Finds a fast backend's capacity from its utilization.
//!
//! Utilization is a poor witness. It stops at 1 however deep the queue is, it is noisy, and it
//! arrives late or averaged over many seconds. So this law does not react to readings. It keeps
//! small models of the backend, one for each capacity and each way of reporting, feeds them all
//! what was really admitted, and believes each as far as it predicts the readings.

/// Neighbouring capacities differ by this factor, unless that makes more than `MAX_CAPACITIES`.
const GRID_STEP: f64 = 1.03;
const MAX_CAPACITIES: f64 = 512.0;

/// The chance each second that capacity moves to a neighbour, and that it jumps.
const DRIFT: f64 = 0.002;
const JUMP: f64 = 0.01;
/// The typical size of a jump, as a logarithm.
const JUMP_SIZE: f64 = 0.55;
/// The chance each second that another kind of backend has taken over.
const SWITCH: f64 = 1e-9;
/// The likelihood of any reading at all, so that one wild report refutes nothing.
const WILD: f64 = 0.002;

/// Utilization is only roughly in proportion to load, so readings far below the target are vague.
const CURVE: f64 = 0.05;
/// Overload ruins all work and idling only some, so it is acted on at odds of 1 to this.
const CAUTION: f64 = 12.0;

/// The part of a backlog that is drained in a second. Less than all leaves room for error.
const DRAIN: f64 = 0.8;

/// How readings may trail the truth.
const LAGS: [Lag; 9] = [
    Lag::Mean { delay: 0, seconds: 1 },
    Lag::Mean { delay: 1, seconds: 1 },
    Lag::Mean { delay: 2, seconds: 1 },
    Lag::Mean { delay: 3, seconds: 1 },
    Lag::Mean { delay: 0, seconds: 2 },
    Lag::Mean { delay: 1, seconds: 4 },
    Lag::Mean { delay: 1, seconds: 7 },
    Lag::Mean { delay: 1, seconds: 10 },
    Lag::Decaying { seconds: 10.0 },
];

#[derive(Clone, Copy)]
enum Lag {
    Mean { delay: usize, seconds: usize },
    Decaying { seconds: f32 },
}

pub struct Models {
    target: f64,
    capacities: Vec<f64>,
    /// The logarithm of the factor between neighbouring capacities.
    step: f64,
    families: Vec<Family>,
    /// The mean relative error of readings.
    noise: f64,
}

/// The models of one kind of backend, one for each capacity.
struct Family {
    lag: Lag,
    /// Whether excess work waits, or is rejected.
    queues: bool,
    models: Vec<Model>,
}

#[derive(Clone, Copy, Default)]
struct Model {
    belief: f64,
    backlog: f64,
    /// Its utilization in each of the latest seconds, newest first.
    busy: [f32; 11],
    decayed: f32,
}

impl Models {
    pub fn new(target: f64, min_rate: f64, max_rate: f64) -> Self {
        let (lowest, highest) = (min_rate / 2.0, 2.0 * max_rate / target);
        let span = (highest / lowest).ln();
        let step = GRID_STEP.ln().max(span / MAX_CAPACITIES);
        let capacities: Vec<_> =
            (0..=(span / step) as u32).map(|i| lowest * (step * f64::from(i)).exp()).collect();
        let family = |lag, queues| {
            // Before any report, capacity is most likely near the rate that the operator allowed.
            let model = |capacity: &f64| Model { belief: capacity.sqrt(), ..Model::default() };
            Family { lag, queues, models: capacities.iter().map(model).collect() }
        };
        let families =
            LAGS.into_iter().flat_map(|lag| [family(lag, true), family(lag, false)]).collect();
        let mut law = Self { target, capacities, step, families, noise: 0.05 };
        law.normalize();
        law
    }

    /// Lets a second pass, in which `admitted` hits went to the backend.
    pub fn advance(&mut self, admitted: f64) {
        for family in &mut self.families {
            for (model, &capacity) in family.models.iter_mut().zip(&self.capacities) {
                let work = model.backlog + admitted;
                if let Lag::Decaying { seconds } = family.lag {
                    model.decayed += (model.busy[0] - model.decayed) / seconds;
                }
                model.busy.rotate_right(1);
                model.busy[0] = (work / capacity).min(1.0) as f32;
                model.backlog = if family.queues { (work - capacity).max(0.0) } else { 0.0 };
            }
        }
    }

    /// Weighs the models against a reading, and returns the rate to admit.
    pub fn observe(&mut self, reading: f64) -> f64 {
        let reading = reading.min(1.0);
        let scale = 0.8 * self.noise * reading.max(0.5)
            + CURVE * (self.target - reading).max(0.0) * reading.max(0.1);
        let mut error = 0.0;
        for family in &mut self.families {
            for model in &mut family.models {
                let predicted = model.predict(family.lag);
                error += model.belief * (reading - predicted).abs();
                model.belief *= WILD + likelihood(reading, predicted, scale);
            }
        }
        // A surprise is more often a change than noise, so it counts only up to a point.
        let error = (error / reading.max(0.3)).min(2.5 * self.noise);
        self.noise = (self.noise + 0.05 * (error - self.noise)).clamp(0.02, 0.15);
        self.normalize();
        let rate = self.advise();
        self.allow_for_change();
        rate
    }

    /// What the models would admit, each to drain its backlog and then to hold the target.
    fn advise(&self) -> f64 {
        let overloaded = |model: &Model| f64::from(model.busy[0] >= 1.0 || model.backlog > 0.0);
        let chance = self.expected(|model, _| overloaded(model));
        // Squaring the odds keeps a remote chance from dragging on the steady rate.
        let say = |model: &Model| {
            overloaded(model) * CAUTION.powi(2) * chance
                + (1.0 - overloaded(model)) * (1.0 - chance)
        };
        let advice = |model: &Model, capacity: f64| {
            (self.target * capacity - DRAIN * model.backlog).max(0.0)
        };
        self.expected(|model, capacity| say(model) * advice(model, capacity))
            / self.expected(|model, _| say(model))
    }

    fn expected(&self, value: impl Fn(&Model, f64) -> f64) -> f64 {
        let models =
            self.families.iter().flat_map(|family| family.models.iter().zip(&self.capacities));
        models.map(|(model, &capacity)| model.belief * value(model, capacity)).sum()
    }

    fn normalize(&mut self) {
        let total = self.expected(|_, _| 1.0);
        self.families
            .iter_mut()
            .flat_map(|family| &mut family.models)
            .for_each(|model| model.belief /= total);
    }

    /// Moves some belief to what the backend may become. Each model takes over the past of
    /// whichever source gives it the most.
    fn allow_for_change(&mut self) {
        let best = |models: &[Model]| {
            let (place, model) =
                models.iter().enumerate().max_by(|a, b| a.1.belief.total_cmp(&b.1.belief))?;
            Some((place, Model { belief: models.iter().map(|model| model.belief).sum(), ..*model }))
        };
        let leaders: Vec<_> =
            self.families.iter().filter_map(|family| best(&family.models)).collect();
        let Some(&(overall_place, overall)) =
            leaders.iter().max_by(|a, b| a.1.belief.total_cmp(&b.1.belief))
        else {
            return;
        };
        let jump = self.step / JUMP_SIZE;
        for (family, (leader_place, leader)) in self.families.iter_mut().zip(leaders) {
            let before = family.models.clone();
            for (place, model) in family.models.iter_mut().enumerate() {
                let reach = jump / 2.0 * (-jump * place.abs_diff(leader_place) as f64).exp();
                let sources = [
                    (&before[place], 1.0 - DRIFT - JUMP),
                    (&before[place.saturating_sub(1)], DRIFT / 2.0),
                    (before.get(place + 1).unwrap_or(&before[place]), DRIFT / 2.0),
                    (&leader, JUMP * reach + 1e-12),
                    (&overall, if place == overall_place { SWITCH } else { 0.0 }),
                ];
                let shares = sources.map(|(source, chance)| (source, source.belief * chance));
                if let Some((source, _)) = shares.iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
                    *model =
                        Model { belief: shares.iter().map(|(_, share)| share).sum(), ..**source };
                }
            }
        }
    }
}

impl Model {
    fn predict(&self, lag: Lag) -> f64 {
        f64::from(match lag {
            Lag::Mean { delay, seconds } => {
                self.busy[delay..][..seconds].iter().sum::<f32>() / seconds as f32
            }
            Lag::Decaying { .. } => self.decayed,
        })
    }
}

/// Logistic noise. A reading of 1 stands for everything from there up.
fn likelihood(reading: f64, predicted: f64, scale: f64) -> f64 {
    let above = 1.0 / (1.0 + ((reading - predicted) / scale).exp());
    if reading < 1.0 { above * (1.0 - above) / scale } else { above / (2.6 * scale) }
}
