//! A descriptor's entry. Its texts are usually short, and copying those is cheaper than counting
//! references to the message, as the derived decoder would.

use bytes::{Buf, BufMut, Bytes};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};
use serde::Deserialize;
use smallvec::SmallVec;

use super::json;

type Text = SmallVec<u8, 24>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with a key and a value")]
pub(in crate::server) struct Entry {
    #[serde(deserialize_with = "json::text")]
    pub key: Text,
    #[serde(deserialize_with = "json::text")]
    pub value: Text,
}

impl Entry {
    fn fields(&self) -> impl Iterator<Item = (u32, Vec<u8>)> {
        let all = [(1, self.key.to_vec()), (2, self.value.to_vec())];
        all.into_iter().filter(|(_, text)| !text.is_empty())
    }
}

impl Message for Entry {
    #[inline]
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        from: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let field = match tag {
            1 => &mut self.key,
            2 => &mut self.value,
            _ => return encoding::skip_field(wire_type, tag, from, context),
        };
        // A length below 128 takes one byte.
        if let (WireType::LengthDelimited, [length @ ..128, rest @ ..]) = (wire_type, from.chunk())
            && let Some(text) = rest.get(..usize::from(*length))
        {
            *field = text.into();
            from.advance(1 + field.len());
        } else {
            let mut text = Bytes::new();
            encoding::bytes::merge(wire_type, &mut text, from, context)?;
            *field = text[..].into();
        }
        Ok(())
    }

    fn encode_raw(&self, to: &mut impl BufMut) {
        self.fields().for_each(|(tag, text)| encoding::bytes::encode(tag, &text, to));
    }

    fn encoded_len(&self) -> usize {
        self.fields().map(|(tag, text)| encoding::bytes::encoded_len(tag, &text)).sum()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}
