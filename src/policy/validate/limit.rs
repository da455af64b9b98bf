//! A rule's `rate_limit` or `rate_limits`.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::Validator;
use super::fields::{Fields, nearest};
use super::keys::{self, AlgorithmName, AlignName, descriptor, limit, replaced};
use super::kinds::{self, RequiredText, Text};
use crate::algorithm::{Algorithm, Align, DEFAULT_LEASE, DEFAULT_SLICES, Wait};
use crate::policy::document::{Node, Quoted};
use crate::policy::limit::{default_align, tag};
use crate::policy::{Charge, DefaultAlgorithm, Limit, Options};
use crate::store::{Key, Owner};
use crate::time::{Calendar, Period, Unit, parse_duration};

const MAX_LIMITS_PER_RULE: usize = 32;

#[derive(Default)]
pub(super) struct Limits {
    pub limits: Vec<Limit>,
    pub unlimited: bool,
    pub replaces: Vec<Box<str>>,
}

#[derive(Clone, Copy)]
struct Window {
    length: Period,
    /// Set when it was written as a `unit`.
    unit: Option<Unit>,
}

impl Validator<'_> {
    pub(super) fn limits(&mut self, rule: &Fields) -> Limits {
        let (mut all, mut names) = (Limits::default(), Vec::new());
        if let Some(fields) = rule.map(descriptor::RATE_LIMIT) {
            let name = all.names(&fields);
            names.extend(name);
            all.unlimited = fields.flag(limit::UNLIMITED);
            if all.unlimited {
                rule.forbid(
                    descriptor::RATE_LIMITS,
                    "cannot be used with `unlimited`",
                    "keep one of them",
                );
                check_unlimited(&fields);
            } else {
                all.limits.extend(self.limit(&fields, name, ""));
            }
        }

        let listed = rule.list(descriptor::RATE_LIMITS);
        if listed.len() + usize::from(rule.has(descriptor::RATE_LIMIT)) > MAX_LIMITS_PER_RULE {
            rule.forbid(
                descriptor::RATE_LIMITS,
                &format!("gives the rule more than {MAX_LIMITS_PER_RULE} limits"),
                "remove some",
            );
        }
        // The limit whose counter has no name is `rate_limit`, else the first that has none.
        let mut nameless_taken = rule.has(descriptor::RATE_LIMIT);
        let open = |node| Fields::of(node, &limit::PLACE, rule.report);
        for fields in listed.iter().take(MAX_LIMITS_PER_RULE).filter_map(open) {
            if fields.flag(limit::UNLIMITED) {
                fields.forbid(
                    limit::UNLIMITED,
                    "cannot be one of several limits",
                    "use `rate_limit: {unlimited: true}`",
                );
                continue;
            }
            let name = all.names(&fields);
            if name.is_none() && std::mem::replace(&mut nameless_taken, true) {
                fields.required_text(&limit::NAME.read_as(RequiredText("name: burst")));
            }
            if let Some(name) = name.filter(|name| names.contains(name)) {
                let message = format!("two limits of this rule are named {}", Quoted(name));
                rule.report.add(
                    fields.value_span(limit::NAME),
                    message,
                    "the name tells their counters apart; change one",
                );
            }
            names.extend(name);
            all.limits.extend(self.limit(&fields, name, name.unwrap_or_default()));
        }
        all
    }

    fn limit(&mut self, fields: &Fields, name: Option<&str>, listed_name: &str) -> Option<Limit> {
        let size = fields
            .one_of(&[limit::REQUESTS_PER_UNIT, limit::LIMIT], "requests_per_unit: 100")
            .and_then(|key| fields.count(key));
        // A misspelt `concurrency` should not be told that it lacks a window as well.
        let algorithm_name = fields.get(limit::ALGORITHM).and_then(Node::text).unwrap_or_default();
        let has_window = nearest(algorithm_name, [keys::CONCURRENCY].into_iter()).is_none();
        let window = has_window.then(|| window(fields)).flatten();
        let charge = fields.choice(limit::CHARGE);
        let on_store_failure = fields.choice(limit::ON_STORE_FAILURE);
        let controller = self.controllers.mention(&self.domain, fields);
        if !fields.has(limit::CONTROLLER) {
            fields.forbid(
                limit::PRIORITY,
                "has no meaning without a `controller`",
                "name one, or remove it",
            );
        }
        let priority = fields.choice(limit::PRIORITY).unwrap_or_default();
        let algorithm = algorithm(fields, window, self.options)?;
        let window = if has_window { window?.length } else { Period::ZERO };
        let defaulted = default_algorithm(fields, self.options).is_some()
            || self.options.forced_algorithm.is_some();
        Some(Limit {
            name: name.map(Into::into),
            size: size?,
            window,
            period: Unit::measure(window).filter(|_| has_window),
            tag: tag(&algorithm, window, listed_name),
            listed: !listed_name.is_empty(),
            id: Key::default(),
            owner: Owner::UNKNOWN,
            algorithm,
            names_algorithm: fields.has(limit::ALGORITHM) || defaulted,
            plain: !defaulted && !keys::our_limit_keys().any(|key| fields.has(key)),
            charge,
            on_store_failure,
            controller,
            priority,
        })
    }
}

