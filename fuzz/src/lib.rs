//! What the fuzz targets share.

use std::time::Duration;

use weir::{Call, Decision, Descriptor, Engine, ManualClock, Policy, Settings};

/// An engine for these rules of the domain `fuzz`, on a clock that stands still.
pub fn engine(policy: &str) -> (Engine, ManualClock) {
    let policy = Policy::parse(&format!("domain: fuzz\n{policy}")).unwrap();
    let clock = ManualClock::at(Duration::from_secs(1_800_000_000));
    let mut settings = Settings::default();
    settings.max_memory = 4 << 20;
    (Engine::with(policy, settings, clock.clone()), clock)
}

pub fn decide(engine: &Engine, descriptor: Descriptor) -> Decision {
    engine.decide(&Call::new("fuzz").descriptor(descriptor)).unwrap()
}

pub fn saved(engine: &Engine) -> Vec<u8> {
    let mut file = Vec::new();
    engine.save(&mut file).unwrap();
    file
}

/// Edits something valid: the input is a list of positions and bytes to set or insert there, so the
/// empty input is the original.
pub fn edited(original: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for &[high, low, byte] in edits.as_chunks().0 {
        let position = usize::from(u16::from_be_bytes([high >> 2, low])) % (bytes.len() + 1);
        match high & 3 {
            _ if position == bytes.len() => bytes.push(byte),
            0 => bytes.insert(position, byte),
            1 => _ = bytes.remove(position),
            _ => bytes[position] = byte,
        }
    }
    bytes
}
