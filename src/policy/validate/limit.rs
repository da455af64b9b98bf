//! A rule's `rate_limit` or `rate_limits`.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::{
    Validator,
    fields::{Fields, nearest},
    keys,
};
use crate::algorithm::{
    Algorithm, Align, DEFAULT_LEASE, DEFAULT_SLICES, MAX_LIMIT, MAX_SLICES, Wait,
};
use crate::policy::document::{Node, Quoted};
use crate::policy::limit::{default_align, tag};
use crate::policy::{Charge, Limit, Options};
use crate::store::{Key, OnStoreFailure, Owner};
use crate::time::{Calendar, Period, Unit, parse_duration};

const MAX_LIMITS_PER_RULE: usize = 32;

/// Reads an algorithm's own keys.
type ReadAlgorithm = fn(&Fields, Option<Window>, Options) -> Option<Algorithm>;

/// Each algorithm's name, its own keys, and how to read them. They are in the order of `DefaultAlgorithm`.
const ALGORITHMS: [(&str, (&[&str], ReadAlgorithm)); 7] = [
    ("fixed_window", (&["align", "time_zone"], fixed_window)),
    ("sliding_log", (&[], |_, _, _| Some(Algorithm::SlidingLog))),
    ("sliding_counter", (&[], |_, _, _| Some(Algorithm::SlidingCounter))),
    ("sliding_window", (&["slices"], sliding_window)),
    ("token_bucket", (&["burst"], token_bucket)),
    ("leaky_bucket", (&["queue", "wait"], leaky_bucket)),
    ("concurrency", (&["lease", "max_wait"], concurrency)),
];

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
        let open = |node| Fields::of(node, &keys::LIMIT, rule.report);
        if let Some(fields) = rule.get("rate_limit").and_then(open) {
            let name = all.names(&fields);
            names.extend(name);
            all.unlimited = fields.flag("unlimited");
            if all.unlimited {
                rule.forbid("rate_limits", "cannot be used with `unlimited`", "keep one of them");
                check_unlimited(&fields);
            } else {
                all.limits.extend(self.limit(&fields, name, ""));
            }
        }

        let listed = rule.list("rate_limits");
        if listed.len() + usize::from(rule.has("rate_limit")) > MAX_LIMITS_PER_RULE {
            rule.forbid(
                "rate_limits",
                &format!("gives the rule more than {MAX_LIMITS_PER_RULE} limits"),
                "remove some",
            );
        }
        // The limit whose counter has no name is `rate_limit`, else the first that has none.
        let mut nameless_taken = rule.has("rate_limit");
        for fields in listed.iter().take(MAX_LIMITS_PER_RULE).filter_map(open) {
            if fields.flag("unlimited") {
                fields.forbid(
                    "unlimited",
                    "cannot be one of several limits",
                    "use `rate_limit: {unlimited: true}`",
                );
                continue;
            }
            let name = all.names(&fields);
            if name.is_none() && std::mem::replace(&mut nameless_taken, true) {
                fields.required_text("name", "name: burst");
            }
            if let Some(name) = name.filter(|name| names.contains(name)) {
                let message = format!("two limits of this rule are named {}", Quoted(name));
                rule.report.add(
                    fields.value_span("name"),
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
        let size = match fields.one_of(&["requests_per_unit", "limit"], "requests_per_unit: 100") {
            Some("limit") => fields.count("limit", 0..=MAX_LIMIT),
            Some(key) => fields.count(key, 0..=u32::MAX.into()),
            None => None,
        };
        // A misspelt `concurrency` should not be told that it lacks a window as well.
        let algorithm_name = fields.get("algorithm").and_then(Node::text).unwrap_or_default();
        let has_window = nearest(algorithm_name, ["concurrency"].into_iter()).is_none();
        let window = has_window.then(|| window(fields)).flatten();
        let charge =
            fields.choice("charge", &[("admitted", Charge::Admitted), ("always", Charge::Always)]);
        let answers = [
            ("local", OnStoreFailure::Local),
            ("allow", OnStoreFailure::Allow),
            ("deny", OnStoreFailure::Deny),
        ];
        let on_store_failure = fields.choice("on_store_failure", &answers);
        let controller = self.controllers.mention(&self.domain, fields);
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
            names_algorithm: fields.has("algorithm") || defaulted,
            plain: !defaulted && !keys::OUR_LIMIT_KEYS.iter().any(|key| fields.has(key)),
            charge,
            on_store_failure,
            controller,
        })
    }
}

