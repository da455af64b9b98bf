//! Every key of a policy, declared once. The validator reads keys only through this table, and its
//! suggestions, the JSON Schema and the lists of names in messages all come from it.

use std::ops::RangeInclusive;

use super::kinds::*;
use crate::algorithm::{MAX_LIMIT, MAX_SLICES, Wait};
use crate::control::{Priority, Signal};
use crate::policy::{Charge, DefaultAlgorithm, rules::Fold};
use crate::store::OnStoreFailure;
use crate::time::Unit;

/// Makes a module for each kind of map, with a static for each key and a `PLACE` that lists them.
/// A key is `STATIC: Kind = (name, kind, description);`. Messages list keys in this order.
macro_rules! places {
    ($(
        $place:ident($name:literal, nullable: $nullable:literal) {
            $($key:ident: $type:ty = ($spelling:expr, $kind:expr, $description:literal);)*
        }
    )*) => {$(
        pub mod $place {
            use super::*;

            $(pub static $key: &Key<$type> =
                &Key { name: $spelling, description: $description, kind: $kind };)*

            pub static PLACE: Place =
                Place { name: $name, id: stringify!($place), nullable: $nullable, keys: &[$($key),*] };
        }
    )*};
}

places! {
    document("a policy", nullable: false) {
        DOMAIN: RequiredText = ("domain", RequiredText("domain: shop"), "The domain that calls name");
        DESCRIPTORS: List = ("descriptors", List(&descriptor::PLACE), "The rules");
        CONTROLLERS: List = ("controllers", List(&controller::PLACE),
            "Controllers, which lower limits under load");
        NAME: Text = ("name", Text, "Has no effect");
    }

    descriptor("a descriptor", nullable: false) {
        KEY: RequiredText = ("key", RequiredText("key: user"), "The entry's key");
        VALUE: Text = ("value", Text,
            "The entry's value, in which * stands for any text; without it, each value has a counter of its own");
        CIDR: Ranges = ("cidr", Ranges, "Address ranges to match, in place of a value");
        PREFIX: Map = ("prefix", Map(&prefix::PLACE),
            "The values are addresses, counted by networks of these lengths");
        FOLD: Choices<Fold> = ("fold", Choices(FOLDS), "Differences between values to disregard");
        RATE_LIMIT: Map = ("rate_limit", Map(&limit::PLACE), "The limit");
        RATE_LIMITS: List = ("rate_limits", List(&limit::PLACE),
            "Several named limits, all of which apply");
        DESCRIPTORS: List = ("descriptors", List(&descriptor::PLACE), "The rules for the next entry");
        SHADOW_MODE: Flag = ("shadow_mode", Flag, "Count, but never refuse");
        QUOTA_MODE: Flag = ("quota_mode", Flag, "Refuse only when all the call's quotas are over");
        SHARE_THRESHOLD: Flag = ("share_threshold", Flag,
            "All the values that match share one counter");
        METADATA: AnyMap = ("metadata", AnyMap, "Returned as dynamic metadata");
        DETAILED_METRIC: Flag = ("detailed_metric", Flag, "Statistics show the request's values");
        VALUE_TO_METRIC: Flag = ("value_to_metric", Flag,
            "Statistics show the request's value at this level");
    }

    limit("a rate limit", nullable: true) {
        REQUESTS_PER_UNIT: Count = ("requests_per_unit", Count(0..=u32::MAX as u64),
            "The hits that a window admits");
        UNIT: Choice<Unit> = ("unit", Choice::of(&Unit::NAMED).or_placeholder("unknown"),
            "The window's length");
        UNLIMITED: Flag = ("unlimited", Flag, "Admit everything");
        NAME: Text = ("name", Text, "Names the limit in replies, and for replaces");
        REPLACES: List = ("replaces", List(&replaced::PLACE),
            "Limits that do not apply to a call which matches this one");
        ALGORITHM: Choice<AlgorithmName> = ("algorithm", ALGORITHMS, "How hits are counted");
        LIMIT: Count = ("limit", Count(0..=MAX_LIMIT),
            "The hits that a window admits, or the requests at once");
        WINDOW: Duration = ("window", Duration, "The window's length");
        CHARGE: Choice<Charge> = ("charge", CHARGES, "Whether refused calls count");
        ALIGN: Choice<AlignName> = ("align", ALIGNS, "Where a fixed window starts");
        TIME_ZONE: Text = ("time_zone", Text, "The IANA zone of calendar windows");
        SLICES: Count = ("slices", Count(1..=MAX_SLICES), "The parts of a sliding window");
        BURST: Count = ("burst", Count(1..=MAX_LIMIT), "What a token bucket holds");
        QUEUE: Count = ("queue", Count(0..=MAX_LIMIT), "How many hits may wait in a leaky bucket");
        WAIT: Choice<Wait> = ("wait", WAITS, "Who makes a leaky bucket's hits wait");
        LEASE: Duration = ("lease", Duration, "When an unreleased lease ends");
        MAX_WAIT: Duration = ("max_wait", Duration, "How long a call may wait for a lease");
        CONTROLLER: Text = ("controller", Text, "The controller that may lower this limit");
        PRIORITY: Choice<Priority> = ("priority", Choice::of(&Priority::NAMED),
            "Its tier, of which the controller sheds the lowest first");
        ON_STORE_FAILURE: Choice<OnStoreFailure> = ("on_store_failure", STORE_FAILURE_ANSWERS,
            "What to do while Redis fails");
    }

    controller("a controller", nullable: false) {
        NAME: RequiredText = ("name", RequiredText("name: checkout"),
            "What limits and reports call it");
        SIGNAL: Choice<Signal> = ("signal", Choice::of(&Signal::NAMED), "What it steers by");
        TARGET: Measure = ("target", Measure, "The signal's value to aim at");
        MIN_RATE: Number = ("min_rate", Number(RATES), "The least that it admits each second");
        MAX_RATE: Number = ("max_rate", Number(RATES), "The most that it admits each second");
        LAW: Choice<LawName> = ("law", LAWS, "How it moves the rate");
        STEP: Number = ("step", Number(RATES), "The step law's change of rate");
        INTERVAL: Duration = ("interval", Duration, "The time between steps");
    }

    prefix("`prefix`", nullable: true) {
        V4: Bits = ("v4", Bits(32), "The bits of an IPv4 address that are counted; 32 by default");
        V6: Bits = ("v6", Bits(128), "The bits of an IPv6 address that are counted; 64 by default");
    }

    replaced("an item of `replaces`", nullable: false) {
        NAME: RequiredText = ("name", RequiredText("name: base"), "The limit that does not apply");
    }

    overlay("an overlay", nullable: false) {
        DOMAIN: Text = ("domain", Text, "The domains that it adds to; * stands for any text");
        CONTROLLERS: List = ("controllers", List(&controller::PLACE), "Controllers to add");
        RULES: List = ("rules", List(&overlay_rule::PLACE), "Keys to add to rules");
    }

    overlay_rule("an overlay's rule", nullable: false) {
        MATCH: RequiredText = ("match", RequiredText("match: \"*\""), "The paths of the rules");
        RATE_LIMIT: Map = (descriptor::RATE_LIMIT.name, Map(&limit::PLACE), "Keys for their limits");
        PREFIX: Map = (descriptor::PREFIX.name, Map(&prefix::PLACE), "Their prefix");
        FOLD: Choices<Fold> = (descriptor::FOLD.name, Choices(FOLDS), "Their fold");
    }
}

