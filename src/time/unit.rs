use super::Period;

/// A unit of time in Envoy's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    /// 30 days, unless the limit follows the calendar.
    Month,
    /// 365 days, unless the limit follows the calendar.
    Year,
}

impl Unit {
    /// Every unit with its name, shortest first.
    pub(crate) const NAMED: [(&str, Self); 7] = [
        ("second", Self::Second),
        ("minute", Self::Minute),
        ("hour", Self::Hour),
        ("day", Self::Day),
        ("week", Self::Week),
        ("month", Self::Month),
        ("year", Self::Year),
    ];

    pub(crate) const fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub(crate) const fn length(self) -> Period {
        const DAY: u64 = 86_400;
        Period::from_secs(match self {
            Self::Second => 1,
            Self::Minute => 60,
            Self::Hour => 3_600,
            Self::Day => DAY,
            Self::Week => 7 * DAY,
            Self::Month => 30 * DAY,
            Self::Year => 365 * DAY,
        })
    }

    /// A window as a multiple of the longest unit that divides it.
    pub(crate) fn measure(window: Period) -> Option<(u32, Self)> {
        let mut units = Self::NAMED.into_iter().rev();
        let (_, unit) = units.find(|(_, unit)| (window % unit.length()).is_zero())?;
        Some(((window / unit.length()).try_into().ok()?, unit))
    }
}