impl Limits {
    /// Reads a limit's `replaces`, and returns its own name.
    fn names<'a>(&mut self, fields: &Fields<'a>) -> Option<&'a str> {
        let name = fields.name();
        for item in fields.list("replaces") {
            let item = Fields::of(item, &keys::REPLACED, fields.report);
            let Some(replaced) =
                item.as_ref().and_then(|item| item.required_text("name", "name: base"))
            else {
                continue;
            };
            if Some(replaced) == name {
                fields.forbid(
                    "replaces",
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
    fields.count("requests_per_unit", 0..=u32::MAX.into());
    let unit = fields.text("unit").filter(|unit| !unit.eq_ignore_ascii_case("unknown"));
    for key in keys::OUR_LIMIT_KEYS.iter().chain(unit.map(|_| &"unit")) {
        fields.forbid(key, "cannot be used with `unlimited`", "keep one of them");
    }
}

fn window(fields: &Fields) -> Option<Window> {
    match fields.one_of(&["unit", "window"], "unit: minute")? {
        "window" => fields.duration("window").map(|length| Window { length, unit: None }),
        key => fields
            .choice(key, &Unit::NAMED)
            .map(|unit| Window { length: unit.length(), unit: Some(unit) }),
    }
}

/// The place in `ALGORITHMS` of the one that the options give this limit.
fn default_algorithm(fields: &Fields, options: Options) -> Option<usize> {
    options
        .default_algorithm
        .filter(|_| !fields.has("algorithm") && !fields.has("align"))
        .map(|it| it as usize)
}

fn algorithm(fields: &Fields, window: Option<Window>, options: Options) -> Option<Algorithm> {
    let (own_keys, read) = if fields.has("algorithm") {
        fields.choice("algorithm", &ALGORITHMS)?
    } else {
        ALGORITHMS[default_algorithm(fields, options).unwrap_or(0)].1
    };
    for (owner, (keys, _)) in ALGORITHMS {
        for key in keys.iter().filter(|key| fields.has(key) && !own_keys.contains(key)) {
            let help = format!("remove it, or set `algorithm: {owner}`");
            fields.forbid(key, "has no meaning for this algorithm", &help);
        }
    }
    let named = read(fields, window, options)?;
    match options.forced_algorithm.filter(|_| !named.grants_leases()) {
        Some(forced) => (ALGORITHMS[forced as usize].1.1)(fields, window, options),
        None => Some(named),
    }
}

fn fixed_window(fields: &Fields, window: Option<Window>, options: Options) -> Option<Algorithm> {
    // A calendar takes more keys to build, so the choice leaves it open.
    let choices =
        [("clock", Some(Align::Clock)), ("first_hit", Some(Align::FirstHit)), ("calendar", None)];
    let chosen = if fields.has("align") {
        fields.choice("align", &choices)?
    } else {
        Some(default_align(window.and_then(|window| window.unit), options))
    };
    if chosen.is_some() {
        fields.forbid("time_zone", "needs calendar windows", "add `align: calendar`");
    }
    chosen.or_else(|| calendar(fields, window).map(Align::Calendar)).map(Algorithm::FixedWindow)
}

fn calendar(fields: &Fields, window: Option<Window>) -> Option<Calendar> {
    let known = |name: &str| TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown());
    let zone =
        fields.parse("time_zone", known, || "write an IANA name such as `Europe/Berlin`".into());
    let unit = match (window?.unit, Unit::measure(window?.length)) {
        (Some(unit), _) => unit,
        // `30d` is not a calendar month.
        (None, Some((1, unit))) if unit <= Unit::Week => unit,
        _ => fields.fail(
            "window",
            "calendar windows are one `unit` long",
            "write, for example, `unit: month`",
        )?,
    };
    Some(Calendar { unit, zone: zone.unwrap_or(TimeZone::UTC) })
}

fn sliding_window(fields: &Fields, _: Option<Window>, _: Options) -> Option<Algorithm> {
    let slices = fields.count("slices", 1..=MAX_SLICES).unwrap_or(DEFAULT_SLICES);
    Some(Algorithm::SlidingWindow { slices })
}

fn token_bucket(fields: &Fields, _: Option<Window>, _: Options) -> Option<Algorithm> {
    Some(Algorithm::TokenBucket { burst: fields.count("burst", 1..=MAX_LIMIT) })
}

fn leaky_bucket(fields: &Fields, _: Option<Window>, _: Options) -> Option<Algorithm> {
    let wait = fields.choice("wait", &[("server", Wait::Server), ("caller", Wait::Caller)]);
    let queue = fields.count("queue", 0..=MAX_LIMIT);
    Some(Algorithm::LeakyBucket { queue, wait: wait.unwrap_or(Wait::Server) })
}

fn concurrency(fields: &Fields, _: Option<Window>, _: Options) -> Option<Algorithm> {
    for key in ["unit", "window", "controller"] {
        fields.forbid(key, "has no meaning for `concurrency`, which limits no rate", "remove it");
    }
    if fields.text("charge").is_some_and(|charge| charge.trim().eq_ignore_ascii_case("always")) {
        fields.forbid(
            "charge",
            "cannot be `always` for `concurrency`",
            "a refused call gets no lease to release; remove it",
        );
    }
    let no_wait = fields
        .get("max_wait")
        .and_then(Node::text)
        .is_some_and(|it| it == "0" || parse_duration(it) == Some(Duration::ZERO));
    let max_wait = if no_wait { None } else { fields.duration("max_wait") };
    Some(Algorithm::Concurrency {
        lease: fields.duration("lease").unwrap_or(DEFAULT_LEASE),
        max_wait: max_wait.unwrap_or(Period::ZERO),
    })
}
