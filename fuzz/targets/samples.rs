//! Whatever Envoy reports, the call is admitted and every controller's rate stays within its bounds.
//! The input has a sample on each line, as `latency|status|flags|orca`; an empty line is a second.
#![no_main]

use std::time::Duration;

use weir::Descriptor;
use weir_fuzz::{decide, engine};

const POLICY: &str = "controllers:
- {name: a, signal: latency, target: 200ms, min_rate: 10, max_rate: 1000}
- {name: b, signal: utilization, min_rate: 10, max_rate: 1000}
- {name: c, signal: error_rate, min_rate: 10, max_rate: 1000}
descriptors:
- {key: a, rate_limit: {algorithm: token_bucket, limit: 900, window: 1s, controller: a}}
- {key: b, rate_limit: {algorithm: token_bucket, limit: 900, window: 1s, controller: b}}
- {key: c, rate_limit: {algorithm: token_bucket, limit: 900, window: 1s, controller: c}}";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (engine, clock) = engine(POLICY);
    for line in input.split(|byte| *byte == b'\n').take(64).chain([&[][..]]) {
        for name in ["a", "b", "c"] {
            let fields = line.split(|byte| *byte == b'|');
            let report = (["latency", "status", "flags", "orca"].iter().zip(fields))
                .fold(Descriptor::new("weir.report", name), |it, (key, value)| {
                    it.entry(key, value)
                });
            assert!(decide(&engine, report).admitted);
            decide(&engine, Descriptor::new(name, "ann").cost(50));
        }
        if line.is_empty() {
            clock.advance(Duration::from_secs(1));
            engine.tick();
            for status in engine.controllers() {
                assert!((10.0..=1_000.0).contains(&status.rate), "{status:?}");
                assert!(status.reading.is_none_or(|it| it.is_finite() && it >= 0.0), "{status:?}");
            }
        }
    }
});
