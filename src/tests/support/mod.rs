#[allow(dead_code, reason = "the tests of the binary use the rest")]
#[path = "../../../tests/weir/support/basics.rs"]
mod basics;
#[allow(dead_code, reason = "the tests of the binary use the rest")]
#[path = "../../../tests/weir/support/redis.rs"]
pub mod redis;
pub mod rig;

pub use basics::*;

use proptest::test_runner::{Config, RngSeed};

pub fn seeded() -> Config {
    Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
