//! Ways to run the product: the binary, and Envoy in front of it.

pub mod ads;
pub mod app;
mod basics;
pub mod certificates;
pub mod envoy;
pub mod http;
pub mod redis;
pub mod traffic;
pub mod weir;

pub use basics::*;

/// A struct expression for Envoy's messages, which are not exhaustive and so allow none.
macro_rules! message {
    ($type:path { $($field:ident $(: $value:expr)?,)* ..$base:expr }) => {{
        let mut message: $type = $base;
        $(message.$field = $crate::support::message!(@value $field $($value)?);)*
        message
    }};
    ($type:path { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $crate::support::message!($type { $($field $(: $value)?,)* ..Default::default() })
    };
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}
pub(crate) use message;
