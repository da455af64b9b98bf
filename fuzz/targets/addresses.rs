//! Any value finds the same counter twice, and every spelling of an address or a path shares one counter.
#![no_main]

use std::net::IpAddr;

use weir::Descriptor;
use weir_fuzz::{decide, engine};

const POLICY: &str = r#"descriptors:
- {key: range, cidr: [10.0.0.0/8, "fd00::/8"], rate_limit: {limit: 1, unit: day}}
- {key: range, cidr: [0.0.0.0/0, "::/0"], rate_limit: {limit: 1, unit: day}}
- {key: range, rate_limit: {limit: 1, unit: day}}
- {key: network, prefix: {v4: 24, v6: 64}, rate_limit: {limit: 1, unit: day}}
- {key: path, fold: [case, trailing_slash], rate_limit: {limit: 1, unit: day}}"#;

libfuzzer_sys::fuzz_target!(|value: &[u8]| {
    let (engine, _) = engine(POLICY);
    let admits = |key: &str, value: &[u8]| decide(&engine, Descriptor::new(key, value)).admitted;
    for key in ["range", "network", "path"] {
        assert!(admits(key, value) && !admits(key, value));
    }
    let spellings = match str::from_utf8(value).map(str::parse) {
        Ok(Ok(IpAddr::V4(it))) => {
            vec![format!("::ffff:{it}"), format!("{it}:4001"), format!("{it}/32")]
        }
        Ok(Ok(IpAddr::V6(it))) => {
            let upper = it.to_string().to_uppercase();
            vec![upper, format!("[{it}]:443"), format!("{it}/128"), format!("{it}%eth0")]
        }
        _ => Vec::new(),
    };
    for spelling in spellings.iter().map(String::as_bytes) {
        assert!(!admits("range", spelling) && !admits("network", spelling));
    }
    assert!(!admits("path", &value.to_ascii_uppercase()));
    assert!(value.is_empty() || !admits("path", &[value, b"/"].concat()));
});
