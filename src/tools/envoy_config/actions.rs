//! Envoy's actions, each of which makes one entry of a descriptor.

use std::str::FromStr;

use super::{TYPES, quote};

/// `remote_address` cannot name its key, so for other keys a filter puts the address here.
pub(super) const ADDRESS_HEADER: &str = "x-weir-address";

/// Where the value of a key comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Header(http::HeaderName),
    Address,
    Path,
    Method,
    Host,
    Constant(String),
}

impl FromStr for Source {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, argument) = text.split_once(':').unwrap_or((text, ""));
        Ok(match (kind.to_lowercase().as_str(), argument) {
            ("header", name) => {
                Self::Header(name.parse().map_err(|_| "that is not a header's name")?)
            }
            ("const", text) if !text.is_empty() => Self::Constant(text.into()),
            ("address" | "remote_address", "") => Self::Address,
            ("path", "") => Self::Path,
            ("method", "") => Self::Method,
            ("host", "") => Self::Host,
            _ => return Err("a source is header:NAME, address, path, method, host or const:TEXT"),
        })
    }
}

impl Source {
    pub(super) fn action(&self, key: &str) -> String {
        let header = |name| {
            format!("request_headers: {{descriptor_key: {}, header_name: \"{name}\"}}", quote(key))
        };
        match self {
            // `request_headers` would let a request skip its limit by leaving the header out.
            Self::Header(name) => {
                let name = quote(name.as_str());
                expression(
                    key,
                    &format!(
                        "{name} in request.headers && request.headers[{name}] != \"\" ? request.headers[{name}] : \"anonymous\""
                    ),
                )
            }
            Self::Address if key == "remote_address" => "remote_address: {}".into(),
            Self::Address => header(ADDRESS_HEADER),
            // `:path` has the query too, with which a client could make up new paths.
            Self::Path => expression(key, "request.url_path"),
            Self::Method => header(":method"),
            Self::Host => header(":authority"),
            Self::Constant(text) => format!(
                "generic_key: {{descriptor_key: {}, descriptor_value: {}}}",
                quote(key),
                quote(text)
            ),
        }
    }
}

/// An entry whose value is that of a CEL expression.
pub(super) fn expression(key: &str, text: &str) -> String {
    let (key, text) = (quote(key), format!("'{}'", text.replace('\'', "''")));
    format!(
        "extension:
  name: {key}
  typed_config:
    \"@type\": {TYPES}.rate_limit_descriptors.expr.v3.Descriptor
    descriptor_key: {key}
    text: {text}
    skip_if_error: true"
    )
}
