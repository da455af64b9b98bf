//! Draws a policy, with one limit for each rule.

use fastrand::Rng;

use super::Millis;
use crate::OnStoreFailure;

/// How many policies a replica can go through. They differ in their sizes.
pub const VERSIONS: usize = 3;

#[derive(Debug)]
pub struct Rule {
    pub key: String,
    pub algorithm: Algorithm,
    /// Or a lease's lifetime.
    pub window: Millis,
    pub sizes: [u64; VERSIONS],
    pub shadow: bool,
    pub charge: Option<&'static str>,
    pub on_store_failure: Option<OnStoreFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    /// A fixed window, as envoyproxy/ratelimit writes it.
    Plain,
    FixedWindow,
    FirstHit,
    SlidingLog,
    SlidingCounter,
    SlidingWindow {
        slices: u64,
    },
    TokenBucket {
        burst: u64,
    },
    LeakyBucket {
        queue: u64,
        wait: &'static str,
    },
    Concurrency {
        max_wait: Millis,
    },
}

const SECOND: Millis = 1_000;
pub const HOUR: Millis = 3_600 * SECOND;

impl Rule {
    pub fn draw(random: &mut Rng, number: usize) -> Self {
        let algorithm = match random.u8(..13) {
            0 => Algorithm::Plain,
            1 => Algorithm::FixedWindow,
            2 => Algorithm::FirstHit,
            3 => Algorithm::SlidingLog,
            4 => Algorithm::SlidingCounter,
            5 => Algorithm::SlidingWindow { slices: pick(random, [2, 10]) },
            6 => Algorithm::TokenBucket { burst: random.u64(1..12) },
            7 => Algorithm::LeakyBucket { queue: random.u64(1..6), wait: "caller" },
            8 | 9 => Algorithm::LeakyBucket { queue: random.u64(1..6), wait: "server" },
            _ => Algorithm::Concurrency { max_wait: pick(random, [0, 30, 200]) },
        };
        let (window, most) = match algorithm {
            Algorithm::Plain => (pick(random, [SECOND, HOUR]), 12),
            Algorithm::LeakyBucket { .. } => (pick(random, [200, SECOND]), 12),
            Algorithm::Concurrency { .. } => (pick(random, [300, HOUR, HOUR]), 4),
            _ => (pick(random, [500, 2 * SECOND, HOUR]), 12),
        };
        let mut rule = Self {
            key: format!("rule{number}"),
            algorithm,
            window,
            sizes: [(); _].map(|()| random.u64(1..=most)),
            shadow: random.u8(..8) == 0,
            charge: None,
            on_store_failure: None,
        };
        if algorithm != Algorithm::Plain {
            rule.on_store_failure = random.bool().then(|| draw_on_store_failure(random));
            let always = (!rule.grants_leases()).then_some("always");
            rule.charge = pick(random, [None, None, None, Some("admitted"), always]);
        }
        rule
    }

    pub fn grants_leases(&self) -> bool {
        matches!(self.algorithm, Algorithm::Concurrency { .. })
    }

    pub fn is_bucket(&self) -> bool {
        matches!(self.algorithm, Algorithm::TokenBucket { .. } | Algorithm::LeakyBucket { .. })
    }

    pub fn yaml(&self, version: usize) -> String {
        let Self { key, window, shadow, .. } = self;
        let size = self.sizes[version];
        let named = |name: &str| format!("limit: {size}, window: {window}ms, algorithm: {name}");
        let mut limit = match self.algorithm {
            Algorithm::Plain => {
                let unit = if *window == HOUR { "hour" } else { "second" };
                format!("requests_per_unit: {size}, unit: {unit}")
            }
            Algorithm::FixedWindow => named("fixed_window"),
            Algorithm::FirstHit => named("fixed_window, align: first_hit"),
            Algorithm::SlidingLog => named("sliding_log"),
            Algorithm::SlidingCounter => named("sliding_counter"),
            Algorithm::SlidingWindow { slices } => {
                named(&format!("sliding_window, slices: {slices}"))
            }
            Algorithm::TokenBucket { burst } => named(&format!("token_bucket, burst: {burst}")),
            Algorithm::LeakyBucket { queue, wait } => {
                named(&format!("leaky_bucket, queue: {queue}, wait: {wait}"))
            }
            Algorithm::Concurrency { max_wait } => format!(
                "limit: {size}, algorithm: concurrency, lease: {window}ms, max_wait: {max_wait}ms"
            ),
        };
        if let Some(charge) = self.charge {
            limit += &format!(", charge: {charge}");
        }
        if let Some(answer) = self.on_store_failure {
            limit += &format!(", on_store_failure: {answer:?}").to_lowercase();
        }
        format!("- {{key: {key}, shadow_mode: {shadow}, rate_limit: {{{limit}}}}}\n")
    }
}

pub fn draw_on_store_failure(random: &mut Rng) -> OnStoreFailure {
    use OnStoreFailure::{Allow, Deny, Local};
    pick(random, [Local, Local, Allow, Deny])
}

pub fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}