impl Limits {
    /// Reads a limit's `replaces`, and returns its own name.
    fn names<'a>(&mut self, fields: &Fields<'a>) -> Option<&'a str> {
        let name = fields.name(limit::NAME);
        for item in fields.maps(limit::REPLACES) {
            let Some(replaced) = item.required_text(replaced::NAME) else { continue };
            if Some(replaced) == name {
                fields.forbid(
                    limit::REPLACES,
                    &format!("names this limit itself, {}", Quoted(replaced)),
                    "name another limit",
                );
            }
            self.replaces.push(replaced.into());
        }
        name
    }
}

/// Generated files write every key, so a count and an empty or `UNKNOWN` unit may stand here.
fn check_unlimited(fields: &Fields) {
    fields.count(limit::REQUESTS_PER_UNIT);
    let unit = fields.text(&limit::UNIT.read_as(Text));
    let unit = unit.filter(|unit| !limit::UNIT.kind.is_placeholder(unit));
    for key in keys::our_limit_keys().chain(unit.map(|_| limit::UNIT as &kinds::Key)) {
        fields.forbid(key, "cannot be used with `unlimited`", "keep one of them");
    }
}

fn window(fields: &Fields) -> Option<Window> {
    fields.one_of(&[limit::UNIT as &kinds::Key, limit::WINDOW], "unit: minute")?;
    if fields.has(limit::WINDOW) {
        fields.duration(limit::WINDOW).map(|length| Window { length, unit: None })
    } else {
        fields.choice(limit::UNIT).map(|unit| Window { length: unit.length(), unit: Some(unit) })
    }
}

/// The algorithm that the options give this limit.
fn default_algorithm(fields: &Fields, options: Options) -> Option<DefaultAlgorithm> {
    options.default_algorithm.filter(|_| !fields.has(limit::ALGORITHM) && !fields.has(limit::ALIGN))
}

fn algorithm(fields: &Fields, window: Option<Window>, options: Options) -> Option<Algorithm> {
    let chosen = if fields.has(limit::ALGORITHM) {
        fields.choice(limit::ALGORITHM)?
    } else {
        let default = default_algorithm(fields, options);
        AlgorithmName::Rate(default.unwrap_or(DefaultAlgorithm::FixedWindow))
    };
    for (name, other) in limit::ALGORITHM.kind.named() {
        for key in own_keys(other).iter().filter(|key| fields.has(key)) {
            if !own_keys(chosen).iter().any(|own| own.name == key.name) {
                let help = format!("remove it, or set `algorithm: {name}`");
                fields.forbid(key, "has no meaning for this algorithm", &help);
            }
        }
    }
    let AlgorithmName::Rate(chosen) = chosen else { return Some(concurrency(fields)) };
    // The named algorithm is read even if another is forced, so that its mistakes show.
    let named = rate_algorithm(chosen, fields, window, options)?;
    match options.forced_algorithm {
        Some(forced) => rate_algorithm(forced, fields, window, options),
        None => Some(named),
    }
}

