//! The engine, through the library, on a fake clock.

mod algorithms;
mod blocks;
mod charging;
mod controllers;
mod edits;
mod floods;
mod in_flight;
mod leases;
mod matching;
mod memory;
mod model;
mod retries;
mod spellings;
mod threads;

pub const RATE_ALGORITHMS: [&str; 6] = [
    "fixed_window",
    "sliding_log",
    "sliding_counter",
    "sliding_window",
    "token_bucket",
    "leaky_bucket",
];
