//! One key's own limit, set at run time.

mod index;
mod target;

pub(super) use index::OverrideIndex;
pub use target::{OverrideTarget, TextEntry};

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::algorithm::MAX_LIMIT;
use crate::time::{MAX_WINDOW, Period, UnixTime};

pub(super) const MAX_OVERRIDES: usize = 100_000;
pub(super) const MAX_TARGET_BYTES: usize = 2_048;

/// A size in place of the policy's. The algorithm, the window and what was used all stay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Override {
    /// Whose it is.
    #[serde(flatten)]
    pub target: OverrideTarget,
    /// The hits that a window admits.
    pub limit: u64,
    /// When it ends, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

/// Why an override was not set.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum BadOverride {
    #[error("no limit applies to these entries, so there is none to override; explain says why")]
    NoLimit,
    #[error("name one of the rule's limits: {0}")]
    WhichLimit(String),
    #[error("the rule's only limit has no name, so give none")]
    Unnamed,
    #[error(
        "`{0}` is a range, but an override is for one counter; name one address, or give the range a rule with `cidr` or `prefix`"
    )]
    Range(String),
    #[error(
        "`{0}` is a pattern, but an override is for one counter; name one value, or change the rule's limit"
    )]
    Pattern(String),
    #[error("the limit is above {MAX_LIMIT}")]
    TooLarge,
    #[error("the entries are longer than {MAX_TARGET_BYTES} bytes")]
    TooLong,
    #[error("there are {MAX_OVERRIDES} overrides already")]
    TooMany,
    #[error("its lifetime must be longer than zero, and at most 100 years")]
    Lifetime,
}

impl Override {
    /// When one that is set now ends.
    pub(crate) fn expiry(now: UnixTime, lifetime: Duration) -> Result<Timestamp, BadOverride> {
        let lifetime = Some(Period::from(lifetime))
            .filter(|it| (Period::MICROSECOND..=MAX_WINDOW).contains(it));
        lifetime.and_then(|lifetime| (now + lifetime).to_timestamp()).ok_or(BadOverride::Lifetime)
    }

    fn expires(&self) -> Option<UnixTime> {
        self.expires_at.map(|at| UnixTime::from_micros(at.as_microsecond().max(0) as u64))
    }

    pub(crate) fn is_live(&self, now: UnixTime) -> bool {
        self.expires().is_none_or(|expires| now < expires)
    }
}