/// Where a key that is in the wrong map may belong.
pub static PLACES: [&Place; 5] =
    [&document::PLACE, &descriptor::PLACE, &limit::PLACE, &controller::PLACE, &prefix::PLACE];

/// The keys of a limit that envoyproxy/ratelimit lacks. Any of them makes a limit other than plain.
pub fn our_limit_keys() -> impl Iterator<Item = &'static Key> {
    use limit::{NAME, REPLACES, REQUESTS_PER_UNIT, UNIT, UNLIMITED};
    let theirs = [REQUESTS_PER_UNIT.name, UNIT.name, UNLIMITED.name, NAME.name, REPLACES.name];
    limit::PLACE.keys.iter().copied().filter(move |key| !theirs.contains(&key.name))
}

const RATES: RangeInclusive<f64> = 0.01..=1e9;

/// An algorithm, before its own keys are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AlgorithmName {
    Rate(DefaultAlgorithm),
    Concurrency,
}

pub const CONCURRENCY: &str = "concurrency";

const ALGORITHMS: Choice<AlgorithmName> = Choice::of(&[
    ("fixed_window", AlgorithmName::Rate(DefaultAlgorithm::FixedWindow)),
    ("sliding_log", AlgorithmName::Rate(DefaultAlgorithm::SlidingLog)),
    ("sliding_counter", AlgorithmName::Rate(DefaultAlgorithm::SlidingCounter)),
    ("sliding_window", AlgorithmName::Rate(DefaultAlgorithm::SlidingWindow)),
    ("token_bucket", AlgorithmName::Rate(DefaultAlgorithm::TokenBucket)),
    ("leaky_bucket", AlgorithmName::Rate(DefaultAlgorithm::LeakyBucket)),
    (CONCURRENCY, AlgorithmName::Concurrency),
]);

