//! What to do about a handshake that failed.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error};

use super::trust::webpki_error;

pub(super) const USABLE_KEYS: &str =
    "use an RSA key of 2,048 to 4,096 bits, P-256, P-384 or Ed25519; P-521 is not supported";

/// A failure of TLS itself, and not of the network. It prints with its remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}{remedy}", remedy = remedy(.0).map_or(String::new(), |it| format!(": {it}")))]
pub(crate) struct TlsFailure(Error);

impl TlsFailure {
    pub fn of(error: &io::Error) -> Option<Self> {
        let cause = error.get_ref()?;
        let explained = || cause.downcast_ref().map(|Self(error)| error);
        cause.downcast_ref().or_else(explained).cloned().map(Self)
    }

    /// Adds the remedy to `error`, if it has one.
    pub fn explain(error: io::Error) -> io::Error {
        Self::of(&error).map_or(error, io::Error::other)
    }

    /// Whether the peer does not speak TLS, as a port scanner or a probe does not.
    pub fn is_plain_text(&self) -> bool {
        matches!(self.0, Error::InvalidMessage(_))
    }
}

fn remedy(error: &Error) -> Option<String> {
    let remedy = match (error, webpki_error(error)) {
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "the peer's certificate is X.509 version 1; issue it again with a subjectAltName, which makes it version 3"
        }
        (_, Some(webpki::Error::CaUsedAsEndEntity))
        | (Error::InvalidCertificate(Certificate::UnknownIssuer), _) => {
            "add the peer's authority to the CA file, or its own certificate if that is self-signed"
        }
        (Error::InvalidCertificate(Certificate::NotValidForNameContext { .. }), _) => {
            "connect by one of the certificate's names, or add this one to its subjectAltName"
        }
        (
            Error::InvalidCertificate(
                Certificate::UnsupportedSignatureAlgorithmContext { .. }
                | Certificate::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
            )
            | Error::PeerIncompatible(_)
            | Error::AlertReceived(Alert::HandshakeFailure),
            _,
        ) => {
            return Some(format!(
                "the peer needs TLS 1.2 or later, and certificates signed with SHA-256 or SHA-384; for it and its authorities, {USABLE_KEYS}"
            ));
        }
        (Error::NoCertificatesPresented, _) => {
            return Some(format!("give the client a certificate, and {USABLE_KEYS}"));
        }
        (Error::AlertReceived(Alert::CertificateRequired), _) => "give Weir a client certificate",
        (Error::AlertReceived(Alert::UnknownCA | Alert::BadCertificate), _) => {
            "the peer does not trust Weir's certificate; add its authority there"
        }
        (Error::InvalidMessage(_), _) => "check that the peer uses TLS on this port",
        _ => return None,
    };
    Some(remedy.into())
}
