//! Makes one reading out of many reporters'.

use std::collections::HashMap;

use super::report::{InvalidReport, Reading};
use crate::time::{Period, UnixTime};

pub(super) const REPORT_LIFETIME: Period = Period::from_secs(5);
const MAX_REPORTERS: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;

/// Each reporter's latest reading, and when it came.
#[derive(Default)]
pub(super) struct Reporters {
    named: HashMap<Box<str>, (Reading, UnixTime)>,
    envoy: Option<(Reading, UnixTime)>,
    fresh: bool,
    last_median: f64,
}

/// What the reporters agree on.
#[derive(Clone, Copy)]
pub(super) struct MedianReading {
    pub reading: Reading,
    /// Some report has come since the last poll.
    pub fresh: bool,
    pub reporters: usize,
}

impl Reporters {
    pub fn record(
        &mut self,
        name: &str,
        reading: Reading,
        now: UnixTime,
    ) -> Result<(), InvalidReport> {
        if let Some(latest) = self.named.get_mut(name) {
            *latest = (reading, now);
        } else if name.len() > MAX_NAME_BYTES {
            return Err(InvalidReport::LongName(MAX_NAME_BYTES));
        } else if self.named.len() >= MAX_REPORTERS {
            return Err(InvalidReport::TooManyReporters(MAX_REPORTERS));
        } else {
            self.named.insert(name.into(), (reading, now));
        }
        self.fresh = true;
        Ok(())
    }

    /// Hands the reports over to another replica.
    pub fn drain(&mut self) -> Vec<(Box<str>, Reading)> {
        self.named.drain().map(|(name, (reading, _))| (name, reading)).collect()
    }

    /// The median, which one wild reporter cannot move. `sampled` is Envoy's reading, if it has one.
    pub fn poll(&mut self, sampled: Option<Reading>, now: UnixTime) -> Option<MedianReading> {
        let current = |time: UnixTime| now < time + REPORT_LIFETIME;
        self.named.retain(|_, (_, time)| current(*time));
        self.envoy =
            sampled.map(|reading| (reading, now)).or(self.envoy).filter(|(_, time)| current(*time));
        let fresh = std::mem::take(&mut self.fresh) || sampled.is_some();

        let mut readings: Vec<_> =
            self.named.values().chain(&self.envoy).map(|(reading, _)| *reading).collect();
        readings.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        // Of two in the middle, one may be wild. The one that changed least is the safer guess.
        let middle = readings.get(readings.len().checked_sub(1)? / 2..=readings.len() / 2)?;
        let change = |reading: &Reading| (reading.value - self.last_median).abs();
        let reading = *middle.iter().min_by(|a, b| change(a).total_cmp(&change(b)))?;
        self.last_median = reading.value;
        Some(MedianReading { reading, fresh, reporters: readings.len() })
    }
}
