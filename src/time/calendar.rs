use jiff::{Timestamp, ToSpan, civil::Weekday, tz::TimeZone};

use super::{Unit, UnixTime};

/// Windows that follow the calendar of a time zone. Weeks start on Monday.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Calendar {
    pub unit: Unit,
    pub zone: TimeZone,
}

impl Calendar {
    /// When the window that holds `now` ends.
    pub fn end_of_window(&self, now: UnixTime) -> UnixTime {
        // jiff fails only past the year 9999.
        let start = self.next_start(now.as_micros() as i64);
        start.map_or(now + self.unit.length(), |start| UnixTime::from_micros(start as u64))
    }

    fn next_start(&self, now: i64) -> Result<i64, jiff::Error> {
        let instant = Timestamp::from_microsecond(now)?;
        let offset = self.zone.to_offset(instant);
        let today = offset.to_datetime(instant).date();
        let first_day = match self.unit {
            Unit::Second | Unit::Minute | Unit::Hour => {
                let local = now + i64::from(offset.seconds()) * 1_000_000;
                let length = self.unit.length().as_micros() as i64;
                return Ok(now + length - local.rem_euclid(length));
            }
            Unit::Day => today.tomorrow()?,
            Unit::Week => today.nth_weekday(1, Weekday::Monday)?,
            Unit::Month => today.first_of_month().checked_add(1.month())?,
            Unit::Year => today.first_of_year().checked_add(1.year())?,
        };
        Ok(self.zone.to_timestamp(first_day.into())?.as_microsecond())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_end_where_the_local_calendar_says() {
        let at = |text: &str| {
            UnixTime::from_micros(text.parse::<Timestamp>().unwrap().as_microsecond() as u64)
        };
        for (unit, zone, now, end) in [
            (Unit::Month, "UTC", "2027-02-28T23:59:59Z", "2027-03-01T00:00:00Z"),
            (Unit::Month, "UTC", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"),
            (Unit::Month, "Europe/Berlin", "2027-03-15T12:00:00Z", "2027-03-31T22:00:00Z"),
            (Unit::Year, "Pacific/Auckland", "2027-12-31T11:00:00Z", "2028-12-31T11:00:00Z"),
            (Unit::Week, "UTC", "2027-01-03T23:00:00Z", "2027-01-04T00:00:00Z"),
            (Unit::Week, "UTC", "2027-01-04T00:00:00Z", "2027-01-11T00:00:00Z"),
            (Unit::Hour, "Asia/Kolkata", "2027-01-02T10:10:00Z", "2027-01-02T10:30:00Z"),
            // A day of 25 hours, its repeated hour, and a day that has no midnight.
            (Unit::Day, "Europe/Berlin", "2027-10-30T22:00:00Z", "2027-10-31T23:00:00Z"),
            (Unit::Hour, "Europe/Berlin", "2027-10-31T00:30:00Z", "2027-10-31T01:00:00Z"),
            (Unit::Day, "America/Sao_Paulo", "2017-10-14T12:00:00Z", "2017-10-15T03:00:00Z"),
        ] {
            let calendar = Calendar { unit, zone: TimeZone::get(zone).unwrap() };
            assert_eq!(calendar.end_of_window(at(now)), at(end), "{unit:?} in {zone} at {now}");
        }
    }
}
