//! Cuts a long header block (RFC 7541) down as it arrives.
//!
//! Envoy's tracers and `initial_metadata` copy clients' headers into a call, up to 8 MiB each. `h2`
//! would keep and decode them all, or fail the call. Weir reads only a few short ones.

use bytes::{Buf, BytesMut};

/// Even in the longest Huffman codes, a field of this size overflows the table of recent fields.
const LONG_FIELD_BYTES: usize = 16 << 10;
/// Past this size, a block keeps only the fields that later blocks can refer to.
const FULL_BYTES: usize = 16 << 10;
/// The start of a field `x` with a value of 4,096 bytes. Like a long field, it empties that table.
const FILLER: &[u8] = b"\x40\x01x\x7f\x81\x1f";
const FILLER_VALUE_BYTES: usize = 4_096;

#[derive(Default)]
pub(super) struct Head {
    kept: Vec<u8>,
    /// The start of the next field.
    unread: BytesMut,
    /// What is still to come of a field that is left out.
    skip: usize,
}

impl Head {
    pub fn push(&mut self, fragment: &[u8]) {
        self.unread.extend_from_slice(fragment);
        loop {
            let skipped = self.skip.min(self.unread.len());
            self.unread.advance(skipped);
            self.skip -= skipped;
            let Some((length, changes_table)) = measure(&self.unread) else { return };
            if length > LONG_FIELD_BYTES && changes_table {
                self.kept.extend(FILLER);
                self.kept.resize(self.kept.len() + FILLER_VALUE_BYTES, b'x');
            } else if changes_table || length <= LONG_FIELD_BYTES && self.kept.len() < FULL_BYTES {
                let Some(field) = self.unread.get(..length) else { return };
                self.kept.extend(field);
            }
            self.skip = length;
        }
    }

    pub fn bytes(&self) -> usize {
        self.kept.len() + self.unread.len()
    }

    /// The shorter block, unless this one ends within a field.
    pub fn finish(self) -> Option<Vec<u8>> {
        (self.skip == 0 && self.unread.is_empty()).then_some(self.kept)
    }
}

/// The length of the first field, once enough of it is there to tell, and whether it changes the table.
fn measure(block: &[u8]) -> Option<(usize, bool)> {
    let (index_bits, is_literal, changes_table) = match block.first()? {
        0x80.. => (7, false, false),
        0x40.. => (6, true, true),
        0x20.. => (5, false, true),
        _ => (4, true, false),
    };
    let (index, mut end) = integer(block, 0, index_bits)?;
    let strings = if is_literal { 1 + u8::from(index == 0) } else { 0 };
    for _ in 0..strings {
        let (length, start) = integer(block, end, 7)?;
        end = start.checked_add(length)?;
    }
    Some((end, changes_table))
}

/// The integer that starts in the low `bits` of the byte at `start`, and where it ends.
fn integer(block: &[u8], start: usize, bits: u32) -> Option<(usize, usize)> {
    let (first, rest) = block.get(start..)?.split_first()?;
    let mask = (1 << bits) - 1;
    if usize::from(*first) & mask < mask {
        return Some((usize::from(*first) & mask, start + 1));
    }
    let last = rest.iter().take(4).position(|byte| byte & 0x80 == 0)?;
    let more = rest[..=last].iter().rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
    Some((mask + more, start + last + 2))
}
