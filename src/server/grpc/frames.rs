//! Follows a caller's HTTP/2 frames (RFC 9113) on their way to `h2`. It counts the calls that `h2`
//! says nothing about, and shortens heads that take more than one frame.

use bytes::{Buf, BufMut, BytesMut};

use super::head::Head;

/// The most that is kept of a head. Only dozens of long headers that each enter the table come near it.
pub(super) const MAX_HEAD_BYTES: usize = 1 << 20;
pub(super) const MAX_PAYLOAD_BYTES: usize = 16 << 10;
const PREFACE_BYTES: usize = 24;
const HEADER_BYTES: usize = 9;

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const PUSH_PROMISE: u8 = 5;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub(super) struct Frames {
    /// The streams that have been reset since this was last taken.
    pub resets: Vec<u32>,
    heads_begun: u64,
    /// What is still to come of the frame that is passing.
    rest: usize,
    last_kind: u8,
    /// A head that is being shortened, and its first frame.
    long: Option<(Header, Head)>,
}

#[derive(Clone, Copy)]
struct Header {
    length: usize,
    kind: u8,
    flags: u8,
    stream: u32,
}

impl Default for Frames {
    fn default() -> Self {
        Self { resets: Vec::new(), heads_begun: 0, rest: PREFACE_BYTES, last_kind: 0, long: None }
    }
}

impl Frames {
    /// How many heads have passed whole.
    pub fn heads(&self) -> u64 {
        self.heads_begun - u64::from(self.is_in_head())
    }

    pub fn is_in_head(&self) -> bool {
        self.long.is_some() || self.rest > 0 && self.last_kind == HEADERS
    }

    pub fn kept_bytes(&self) -> usize {
        self.long.as_ref().map_or(0, |(_, head)| head.bytes())
    }

    /// How many of these bytes go to `h2` as they are. The rest are for [`rewrite`](Self::rewrite).
    pub fn pass(&mut self, bytes: &[u8]) -> usize {
        if self.long.is_some() {
            return 0;
        }
        let mut next = self.rest;
        while let Some(header) = bytes.get(next..).and_then(Header::read) {
            match header.kind {
                HEADERS if header.flags & END_HEADERS != 0 => self.heads_begun += 1,
                HEADERS | PUSH_PROMISE => break,
                RST_STREAM => self.resets.push(header.stream),
                _ => {}
            }
            self.last_kind = header.kind;
            next += HEADER_BYTES + header.length;
        }
        self.rest = next.saturating_sub(bytes.len());
        next - self.rest
    }

    /// Moves as much as it can from `input` to `output`.
    pub fn rewrite(
        &mut self,
        input: &mut BytesMut,
        output: &mut BytesMut,
    ) -> Result<(), &'static str> {
        loop {
            let passed = self.pass(input);
            output.put(input.split_to(passed));
            let Some(header) = Header::read(input) else { return Ok(()) };
            if header.length > MAX_PAYLOAD_BYTES {
                return Err("a frame is too long");
            }
            let end = HEADER_BYTES + header.length;
            let Some(payload) = input.get(HEADER_BYTES..end) else { return Ok(()) };
            self.shorten(header, payload, output)?;
            input.advance(end);
        }
    }

    fn shorten(
        &mut self,
        header: Header,
        payload: &[u8],
        output: &mut BytesMut,
    ) -> Result<(), &'static str> {
        let (first, head) = match (&mut self.long, header.kind) {
            (None, HEADERS) => {
                let mut head = Head::default();
                head.push(header.fragment(payload).ok_or("a frame is too short for its flags")?);
                self.heads_begun += 1;
                self.long = Some((header, head));
                return Ok(());
            }
            (Some((first, head)), CONTINUATION) if first.stream == header.stream => (*first, head),
            _ => return Err("a frame is out of place"),
        };
        head.push(payload);
        if head.bytes() > MAX_HEAD_BYTES {
            return Err("a head is too large");
        }
        if let Some((_, head)) = self.long.take_if(|_| header.flags & END_HEADERS != 0) {
            first.write_block(&head.finish().ok_or("a head ends within a header")?, output);
        }
        Ok(())
    }
}

impl Header {
    fn read(bytes: &[u8]) -> Option<Self> {
        let [high, middle, low, kind, flags, stream @ ..] = *bytes.first_chunk::<HEADER_BYTES>()?;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        Some(Self { length, kind, flags, stream: u32::from_be_bytes(stream) })
    }

    /// What a HEADERS frame holds of its block.
    fn fragment(self, mut payload: &[u8]) -> Option<&[u8]> {
        if self.flags & PADDED != 0 {
            let (padding, rest) = payload.split_first()?;
            payload = &rest[..rest.len().checked_sub(usize::from(*padding))?];
        }
        payload.get(if self.flags & PRIORITY != 0 { 5 } else { 0 }..)
    }

    /// Writes the frames of a block in place of this HEADERS frame and its continuations.
    fn write_block(self, mut block: &[u8], output: &mut BytesMut) {
        let (mut kind, mut flags) = (HEADERS, self.flags & END_STREAM);
        loop {
            let payload;
            (payload, block) = block.split_at(block.len().min(MAX_PAYLOAD_BYTES));
            output.put_uint(payload.len() as u64, 3);
            output.put_slice(&[kind, if block.is_empty() { flags | END_HEADERS } else { flags }]);
            output.put_u32(self.stream);
            output.put_slice(payload);
            if block.is_empty() {
                return;
            }
            (kind, flags) = (CONTINUATION, 0);
        }
    }
}
