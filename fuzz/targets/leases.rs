//! A lease frees only what it was granted, and only once, even with a valid checksum.
#![no_main]

use std::time::Duration;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use weir::{Descriptor, proto::Parsers};
use weir_fuzz::{decide, edited, engine, saved};

const POLICY: &str = "descriptors:
- {key: user, rate_limit: {algorithm: concurrency, limit: 3}}";
/// A counter's key, and the id and expiry of the entry in it. Its count follows.
const NAME_BYTES: usize = 32;
const ENTRY_BYTES: usize = NAME_BYTES + 8;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (engine, clock) = engine(POLICY);
    let acquire = || decide(&engine, Descriptor::new("user", "ann")).lease;
    let leases: Vec<_> = std::iter::from_fn(acquire).collect();
    assert!(!engine.release(input), "made-up text freed a lease");

    let secret = saved(&engine)[12..28].try_into().unwrap();
    let seal = |body: &[u8]| {
        URL_SAFE_NO_PAD.encode([body, &Parsers::lease_checksum(body, secret)].concat())
    };
    let entry = |lease| URL_SAFE_NO_PAD.decode(lease).unwrap()[..ENTRY_BYTES].to_vec();
    let entries: Vec<_> = leases.iter().map(entry).collect();
    assert_eq!(seal(&entries[0]), leases[0], "this target does not know the format");

    let forged = edited(&entries.concat(), input);
    let is_named = |entry: &&Vec<u8>| {
        forged.as_chunks::<ENTRY_BYTES>().0.iter().any(|it| it[..NAME_BYTES] == entry[..NAME_BYTES])
    };
    let named = entries.iter().filter(is_named).count();
    let released = engine.release(seal(&forged));
    assert!(!engine.release(seal(&forged)), "it was freed twice");
    let freed = std::iter::from_fn(acquire).take(4).count();
    assert!(freed <= named && released == (freed > 0), "{freed} freed of {named} named");

    clock.advance(Duration::from_secs(86_400));
    assert_eq!(std::iter::from_fn(acquire).take(4).count(), 3);
});
