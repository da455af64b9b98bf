use std::fmt;
use std::ops::{Add, Div, Mul, Rem, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A length of time, in whole microseconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub(crate) struct Period(u64);

impl Period {
    pub const ZERO: Self = Self(0);
    pub const MICROSECOND: Self = Self(1);
    pub const MILLISECOND: Self = Self(1_000);
    pub const SECOND: Self = Self(1_000_000);
    /// Longer than any other: the wait for a cost that its limit can never hold.
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    #[inline]
    pub const fn from_millis(millis: u64) -> Self {
        Self::MILLISECOND.saturating_mul(millis)
    }

    #[inline]
    pub const fn from_secs(seconds: u64) -> Self {
        Self::SECOND.saturating_mul(seconds)
    }

    #[inline]
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// For products that would overflow 64 bits.
    #[inline]
    pub fn as_wide_micros(self) -> u128 {
        self.0.into()
    }

    #[inline]
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The rate each second of so many hits in this time.
    #[inline]
    pub fn rate_of(self, hits: u64) -> f64 {
        hits as f64 * 1e6 / self.0 as f64
    }

    #[inline]
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    #[inline]
    pub const fn saturating_mul(self, times: u64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl Add for Period {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Period {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<u64> for Period {
    type Output = Self;

    #[inline]
    fn mul(self, times: u64) -> Self {
        Self(self.0 * times)
    }
}

impl Div<u64> for Period {
    type Output = Self;

    #[inline]
    fn div(self, parts: u64) -> Self {
        Self(self.0 / parts)
    }
}

/// How many whole times the other fits.
impl Div for Period {
    type Output = u64;

    #[inline]
    fn div(self, other: Self) -> u64 {
        self.0 / other.0
    }
}

impl Rem for Period {
    type Output = Self;

    #[inline]
    fn rem(self, other: Self) -> Self {
        Self(self.0 % other.0)
    }
}

/// Rounds down. A duration that is too long becomes [`Period::NEVER`].
impl From<Duration> for Period {
    #[inline]
    fn from(duration: Duration) -> Self {
        duration.as_micros().try_into().map_or(Self::NEVER, Self)
    }
}

impl From<Period> for Duration {
    #[inline]
    fn from(period: Period) -> Self {
        Self::from_micros(period.0)
    }
}

/// As a policy would write it: `90s`, `1h`, `30d`.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units = [("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1)];
        let mut units = units.into_iter().map(|(name, seconds)| (name, Self::from_secs(seconds)));
        match units.find(|(_, unit)| (*self % *unit).is_zero()) {
            Some((name, unit)) => write!(f, "{}{name}", *self / unit),
            None => write!(f, "{}ms", self.0 as f64 / 1e3),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_rounded_down_and_saturates() {
        assert_eq!(Period::from(Duration::from_nanos(1_999)), Period::MICROSECOND);
        assert_eq!(Period::from(Duration::MAX), Period::NEVER);
        assert_eq!(Period::from(Duration::from(Period::NEVER)), Period::NEVER);
    }
}
