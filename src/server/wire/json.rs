//! The leeway that proto3 JSON gives a sender: `null` for any field, and numbers in quotes.

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Value;

use crate::proto::rate_limit_response::rate_limit::Unit;

pub(super) fn or_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

pub(super) fn text<'de, D: Deserializer<'de>, T: From<Vec<u8>>>(from: D) -> Result<T, D::Error> {
    or_default::<D, String>(from).map(|text| text.into_bytes().into())
}

pub(super) fn optional_count<'de, D, T>(from: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<u64>,
{
    let Some(Scalar(value)) = Option::deserialize(from)? else { return Ok(None) };
    let whole = |number: f64| {
        (number >= 0.0 && number.fract() == 0.0 && number < 9e15).then_some(number as u64)
    };
    let count =
        value.as_u64().or_else(|| value.as_str()?.parse().ok()).or_else(|| whole(value.as_f64()?));
    match count.and_then(|count| T::try_from(count).ok()) {
        Some(count) => Ok(Some(count)),
        None => Err(Error::custom(format!(
            "{value} is not an unsigned {}-bit number",
            8 * size_of::<T>()
        ))),
    }
}

pub(super) fn count<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    Ok(optional_count(from)?.unwrap_or_default())
}

pub(super) fn unit<'de, D: Deserializer<'de>>(from: D) -> Result<i32, D::Error> {
    or_default::<D, Unit>(from).map(Into::into)
}

/// A number or a string. Unlike a `Value` it refuses a list without reading it.
struct Scalar(Value);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl serde::de::Visitor<'_> for Visitor {
            type Value = Value;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an unsigned number")
            }

            fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
                Ok(number.into())
            }

            fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
                Ok(number.into())
            }

            fn visit_str<E>(self, text: &str) -> Result<Value, E> {
                Ok(text.into())
            }
        }

        from.deserialize_any(Visitor).map(Self)
    }
}
