use std::ops::{Add, Rem, Sub};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Period;

/// An instant, in whole microseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub(crate) struct UnixTime(u64);

impl UnixTime {
    pub const EPOCH: Self = Self(0);

    #[inline]
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    #[inline]
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// The time from `earlier` until this, or zero if that is later.
    #[inline]
    pub const fn since(self, earlier: Self) -> Period {
        Period::from_micros(self.0.saturating_sub(earlier.0))
    }

    #[inline]
    pub fn checked_add(self, period: Period) -> Option<Self> {
        self.0.checked_add(period.as_micros()).map(Self)
    }

    #[inline]
    pub const fn saturating_sub(self, period: Period) -> Self {
        Self(self.0.saturating_sub(period.as_micros()))
    }

    /// None past the year 9999.
    pub fn to_timestamp(self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.0.try_into().ok()?).ok()
    }
}

impl Add<Period> for UnixTime {
    type Output = Self;

    #[inline]
    fn add(self, period: Period) -> Self {
        Self(self.0 + period.as_micros())
    }
}

impl Sub<Period> for UnixTime {
    type Output = Self;

    #[inline]
    fn sub(self, period: Period) -> Self {
        Self(self.0 - period.as_micros())
    }
}

/// For an instant that is known to be no later. Otherwise use [`UnixTime::since`].
impl Sub for UnixTime {
    type Output = Period;

    #[inline]
    fn sub(self, earlier: Self) -> Period {
        Period::from_micros(self.0 - earlier.0)
    }
}

/// How much of the current period has passed, when periods are counted from the epoch.
impl Rem<Period> for UnixTime {
    type Output = Period;

    #[inline]
    fn rem(self, period: Period) -> Period {
        Period::from_micros(self.0 % period.as_micros())
    }
}
