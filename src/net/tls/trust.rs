//! Which peers are trusted. rustls judges them all, and one case that it leaves out is added: a
//! peer whose own certificate is among the trusted ones, as a self-signed one must be.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error};
use rustls::{RootCertStore, SignatureScheme};

use super::{Authorities, certificates, provider};

static SYSTEM: LazyLock<Vec<CertificateDer>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// The trusted certificates.
#[derive(Debug)]
struct Trusted {
    roots: Arc<RootCertStore>,
    from_file: Vec<CertificateDer<'static>>,
    system: &'static [CertificateDer<'static>],
}

#[derive(Debug)]
pub(super) struct ServerVerifier {
    trusted: Trusted,
    any_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct ClientVerifier {
    trusted: Trusted,
    chains: Arc<dyn ClientCertVerifier>,
}

impl Trusted {
    fn load(authorities: &Authorities) -> Result<Self> {
        let (file, system) = match authorities {
            Authorities::System => (None, &SYSTEM[..]),
            Authorities::File(path) => (Some(path), &[][..]),
            Authorities::FileAndSystem(path) => (Some(path), &SYSTEM[..]),
        };
        let (mut roots, mut from_file) = (RootCertStore::empty(), Vec::new());
        if let Some(path) = file {
            from_file = certificates(path)?;
            let (usable, _) = roots.add_parsable_certificates(from_file.iter().cloned());
            ensure!(usable > 0, "{} holds only damaged certificates", path.display());
        }
        roots.add_parsable_certificates(system.iter().cloned());
        Ok(Self { roots: roots.into(), from_file, system })
    }

    /// Waives the need for an issuer if `peer` is itself trusted. That admits nobody new: the holder
    /// of a trusted key can issue any certificate. webpki checks the dates before it gives either error.
    fn excuse(&self, peer: &CertificateDer, error: Error) -> Result<(), Error> {
        let lacks_issuer =
            matches!(error, Error::InvalidCertificate(CertificateError::UnknownIssuer))
                || matches!(webpki_error(&error), Some(webpki::Error::CaUsedAsEndEntity));
        let is_trusted = || self.from_file.iter().chain(self.system).any(|it| it == peer);
        if lacks_issuer && is_trusted() { Ok(()) } else { Err(error) }
    }
}

/// The cause, for the errors that rustls has no name for.
pub(super) fn webpki_error(error: &Error) -> Option<&webpki::Error> {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return None };
    other.0.downcast_ref()
}

impl ServerVerifier {
    pub fn load(authorities: &Authorities, any_name: bool) -> Result<Arc<Self>> {
        let algorithms = provider().signature_verification_algorithms;
        Ok(Self { trusted: Trusted::load(authorities)?, any_name, algorithms }.into())
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        peer: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, roots) = (ParsedCertificate::try_from(peer)?, &self.trusted.roots);
        let algorithms = self.algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms)
            .or_else(|error| self.trusted.excuse(peer, error))?;
        if !self.any_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, peer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, peer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ClientVerifier {
    pub fn load(authorities: &Authorities) -> Result<Arc<Self>> {
        let trusted = Trusted::load(authorities)?;
        let chains = WebPkiClientVerifier::builder_with_provider(trusted.roots.clone(), provider());
        Ok(Self { chains: chains.build().context("cannot verify clients")?, trusted }.into())
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chains.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        peer: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.chains.verify_client_cert(peer, intermediates, now).or_else(|error| {
            self.trusted.excuse(peer, error).map(|()| ClientCertVerified::assertion())
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, peer, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        peer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, peer, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
