//! What the fuzz targets need of the framing.

use bytes::{Bytes, BytesMut};

use super::{frames::Frames, reader::Reader};
use crate::proto::Parsers;

impl Parsers {
    /// The message in a body that arrives in these pieces.
    pub fn message<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Option<Bytes> {
        let mut reader = Reader::default();
        pieces.map(Bytes::copy_from_slice).try_for_each(|piece| reader.push(piece)).ok()?;
        reader.finish().ok()
    }

    /// What `h2` gets of a connection that arrives in these pieces, and how many heads that is.
    pub fn frames<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Option<(BytesMut, u64)> {
        let (mut frames, mut input, mut output) =
            (Frames::default(), BytesMut::new(), BytesMut::new());
        for piece in pieces {
            input.extend_from_slice(piece);
            frames.rewrite(&mut input, &mut output).ok()?;
        }
        Some((output, frames.heads()))
    }
}
