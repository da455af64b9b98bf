//! Who may use the admin listener.

use http::StatusCode;
use http::header::{AUTHORIZATION, HOST};
use subtle::ConstantTimeEq;

use crate::server::http::exchange::{Failure, HttpRequest};
use crate::server::{http::browser, listen::Listener};

pub(crate) enum Access {
    /// Anyone on this machine.
    Local,
    /// Anyone who has this bearer token.
    Token(String),
    /// Anyone, but only to the pages that envoyproxy/ratelimit has.
    ReadOnlyPages,
}

impl Access {
    pub(in crate::server) fn check(&self, listener: &Listener) -> anyhow::Result<()> {
        anyhow::ensure!(
            !matches!(self, Self::Local) || listener.is_local(),
            "the admin API on {listener} could be reached from other machines, so it needs a token: set WEIR_ADMIN_TOKEN or --admin-token-file"
        );
        Ok(())
    }

    pub(super) fn guard(&self, request: &HttpRequest) -> Result<(), Failure> {
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        match self {
            // Another site can give its own name to 127.0.0.1, but its pages then send that name.
            Self::Local if !header(HOST).is_some_and(browser::is_direct) => Err(Failure::new(
                StatusCode::FORBIDDEN,
                "without a token, Host must be localhost or an IP address",
            )),
            Self::Local | Self::ReadOnlyPages => {
                browser::refuse_other_sites(request.headers(), |_| true)
            }
            Self::Token(token) => {
                browser::refuse_other_sites(request.headers(), |_| true)?;
                let offered = header(AUTHORIZATION).and_then(|value| value.split_once(' '));
                match offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
                    Some((_, offered))
                        if offered.trim().as_bytes().ct_eq(token.as_bytes()).into() =>
                    {
                        Ok(())
                    }
                    _ => Err(Failure::new(
                        StatusCode::UNAUTHORIZED,
                        "this needs the admin token, as `Authorization: Bearer TOKEN`",
                    )),
                }
            }
        }
    }
}