/// The keys that have a meaning only for the algorithms that list them here.
fn own_keys(algorithm: AlgorithmName) -> &'static [&'static kinds::Key] {
    use {AlgorithmName::*, DefaultAlgorithm::*};
    match algorithm {
        Rate(FixedWindow) => const { &[limit::ALIGN, limit::TIME_ZONE] },
        Rate(SlidingLog | SlidingCounter) => &[],
        Rate(SlidingWindow) => const { &[limit::SLICES] },
        Rate(TokenBucket) => const { &[limit::BURST] },
        Rate(LeakyBucket) => const { &[limit::QUEUE, limit::WAIT] },
        Concurrency => const { &[limit::LEASE, limit::MAX_WAIT] },
    }
}

fn rate_algorithm(
    algorithm: DefaultAlgorithm,
    fields: &Fields,
    window: Option<Window>,
    options: Options,
) -> Option<Algorithm> {
    Some(match algorithm {
        DefaultAlgorithm::FixedWindow => Algorithm::FixedWindow(align(fields, window, options)?),
        DefaultAlgorithm::SlidingLog => Algorithm::SlidingLog,
        DefaultAlgorithm::SlidingCounter => Algorithm::SlidingCounter,
        DefaultAlgorithm::SlidingWindow => Algorithm::SlidingWindow {
            slices: fields.count(limit::SLICES).unwrap_or(DEFAULT_SLICES),
        },
        DefaultAlgorithm::TokenBucket => {
            Algorithm::TokenBucket { burst: fields.count(limit::BURST) }
        }
        DefaultAlgorithm::LeakyBucket => Algorithm::LeakyBucket {
            wait: fields.choice(limit::WAIT).unwrap_or(Wait::Server),
            queue: fields.count(limit::QUEUE),
        },
    })
}

fn align(fields: &Fields, window: Option<Window>, options: Options) -> Option<Align> {
    let align = if fields.has(limit::ALIGN) {
        match fields.choice(limit::ALIGN)? {
            AlignName::Clock => Align::Clock,
            AlignName::FirstHit => Align::FirstHit,
            AlignName::Calendar => return calendar(fields, window).map(Align::Calendar),
        }
    } else {
        default_align(window.and_then(|window| window.unit), options)
    };
    fields.forbid(limit::TIME_ZONE, "needs calendar windows", "add `align: calendar`");
    Some(align)
}

fn calendar(fields: &Fields, window: Option<Window>) -> Option<Calendar> {
    let known = |name: &str| TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown());
    let zone = fields
        .parse(limit::TIME_ZONE, known, || "write an IANA name such as `Europe/Berlin`".into());
    let unit = match (window?.unit, Unit::measure(window?.length)) {
        (Some(unit), _) => unit,
        // `30d` is not a calendar month.
        (None, Some((1, unit))) if unit <= Unit::Week => unit,
        _ => fields.fail(
            limit::WINDOW,
            "calendar windows are one `unit` long",
            "write, for example, `unit: month`",
        )?,
    };
    Some(Calendar { unit, zone: zone.unwrap_or(TimeZone::UTC) })
}

fn concurrency(fields: &Fields) -> Algorithm {
    for key in [limit::UNIT as &kinds::Key, limit::WINDOW, limit::CONTROLLER] {
        fields.forbid(key, "has no meaning for `concurrency`, which limits no rate", "remove it");
    }
    let charge = fields.text(&limit::CHARGE.read_as(Text));
    if charge.and_then(|it| limit::CHARGE.kind.find(it)) == Some(Charge::Always) {
        fields.forbid(
            limit::CHARGE,
            "cannot be `always` for `concurrency`",
            "a refused call gets no lease to release; remove it",
        );
    }
    let no_wait = fields
        .get(limit::MAX_WAIT)
        .and_then(Node::text)
        .is_some_and(|it| it == "0" || parse_duration(it) == Some(Duration::ZERO));
    let max_wait = if no_wait { None } else { fields.duration(limit::MAX_WAIT) };
    Algorithm::Concurrency {
        lease: fields.duration(limit::LEASE).unwrap_or(DEFAULT_LEASE),
        max_wait: max_wait.unwrap_or(Period::ZERO),
    }
}