impl DefaultAlgorithm {
    /// Each one, with its name in a policy.
    pub(crate) fn named() -> impl Iterator<Item = (&'static str, Self)> {
        limit::ALGORITHM.kind.named().filter_map(|(name, algorithm)| match algorithm {
            AlgorithmName::Rate(algorithm) => Some((name, algorithm)),
            AlgorithmName::Concurrency => None,
        })
    }
}

/// An alignment, before a calendar's own keys are read.
#[derive(Clone, Copy)]
pub enum AlignName {
    Clock,
    FirstHit,
    Calendar,
}

const ALIGNS: Choice<AlignName> = Choice::of(&[
    ("clock", AlignName::Clock),
    ("first_hit", AlignName::FirstHit),
    ("calendar", AlignName::Calendar),
]);

/// A law, before its own keys are read.
#[derive(Clone, Copy)]
pub enum LawName {
    Capacity,
    Step,
}

const LAWS: Choice<LawName> =
    Choice::of(&[("capacity", LawName::Capacity), ("step", LawName::Step)]);

const CHARGES: Choice<Charge> =
    Choice::of(&[("admitted", Charge::Admitted), ("always", Charge::Always)]);

const WAITS: Choice<Wait> = Choice::of(&[("server", Wait::Server), ("caller", Wait::Caller)]);

const STORE_FAILURE_ANSWERS: Choice<OnStoreFailure> = Choice::of(&[
    ("local", OnStoreFailure::Local),
    ("allow", OnStoreFailure::Allow),
    ("deny", OnStoreFailure::Deny),
]);

const FOLDS: Choice<Fold> = Choice::of(&[
    ("case", Fold { case: true, ..Fold::NONE }),
    ("trailing_slash", Fold { trailing_slash: true, ..Fold::NONE }),
]);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;

    /// `Algorithm::name` is part of what names a stored counter, so it has its own spelling.
    #[test]
    fn an_algorithm_reports_the_name_that_chose_it() {
        for name in ALGORITHMS.names() {
            let window = if name == CONCURRENCY { "" } else { ", unit: day" };
            let limit = format!("{{algorithm: {name}, limit: 1{window}}}");
            let yaml = format!("{{domain: d, descriptors: [{{key: k, rate_limit: {limit}}}]}}");
            let (mut policy, mut reported) = (Policy::parse(&yaml).unwrap(), Vec::new());
            policy.visit_limits(&mut |limit, _| reported.push(limit.algorithm.name()));
            assert_eq!(reported, [name]);
        }
    }
}
