//! gRPC's and HTTP/2's framing give the same result wherever the input is split, and a shortened
//! head keeps its short headers.
#![no_main]

use std::iter::once;

use weir::proto::Parsers;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A head in frames of this size, with an empty one to end it.
fn head(block: &[u8], size: usize) -> Vec<u8> {
    let mut frames = PREFACE.to_vec();
    for (index, payload) in block.chunks(size).chain([&[][..]]).enumerate() {
        frames.extend(&(payload.len() as u32).to_be_bytes()[1..]);
        frames.extend([if index == 0 { 1 } else { 9 }, if payload.is_empty() { 4 } else { 0 }]);
        frames.extend([&[0, 0, 0, 1], payload].concat());
    }
    frames
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, bytes)) = input.split_first() else { return };
    let size = usize::from(size) + 1;

    let valid =
        bytes.split_first_chunk().filter(|([flag, length @ ..], message): &(&[u8; 5], _)| {
            *flag == 0 && u32::from_be_bytes(*length) as usize == <[u8]>::len(message)
        });
    assert_eq!(Parsers::message(bytes.chunks(size)).as_deref(), valid.map(|(_, message)| message));

    let connection = [PREFACE, bytes].concat();
    assert_eq!(Parsers::frames(connection.chunks(size)), Parsers::frames(once(&*connection)));

    // The input as a block, and then after a header of 20,000 bytes that enters no table.
    let shortened = |block: &[u8], size| Parsers::frames(once(&*head(block, size)));
    if !bytes.is_empty() {
        let alone = shortened(bytes, size);
        let long = [&b"\x00\x01a\x7f\xa1\x9b\x01"[..], &[b'a'; 20_000], bytes].concat();
        assert_eq!(shortened(&long, 64 * size), alone);
        if let Some((frames, heads)) = alone.filter(|_| bytes.len() < 16_000) {
            assert_eq!((&frames[PREFACE.len() + 9..], heads), (bytes, 1));
        }
    }
});
