//! The optional `RateLimit-*` headers.

use crate::engine::Window;
use crate::proto::HeaderValue;
use crate::time::whole_seconds;
use crate::{Decision, Standing, Status};

/// What the three headers are called.
#[derive(Clone, Debug)]
pub(crate) struct HeaderNames {
    pub limit: String,
    pub remaining: String,
    pub reset: String,
}

pub(super) fn header(name: impl Into<String>, value: impl ToString) -> HeaderValue {
    HeaderValue { key: name.into(), value: value.to_string() }
}

fn standings(decision: &Decision) -> impl DoubleEndedIterator<Item = &Standing> {
    decision.statuses().iter().filter_map(Status::standing).filter(|it| it.published)
}

/// Describes the last limit that refused, else the first with the fewest hits left.
pub(super) fn binding(
    decision: &Decision,
    names: &HeaderNames,
) -> impl Iterator<Item = HeaderValue> {
    let refused = standings(decision).rfind(|standing| standing.over && !standing.quota);
    let binding = refused.or_else(|| standings(decision).min_by_key(|standing| standing.remaining));
    binding.into_iter().flat_map(|standing| {
        [
            header(&names.limit, standing.limit),
            header(&names.remaining, standing.remaining),
            header(&names.reset, whole_seconds(standing.reset_in)),
        ]
    })
}

/// For each length of window, describes the limit with the fewest hits left.
pub(super) fn per_unit(decision: &Decision) -> impl Iterator<Item = HeaderValue> {
    let window = |it: &Standing| {
        Some(Window { period: it.period?, limit: it.limit, remaining: it.remaining })
    };
    let mut tightest: Vec<_> =
        standings(decision).filter_map(window).chain(decision.windows.iter().copied()).collect();
    tightest.sort_by_key(|it| (it.period.1, it.period.0, it.remaining));
    tightest.dedup_by_key(|it| it.period);
    tightest.into_iter().flat_map(|Window { period: (multiplier, unit), limit, remaining }| {
        let (initial, rest) = unit.name().split_at(1);
        let count = if multiplier > 1 { multiplier.to_string() } else { String::new() };
        let period = format!("{count}{}{rest}s", initial.to_uppercase());
        [
            header(format!("RateLimit-Limit-{period}"), limit),
            header(format!("RateLimit-Remaining-{period}"), remaining),
        ]
    })
}
