//! The algorithms. Each turns a limit into the shape of a ledger or a meter, which any store can
//! then run. None reads a clock or holds state.

mod concurrency;
mod fixed_window;
mod leaky_bucket;
mod pace;
mod sliding_counter;
mod sliding_log;
mod sliding_window;
mod token_bucket;

pub(crate) use concurrency::DEFAULT_LEASE;
pub(crate) use fixed_window::Align;
pub(crate) use leaky_bucket::Wait;
pub(crate) use pace::pace;
pub(crate) use sliding_window::{DEFAULT_SLICES, MAX_SLICES};

use crate::store::{Identity, Shape};
use crate::time::{Period, Unit};

/// The largest `limit`, `burst` or `queue`.
pub(crate) const MAX_LIMIT: u64 = 1_000_000_000_000_000;

/// An algorithm with its own settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    FixedWindow(Align),
    SlidingLog,
    SlidingCounter,
    SlidingWindow { slices: u64 },
    TokenBucket { burst: Option<u64> },
    LeakyBucket { queue: Option<u64>, wait: Wait },
    Concurrency { lease: Period, max_wait: Period },
}

impl Algorithm {
    pub fn name(&self) -> &'static str {
        match self {
            Self::FixedWindow(_) => "fixed_window",
            Self::SlidingLog => "sliding_log",
            Self::SlidingCounter => "sliding_counter",
            Self::SlidingWindow { .. } => "sliding_window",
            Self::TokenBucket { .. } => "token_bucket",
            Self::LeakyBucket { .. } => "leaky_bucket",
            Self::Concurrency { .. } => "concurrency",
        }
    }

    /// The state that enforces `limit` per `window`, for a caller that can wait for `max_hold`.
    /// Where an override has put `limit` in place of `usual`, a bucket grows or shrinks with it.
    pub fn shape(
        &self,
        limit: u64,
        usual: u64,
        window: Period,
        max_hold: Option<Period>,
    ) -> Shape<'_> {
        let scaled = |size: u64| match usual {
            _ if limit == usual => size,
            0 => limit,
            _ => {
                (u128::from(size) * u128::from(limit)).div_ceil(usual.into()).min(MAX_LIMIT.into())
                    as u64
            }
        };
        match *self {
            Self::FixedWindow(ref align) => fixed_window::shape(limit, window, align),
            Self::SlidingLog => sliding_log::shape(limit, window),
            Self::SlidingCounter => sliding_counter::shape(limit, window),
            Self::SlidingWindow { slices } => sliding_window::shape(limit, window, slices),
            Self::TokenBucket { burst } => token_bucket::shape(limit, window, burst.map(scaled)),
            Self::Concurrency { lease, .. } => concurrency::shape(limit, lease),
            Self::LeakyBucket { queue, wait } => {
                leaky_bucket::shape(limit, window, queue.map(scaled), wait, max_hold)
            }
        }
    }

    /// Who waits for an admitted hit's turn, if hits take turns.
    pub fn wait(&self) -> Option<Wait> {
        match self {
            Self::LeakyBucket { wait, .. } => Some(*wait),
            _ => None,
        }
    }

    /// How long a caller may wait in line for a lease, if at all.
    pub fn max_wait(&self) -> Option<Period> {
        match *self {
            Self::Concurrency { max_wait, .. } if !max_wait.is_zero() => Some(max_wait),
            _ => None,
        }
    }

    /// Whether its windows differ in length.
    pub fn is_uneven(&self) -> bool {
        matches!(self, Self::FixedWindow(Align::Calendar(calendar)) if calendar.unit >= Unit::Month)
    }

    pub fn grants_leases(&self) -> bool {
        matches!(self, Self::Concurrency { .. })
    }

    /// Whether a cost that does not fit can be recorded all the same.
    pub fn takes_debt(&self) -> bool {
        !matches!(self, Self::LeakyBucket { .. } | Self::Concurrency { .. })
    }

    /// Adds what gives stored counts their meaning. Sizes stay out, so that they can change.
    pub fn identify(&self, identity: &mut Identity) {
        identity.push(self.name().as_bytes());
        match self {
            Self::FixedWindow(align) => align.identify(identity),
            Self::SlidingWindow { slices } => identity.push(&slices.to_le_bytes()),
            _ => {}
        }
    }
}
