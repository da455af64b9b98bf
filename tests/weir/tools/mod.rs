//! The commands that help to choose, wire up and question limits.

mod envoy_config;
mod questions;
mod simulate;

use std::path::Path;

use crate::support::weir::{Finished, command, run};

/// Runs `weir` with these words, in `directory`.
fn weir(directory: impl AsRef<Path>, words: &str) -> Finished {
    run(command().current_dir(&directory).args(words.split(' ')))
}

fn json(finished: &Finished) -> serde_json::Value {
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{}", finished.stderr))
}
