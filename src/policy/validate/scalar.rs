//! Numbers and booleans as YAML 1.1 spells them, since that is what envoyproxy/ratelimit reads.

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "y" => Some(true),
        "false" | "no" | "off" | "n" => Some(false),
        _ => None,
    }
}

/// Reads `16`, `1_000`, `0x10`, `0b10000`, and the octal `0o20` and `020`.
pub(super) fn whole_number(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "");
    let text = text.strip_prefix('+').unwrap_or(&text);
    let in_radix = |(prefix, radix)| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)].into_iter().find_map(in_radix)
}
