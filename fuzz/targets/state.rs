//! A state file with a valid checksum is refused, or gives an engine that decides, sweeps, and saves
//! a file that it can read.
#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use weir::{Descriptor, Engine};
use weir_fuzz::{decide, edited, engine, saved};

const POLICY: &str = "descriptors:
- {key: a, rate_limit: {limit: 5, unit: hour}}
- {key: b, rate_limit: {algorithm: sliding_log, limit: 9, unit: hour}}
- {key: c, rate_limit: {algorithm: sliding_window, limit: 9, unit: hour}}
- {key: d, rate_limit: {algorithm: sliding_counter, limit: 5, unit: hour}}
- {key: e, rate_limit: {algorithm: token_bucket, limit: 5, unit: hour}}
- {key: f, rate_limit: {algorithm: leaky_bucket, limit: 5, unit: hour, queue: 5}}
- {key: g, rate_limit: {algorithm: concurrency, limit: 5}}";

fn use_every_rule(engine: &Engine) {
    for key in ["a", "b", "c", "d", "e", "f", "g"] {
        decide(engine, Descriptor::new(key, "ann"));
    }
}

fn with_checksum(body: &[u8]) -> Vec<u8> {
    [body, &crc32fast::hash(body).to_le_bytes()].concat()
}

/// A file with a counter of each kind, without its checksum. A fixed secret keeps them in one order.
static VALID: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (engine, clock) = engine(POLICY);
    let mut empty = saved(&engine);
    empty[12..28].fill(7);
    let engine = engine.restore(&with_checksum(&empty[..empty.len() - 4])).unwrap();
    for _ in 0..4 {
        clock.advance(Duration::from_secs(1));
        use_every_rule(&engine);
    }
    let file = saved(&engine);
    file[..file.len() - 4].to_vec()
});

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let (fresh, clock) = engine(POLICY);
    clock.advance(Duration::from_secs(5));
    let Ok(restored) = fresh.restore(&with_checksum(&edited(&VALID, edits))) else {
        return assert!(edits.len() >= 3, "the valid file was refused");
    };
    for seconds in [1, 600, 86_400] {
        use_every_rule(&restored);
        (0..Engine::SWEEP_PARTS).for_each(|part| restored.sweep(part));
        engine(POLICY).0.restore(&saved(&restored)).expect("it wrote a file that it cannot read");
        clock.advance(Duration::from_secs(seconds));
    }
});
