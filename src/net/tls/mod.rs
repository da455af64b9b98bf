//! TLS settings from PEM files, which may change while the server runs.

mod failure;
mod trust;

pub(crate) use failure::TlsFailure;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig};
use tokio_rustls::TlsConnector;

use self::failure::USABLE_KEYS;
use self::trust::{ClientVerifier, ServerVerifier};
use super::Io;

/// A certificate chain and its key.
#[derive(Clone, Debug)]
pub(crate) struct KeyPair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Whose certificates are trusted.
#[derive(Clone, Debug, Default)]
pub(crate) enum Authorities {
    #[default]
    System,
    File(PathBuf),
    FileAndSystem(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct ServerTls {
    pub identity: KeyPair,
    /// Clients must show a certificate from these.
    pub client_authorities: Option<Authorities>,
    /// It must have one of these names, if there are any.
    pub client_names: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ClientTls {
    pub authorities: Authorities,
    pub identity: Option<KeyPair>,
    /// The name that the server must have, in place of its address's host.
    pub server_name: Option<String>,
    /// The server may have any name. Its chain is checked all the same.
    pub any_name: bool,
}

/// What a connection will carry. Only gRPC is announced in the handshake.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Grpc,
    Other,
}

impl Authorities {
    pub fn instead_of_system(file: Option<PathBuf>) -> Self {
        file.map_or(Self::System, Self::File)
    }

    pub fn besides_system(file: Option<PathBuf>) -> Self {
        file.map_or(Self::System, Self::FileAndSystem)
    }

    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::System => None,
            Self::File(path) | Self::FileAndSystem(path) => Some(path),
        }
    }
}

impl ServerTls {
    pub fn files(&self) -> Vec<PathBuf> {
        [&self.identity.certificate, &self.identity.key]
            .into_iter()
            .chain(self.client_authorities.as_ref().and_then(Authorities::file))
            .cloned()
            .collect()
    }

    pub fn load(&self) -> Result<Arc<ServerConfig>> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let builder = match &self.client_authorities {
            Some(trusted) => builder.with_client_cert_verifier(ClientVerifier::load(trusted)?),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(self.identity.load()?);
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config.into())
    }

    /// Whether a client's verified certificate has one of the names: DNS, IP, or a URI as SPIFFE's.
    pub fn accepts(&self, chain: Option<&[CertificateDer]>) -> bool {
        let has = |name: &String| {
            let certificate = webpki::EndEntityCert::try_from(chain?.first()?).ok()?;
            let as_host = ServerName::try_from(name.as_str())
                .is_ok_and(|it| certificate.verify_is_valid_for_subject_name(&it).is_ok());
            Some(as_host || certificate.valid_uri_names().any(|uri| uri == name))
        };
        self.client_names.is_empty() || self.client_names.iter().any(|name| has(name) == Some(true))
    }
}

impl ClientTls {
    /// Any setting implies that TLS is wanted.
    pub fn if_wanted(self, asked: bool) -> Option<Self> {
        let has_files = self.authorities.file().is_some() || self.identity.is_some();
        (asked || has_files || self.server_name.is_some()).then_some(self)
    }

    pub fn load(&self) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(ServerVerifier::load(
                &self.authorities,
                self.any_name,
            )?);
        Ok(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.load()?),
            None => builder.with_no_client_auth(),
        })
    }

    /// Reads the files afresh, so that each new connection uses what is there now.
    pub(super) async fn handshake(
        &self,
        io: Box<dyn Io>,
        host: &str,
        protocol: Protocol,
    ) -> io::Result<Box<dyn Io>> {
        let mut config = self.load().map_err(|error| io::Error::other(format!("{error:#}")))?;
        config.alpn_protocols.extend((protocol == Protocol::Grpc).then(|| b"h2".to_vec()));
        let name = self.server_name.as_deref().unwrap_or(host).to_owned();
        let name = name.try_into().map_err(io::Error::other)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, io).await;
        Ok(Box::new(stream.map_err(TlsFailure::explain)?))
    }
}

impl KeyPair {
    pub fn of(certificate: Option<PathBuf>, key: Option<PathBuf>) -> Option<Self> {
        Some(Self { certificate: certificate?, key: key? })
    }

    fn load(&self) -> Result<Arc<SingleCertAndKey>> {
        let (chain, path) = (certificates(&self.certificate)?, self.key.display());
        // The parser's own message could quote the key.
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?)
            .ok()
            .with_context(|| format!("{path} holds no PEM private key"))?;
        let key = provider().key_provider.load_private_key(key).ok();
        let key = key.with_context(|| format!("cannot use the key {path}: {USABLE_KEYS}"))?;
        // rustls would compare them with a parser that refuses X.509 version 1, which peers may accept.
        let certified = chain.first().and_then(|it| webpki::anchor_from_trusted_cert(it).ok());
        ensure!(
            certified.is_some_and(|it| key.public_key() == Some(webpki::spki_for_anchor(&it))),
            "cannot use the key {path}: it does not belong to the first certificate in {}",
            self.certificate.display()
        );
        Ok(Arc::new(CertifiedKey::new(chain, key).into()))
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with any C compiler"
)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(crate::text::without_bom(&bytes).to_vec())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(path)?)
        .collect::<Result<Vec<_>, _>>()
        .unwrap_or_default();
    ensure!(!found.is_empty(), "{} holds no PEM certificate, or a damaged one", path.display());
    Ok(found)
}
