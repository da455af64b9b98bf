//! What a simulation showed. Its serde form is the output of `--json`.

mod html;
mod terminal;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::outcome::{Outcome, Refusals};
use super::{Lane, Simulation, log::Flaws};
use crate::text::Escaped;
use crate::time::{ClockExt, Period, UnixTime};

/// How many rules and keys are listed.
const LISTED: usize = 20;

#[derive(Serialize)]
pub(crate) struct Report {
    traffic: String,
    #[serde(flatten)]
    flaws: Flaws,
    results: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    name: String,
    admitted: u64,
    refused: u64,
    unmatched: u64,
    /// With a backend, those of `admitted` that it answered before their clients hung up.
    #[serde(skip_serializing_if = "Option::is_none")]
    answered: Option<u64>,
    longest_wait_seconds: f64,
    refused_keys: usize,
    rules: Vec<Refused>,
    keys: Vec<Refused>,
    step_seconds: f64,
    offered_per_second: Vec<f64>,
    admitted_per_second: Vec<f64>,
}

#[derive(Serialize)]
struct Refused {
    rule: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    descriptor: Option<String>,
    refused: u64,
    first: String,
    last: String,
}

impl Simulation {
    pub fn report(mut self, mut traffic: String, flaws: Flaws) -> Report {
        if let Some(lane) = self.lanes.first().filter(|_| self.dated) {
            traffic += &format!(
                ", from {} to {}",
                date(lane.outcome.timeline.start),
                date(self.clock.time())
            );
        }
        // Waiting can make one timeline longer than the others; all are drawn to one scale.
        let timelines = || self.lanes.iter().map(|lane| &lane.outcome.timeline);
        let end = timelines()
            .map(|it| {
                it.start + (it.step * it.points.len() as u64).saturating_sub(Period::MICROSECOND)
            })
            .max();
        self.lanes
            .iter_mut()
            .for_each(|lane| _ = lane.outcome.timeline.at(end.unwrap_or_default()));
        let results = self.lanes.into_iter().map(|lane| Run::of(lane, self.dated)).collect();
        Report { traffic, flaws, results }
    }
}

impl Report {
    fn warnings(&self) -> Vec<String> {
        let Flaws { unreadable_lines, first_unreadable, late_lines, lines_without_values: lacking } =
            &self.flaws;
        let unmatched = self.results.first().map_or(0, |run| run.unmatched - lacking);
        let lacking = (*lacking > 0).then(|| format!("Lines that no limit applied to, since a field of each --descriptor was empty or `-`: {lacking}."));
        let unreadable = first_unreadable.as_ref().map(|first| {
            format!("Lines that cannot be read: {unreadable_lines}. The first is {first}")
        });
        let late = (*late_lines > 0).then(|| format!("Lines too far out of order, which were replayed late: {late_lines}. Sort the log by time."));
        let unmatched = (unmatched > 0).then(|| {
            format!("Requests that matched no rule: {unmatched}. `weir explain` shows why.")
        });
        [unreadable, late, lacking, unmatched].into_iter().flatten().collect()
    }
}

impl Run {
    fn of(Lane { name, outcome, backend, .. }: Lane, dated: bool) -> Self {
        let Outcome { admitted, refused, unmatched, longest_wait, timeline, refusals } = outcome;
        let when = |time: UnixTime| {
            if dated { date(time) } else { span((time - timeline.start).as_secs_f64()) }
        };
        let most = |mut all: Vec<Refusals>, of_keys: bool| {
            all.sort_by(|a, b| {
                (Reverse(a.count), &a.descriptor).cmp(&(Reverse(b.count), &b.descriptor))
            });
            let show = |it: Refusals| Refused {
                rule: Escaped(it.rule.to_string().as_bytes()).to_string(),
                descriptor: of_keys.then_some(it.descriptor),
                refused: it.count,
                first: when(it.first),
                last: when(it.last),
            };
            all.into_iter().take(LISTED).map(show).collect()
        };
        let mut rules = BTreeMap::new();
        for key in refusals.values() {
            let empty = || Refusals { count: 0, descriptor: key.rule.to_string(), ..key.clone() };
            let rule = rules.entry(key.rule.id.to_bytes()).or_insert_with(empty);
            (rule.count, rule.first, rule.last) =
                (rule.count + key.count, rule.first.min(key.first), rule.last.max(key.last));
        }
        Self {
            name,
            admitted,
            refused,
            unmatched,
            answered: backend.map(|it| it.answered),
            longest_wait_seconds: longest_wait.as_secs_f64(),
            refused_keys: refusals.len(),
            rules: most(rules.into_values().collect(), false),
            keys: most(refusals.into_values().collect(), true),
            step_seconds: timeline.step.as_secs_f64(),
            offered_per_second: timeline.rates(|point| point.offered),
            admitted_per_second: timeline.rates(|point| point.passed),
        }
    }

    fn summary(&self) -> String {
        let Self { admitted, refused, refused_keys, longest_wait_seconds: wait, .. } = self;
        let part = 100.0 * *refused as f64 / (admitted + refused).max(1) as f64;
        let waits =
            if *wait > 0.0 { format!(", waits of up to {}", span(*wait)) } else { String::new() };
        let whose =
            if *refused_keys > 1 { format!(", from {refused_keys} keys") } else { String::new() };
        let answered = self.answered.map_or(String::new(), |it| format!(", {it} answered in time"));
        format!("{admitted} admitted, {refused} refused ({part:.1}%{whose}){waits}{answered}")
    }
}

fn date(time: UnixTime) -> String {
    format!("{:.0}", time.to_timestamp().unwrap_or(Timestamp::MAX))
}

fn span(seconds: f64) -> String {
    let units = [(86_400.0, "d"), (3_600.0, "h"), (60.0, "min"), (1.0, "s")];
    let (unit, name) =
        units.into_iter().find(|(unit, _)| seconds >= 2.0 * unit).unwrap_or((1e-3, "ms"));
    format!("{:.1} {name}", seconds / unit)
}
