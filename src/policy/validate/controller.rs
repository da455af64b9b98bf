//! A domain's `controllers`, and the limits' references to them.

use std::sync::Arc;

use hashbrown::HashMap;

use super::fields::{Fields, nearest};
use super::keys::{LawName, controller, document, limit};
use super::kinds::{self, Number};
use crate::control::{LawSpec, Signal, Spec};
use crate::policy::document::{Quoted, Report, Span};
use crate::store::{Identity, Secret};
use crate::time::Period;

const MAX_CONTROLLERS: usize = 1_000;

/// Every controller that is defined or mentioned. A limit may come before its controller, even in
/// another file, so each gets its place when it is first named.
#[derive(Default)]
pub(super) struct Controllers {
    places: HashMap<(Arc<str>, Arc<str>), usize>,
    slots: Vec<Slot>,
}

#[derive(Default)]
struct Slot {
    defined_at: Option<Span>,
    spec: Option<Spec>,
    mentions: Vec<Span>,
}

impl Controllers {
    fn slot(&mut self, domain: &str, name: &str) -> (usize, &mut Slot) {
        let place = *self.places.entry((domain.into(), name.into())).or_insert(self.slots.len());
        self.slots.resize_with(self.places.len(), Slot::default);
        (place, &mut self.slots[place])
    }

    /// The place of the controller that a limit names.
    pub fn mention(&mut self, domain: &str, limit: &Fields) -> Option<usize> {
        let (place, slot) = self.slot(domain, limit.text(limit::CONTROLLER)?);
        slot.mentions.push(limit.value_span(limit::CONTROLLER));
        Some(place)
    }

    pub fn define(&mut self, domain: &str, document: &Fields) {
        for fields in document.maps(document::CONTROLLERS) {
            let name = fields.name(controller::NAME);
            let spec = read(&fields, domain, name.unwrap_or_default());
            let Some(name) = name.or_else(|| fields.required_text(controller::NAME)) else {
                continue;
            };
            let (place, slot) = self.slot(domain, name);
            if let Some(first) = slot.defined_at.replace(fields.span) {
                let reason = format!(
                    "{} is also that of the controller at {}",
                    Quoted(name),
                    fields.report.locate(first)
                );
                fields.forbid(controller::NAME, &reason, "rename one");
            } else if place >= MAX_CONTROLLERS {
                fields.report.add(
                    fields.span,
                    format!("there are more than {MAX_CONTROLLERS} controllers"),
                    "remove some",
                );
            }
            slot.spec = spec;
        }
    }

    /// Reports mentions of controllers that do not exist, and returns all in their places.
    pub fn finish(self, report: &Report) -> Vec<Arc<Spec>> {
        let defined: Vec<_> = self
            .places
            .iter()
            .filter(|(_, place)| self.slots[**place].defined_at.is_some())
            .collect();
        for ((domain, name), &place) in &self.places {
            let slot = &self.slots[place];
            for &mention in slot.mentions.iter().filter(|_| slot.defined_at.is_none()) {
                let siblings = defined
                    .iter()
                    .filter(|((other, _), _)| other == domain)
                    .map(|((_, name), _)| &**name);
                let help = match nearest(name, siblings.take(50)) {
                    Some(meant) => format!("did you mean {}?", Quoted(meant)),
                    None => "define it under `controllers`, beside `domain`".into(),
                };
                report.add(
                    mention,
                    format!("this domain has no controller {}", Quoted(name)),
                    help,
                );
            }
        }
        self.slots.into_iter().filter_map(|slot| slot.spec.map(Arc::new)).collect()
    }
}

fn read(fields: &Fields, domain: &str, name: &str) -> Option<Spec> {
    let law = if fields.has(controller::LAW) {
        fields.choice(controller::LAW)?
    } else {
        LawName::Capacity
    };
    let law = match law {
        LawName::Step => {
            let size = fields.number(controller::STEP).unwrap_or(1.0);
            LawSpec::Step {
                size,
                interval: fields.duration(controller::INTERVAL).unwrap_or(Period::SECOND),
            }
        }
        LawName::Capacity => {
            for key in [controller::STEP as &kinds::Key, controller::INTERVAL] {
                fields.forbid(key, "has no meaning for this law", "remove it, or set `law: step`");
            }
            LawSpec::Capacity
        }
    };
    if law != LawSpec::Capacity && fields.has(controller::TARGET) {
        fields.one_of(&[controller::SIGNAL], "signal: utilization");
    }
    let signal = match law {
        LawSpec::Capacity if !fields.has(controller::SIGNAL) => Some(Signal::InFlight),
        _ => fields.choice(controller::SIGNAL),
    };
    let in_flight = signal == Some(Signal::InFlight);
    if in_flight && law != LawSpec::Capacity {
        fields.forbid(
            controller::LAW,
            "cannot be `step` for `in_flight`, which sets no rate",
            "remove it",
        );
    }
    let signal = signal.and_then(|signal| Some((signal, target(fields, signal)?)));
    let min_rate = fields.number(controller::MIN_RATE);
    let max_rate = if in_flight {
        fields.number(controller::MAX_RATE).unwrap_or(f64::INFINITY)
    } else {
        fields.number(fields.one_of(&[controller::MAX_RATE], "max_rate: 1000")?)?
    };
    if min_rate > Some(max_rate) {
        fields.forbid(
            controller::MIN_RATE,
            "is above `max_rate`",
            "both are hits a second; swap them",
        );
    }
    let mut identity = Identity::default();
    [domain, name].iter().for_each(|part| identity.push_shared(part.as_bytes()));
    let min_rate = min_rate.unwrap_or(if in_flight { 0.0 } else { max_rate.min(1.0) });
    let tag = identity.hash(&Secret::NONE);
    Some(Spec { domain: domain.into(), name: name.into(), signal, min_rate, max_rate, law, tag })
}

fn target(fields: &Fields, signal: Signal) -> Option<f64> {
    let fraction = |range| fields.number(&controller::TARGET.read_as(Number(range)));
    let latency = controller::TARGET.read_as(kinds::Duration);
    match signal {
        Signal::Utilization => fraction(0.1..=0.99).or(Some(0.9)),
        Signal::ErrorRate => fraction(0.0001..=0.9).or(Some(0.05)),
        Signal::InFlight => {
            Some(fields.duration(&latency).map_or(f64::INFINITY, Period::as_secs_f64))
        }
        Signal::Latency => {
            Some(fields.duration(fields.one_of(&[&latency], "target: 150ms")?)?.as_secs_f64())
        }
    }
}
