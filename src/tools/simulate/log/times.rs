use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::time::UnixTime;

/// Reads times. Neighbouring lines often have the same one.
#[derive(Default)]
pub(super) struct Times {
    text: Vec<u8>,
    time: Option<UnixTime>,
}

impl Times {
    pub fn read(&mut self, text: &[u8]) -> Option<UnixTime> {
        if self.text != text {
            text.clone_into(&mut self.text);
            self.time = str::from_utf8(text).ok().and_then(|text| parse(text.trim()));
        }
        self.time
    }
}

fn parse(text: &str) -> Option<UnixTime> {
    let time = match text.as_bytes() {
        [_, _, b'/', ..] => Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", text).ok()?,
        [_, _, _, _, b'-', ..] => text
            .parse()
            .ok()
            .or_else(|| TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())?,
        _ => {
            // At most one unit puts a number in this century. Any other is some other kind of date.
            let number = text.parse::<f64>().ok()?;
            let readings = [1e6, 1e3, 1.0, 1e-3].map(|to_micros| number * to_micros);
            let micros = readings.into_iter().find(|it| (9.466848e14..4.1e15).contains(it))?;
            Timestamp::from_microsecond(micros.round() as i64).ok()?
        }
    };
    time.as_microsecond().try_into().ok().map(UnixTime::from_micros)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_gives_the_same_time() {
        for text in [
            "2026-03-01T12:00:00Z",
            "2026-03-01T13:00:00.000+01:00",
            "2026-03-01 12:00:00",
            "01/Mar/2026:05:00:00 -0700",
            "1772366400",
            "1772366400.000",
            "1772366400000",
            "1772366400000000000",
        ] {
            assert_eq!(
                super::parse(text).map(|it| it.as_micros()),
                Some(1_772_366_400_000_000),
                "{text}"
            );
        }
        for text in
            ["", "noon", "-1", "NaN", "46024.04167", "20260102100000", "1969-01-01T00:00:00Z"]
        {
            assert_eq!(super::parse(text), None, "{text}");
        }
    }
}
