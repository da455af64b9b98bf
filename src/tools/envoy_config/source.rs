//! Where the value of a key comes from, and the action with which Envoy sends it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use http::HeaderName;

use super::{TYPES, quote};

pub(super) const SOURCES: &str =
    "header:NAME, whole-header:NAME, address, path, method, host or const:TEXT";

/// Where `lua/authorization.lua` leaves what is counted of `authorization`.
pub(super) const CREDENTIAL_HEADER: &str = "x-weir-authorization";

/// One value of these has commas in it.
const HEADERS_WITH_COMMAS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "cookie",
    "referer",
    "user-agent",
    "x-forwarded-client-cert",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Header {
        name: HeaderName,
        /// A comma is part of the value, and does not start another.
        commas: bool,
    },
    Address,
    Path,
    Method,
    Host,
    Constant(String),
    /// A constant that only the requests of its routes send.
    Routed(String),
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, argument) = text.split_once(':').unwrap_or((text, ""));
        Ok(match (kind.to_lowercase().as_str(), argument) {
            ("header", name) => Self::header(name, false)?,
            ("whole-header", name) => Self::header(name, true)?,
            ("const", text) if !text.is_empty() => Self::Constant(text.into()),
            ("address" | "remote_address", "") => Self::Address,
            ("path", "") => Self::Path,
            ("method", "") => Self::Method,
            ("host", "") => Self::Host,
            _ => return Err(format!("a source is {SOURCES}")),
        })
    }
}

impl Source {
    fn header(name: &str, commas: bool) -> Result<Self, &'static str> {
        let name: HeaderName = name.parse().map_err(|_| "that is not a header's name")?;
        match name.as_str() {
            "host" => Ok(Self::Host),
            "x-forwarded-for" => Err(
                "a client can write anything in that header; use `address`, with --trusted-hops behind a load balancer",
            ),
            text => {
                Ok(Self::Header { commas: commas || HEADERS_WITH_COMMAS.contains(&text), name })
            }
        }
    }

    /// The name under which the script leaves the value in Envoy's metadata.
    pub(super) fn field(&self, key: &str) -> String {
        match self {
            Self::Path => "path".into(),
            Self::Method => "method".into(),
            Self::Host => "host".into(),
            Self::Constant(text) | Self::Routed(text) => format!("route {key}={text}"),
            Self::Address | Self::Header { .. } => format!("address {key}"),
        }
    }

    /// The header that holds the value, if the client decides how long that is.
    pub(super) fn header_name(&self) -> Option<&str> {
        match self {
            Self::Header { name, .. } => Some(name.as_str()),
            Self::Path => Some(":path"),
            Self::Method => Some(":method"),
            Self::Host => Some(":authority"),
            Self::Address | Self::Constant(_) | Self::Routed(_) => None,
        }
    }

    /// The script reads the header as a scheme and a credential.
    pub(super) fn is_credential(&self) -> bool {
        matches!(self, Self::Header { name, commas: false } if name == "authorization")
    }

    pub(super) fn action(&self, key: &str) -> String {
        let metadata = || {
            format!(
                "metadata:\n  descriptor_key: {}\n  metadata_key: {{key: weir, path: [{{key: {}}}]}}",
                quote(key),
                quote(&self.field(key))
            )
        };
        match self {
            // `request_headers` would let a request skip its limit by leaving the header out, and
            // metadata would show credentials to access log services.
            Self::Header { name, .. } => {
                let name =
                    quote(if self.is_credential() { CREDENTIAL_HEADER } else { name.as_str() });
                expression(
                    key,
                    &format!(
                        "{name} in request.headers && request.headers[{name}] != \"\" ? request.headers[{name}] : \"anonymous\""
                    ),
                )
            }
            Self::Constant(text) => format!(
                "generic_key: {{descriptor_key: {}, descriptor_value: {}}}",
                quote(key),
                quote(text)
            ),
            // Off its routes there is no value, so Envoy leaves the descriptor out.
            Self::Routed(_) => metadata(),
            Self::Address | Self::Path | Self::Method | Self::Host => {
                metadata() + "\n  default_value: unknown"
            }
        }
    }

    /// How this source spells its values, if it never gives `value`. A `*` is any text.
    pub(super) fn never_gives(&self, value: &str) -> Option<&'static str> {
        let only = |others: &str| {
            value.chars().all(|it| it.is_ascii_alphanumeric() || it == '*' || others.contains(it))
        };
        let (fits, spelling) = match self {
            Self::Header { .. } if self.is_credential() => (
                is_credential(value),
                "authorization is counted as a scheme with only its first letter in upper case, a space and the bare credential, as in `Token abc`",
            ),
            Self::Header { commas, .. } => (
                *commas || !value.contains(','),
                "a header with a comma is rejected as a list, unless its source is whole-header:NAME",
            ),
            // `addresses::check` knows which spellings each rule gets.
            Self::Address => (
                value.contains('*')
                    || value.parse::<IpAddr>().is_ok()
                    || value.parse::<ipnet::Ipv6Net>().is_ok(),
                "an address is an IP address, and `cidr` matches a range",
            ),
            Self::Path => (
                is_canonical_path(value),
                "a path starts with `/`, has no query, `;`, `//` or dot segment, and is percent-encoded, in upper case, just where it has a space, one of \"#%<>?`{} or a byte that is not ASCII",
            ),
            Self::Method => {
                (only("-_") && value == value.to_uppercase(), "a method is in upper case")
            }
            Self::Host if value.starts_with('[') || value.ends_with(']') => (
                value.contains('*') && only("[]:") && value == value.to_lowercase()
                    || is_ipv6_host(value),
                "an IPv6 host is in brackets, in lower case and in its shortest form, as in `[2001:db8::1]`, without a port",
            ),
            Self::Host if ends_in_a_number(value) && !value.contains('*') => (
                value.parse::<Ipv4Addr>().is_ok(),
                "an IPv4 host is four decimal numbers without leading zeros",
            ),
            Self::Host => (
                value == value.to_lowercase() && only("-_.") && !value.ends_with('.'),
                "a host is in lower case, without a port or a final dot",
            ),
            Self::Constant(_) | Self::Routed(_) => return None,
        };
        (!fits).then_some(spelling)
    }
}

