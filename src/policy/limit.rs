use std::fmt;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::Options;
use crate::algorithm::{Algorithm, Align};
use crate::call::{Entry, RequestedLimit};
use crate::control::Priority;
use crate::store::{Identity, Key, OnStoreFailure, Owner, Secret};
use crate::time::{Calendar, MAX_WINDOW, Period, Unit};

/// What a limit does with a call that is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    Admitted,
    Always,
}

/// So many hits a window, by some algorithm.
#[derive(Clone, Debug)]
pub(crate) struct Limit {
    pub name: Option<Arc<str>>,
    pub size: u64,
    /// Zero for a concurrency limit.
    pub window: Period,
    /// The window as replies state it.
    pub period: Option<(u32, Unit)>,
    pub algorithm: Algorithm,
    /// Written with an `algorithm` key.
    pub names_algorithm: bool,
    /// Written with envoyproxy/ratelimit's keys alone.
    pub plain: bool,
    pub charge: Option<Charge>,
    pub on_store_failure: Option<OnStoreFailure>,
    /// Its controller's place in the policy.
    pub controller: Option<usize>,
    pub priority: Priority,
    /// Sets its counters apart from those of other limits on the same descriptor.
    pub tag: Key,
    /// Its name is part of its tag.
    pub listed: bool,
    /// The same for the same limit of the same rule in any policy.
    pub id: Key,
    /// The engine sets it.
    pub owner: Owner,
}

impl Limit {
    /// The plain limit that a request brings.
    pub fn requested(
        limit: RequestedLimit,
        domain: Key,
        entries: &[Entry],
        options: Options,
    ) -> Self {
        let RequestedLimit { size, unit, multiplier } = limit;
        let multiplier = multiplier.max(1);
        let window = unit.length().saturating_mul(multiplier.into()).min(MAX_WINDOW);
        let align = default_align((multiplier == 1).then_some(unit), options);
        let algorithm = Algorithm::FixedWindow(align);
        let tag = tag(&algorithm, window, "");
        let mut keys = crc32fast::Hasher::new();
        entries.iter().for_each(|entry| keys.update(entry.key));
        Self {
            name: None,
            size: size.into(),
            window,
            period: Some((multiplier, unit)),
            tag,
            listed: false,
            id: Key::default(),
            owner: Owner::requested(domain.with(tag).0[0] ^ u64::from(keys.finalize())),
            algorithm,
            names_algorithm: false,
            plain: true,
            charge: None,
            on_store_failure: None,
            controller: None,
            priority: Priority::default(),
        }
    }
}

/// Such as `burst, 5 per 1s, sliding_log`.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name.iter().try_for_each(|name| write!(f, "{name}, "))?;
        match self.window {
            Period::ZERO => write!(f, "{} at once", self.size),
            window => write!(f, "{} per {window}", self.size),
        }?;
        write!(f, ", {}", self.algorithm.name())
    }
}

/// How a fixed window of this `unit` is aligned when nothing says.
pub(super) fn default_align(unit: Option<Unit>, options: Options) -> Align {
    if unit == Some(Unit::Month) && options.calendar_months {
        Align::Calendar(Calendar { unit: Unit::Month, zone: TimeZone::UTC })
    } else {
        Align::Clock
    }
}

/// `listed_name` is the limit's name inside `rate_limits`, and empty elsewhere.
pub(super) fn tag(algorithm: &Algorithm, window: Period, listed_name: &str) -> Key {
    let mut identity = Identity::default();
    identity.push(listed_name.as_bytes());
    identity.push(&window.as_micros().to_le_bytes());
    algorithm.identify(&mut identity);
    identity.hash(&Secret::NONE)
}