/// As `lua/authorization.lua` writes a scheme.
pub(super) fn capitalized(text: &str) -> String {
    let mut text = text.to_ascii_lowercase();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

/// As `lua/authorization.lua` writes a header.
fn is_credential(value: &str) -> bool {
    let Some((scheme, credential)) = value.split_once(' ') else { return !value.contains(',') };
    let is_name =
        |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    let parameter = credential.trim_end_matches(['=', '*']).split_once('=');
    let has_parameter =
        parameter.is_some_and(|(name, value)| is_name(name) && !value.starts_with('='));
    let is_padded = credential.contains('*') || credential.len().is_multiple_of(4);
    scheme == capitalized(scheme)
        && (scheme != "Basic" || is_padded)
        && !has_parameter
        && !credential.starts_with(' ')
        && !credential.contains([';', '"'])
}

/// As `lua/host.lua` writes an IPv6 address.
fn is_ipv6_host(value: &str) -> bool {
    let address = value.trim_matches(['[', ']']).parse::<Ipv6Addr>();
    address.is_ok_and(|it| it.to_ipv4_mapped().is_none() && value == format!("[{it}]"))
}

fn ends_in_a_number(host: &str) -> bool {
    let last = host.rsplit('.').next().unwrap_or(host);
    match last.strip_prefix("0x") {
        Some(digits) => digits.chars().all(|it| it.is_ascii_hexdigit()),
        None => !last.is_empty() && last.chars().all(|it| it.is_ascii_digit()),
    }
}

/// As `lua/path.lua` writes a path.
fn is_canonical_path(value: &str) -> bool {
    use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
    const ENCODED: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'#')
        .add(b'%')
        .add(b'<')
        .add(b'>')
        .add(b'?')
        .add(b'`')
        .add(b'{')
        .add(b'}');
    let decoded: Vec<_> = percent_decode_str(value).collect();
    value.starts_with(['/', '*'])
        && percent_encode(&decoded, ENCODED).to_string() == value
        && !value.contains([';', '\\'])
        && !value.contains("//")
        && !value.split('/').any(|segment| matches!(segment, "." | ".."))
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
