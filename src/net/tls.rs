//! TLS settings from PEM files, which may change while the server runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, ServerConfig, server::WebPkiClientVerifier};

/// A certificate chain and its key.
#[derive(Clone, Debug)]
pub(crate) struct KeyPair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) struct ServerTls {
    pub identity: KeyPair,
    /// Clients must show a certificate from these authorities.
    pub client_ca: Option<PathBuf>,
    /// It must have one of these names, if there are any.
    pub client_names: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ClientTls {
    /// Trusted in place of the system's authorities.
    pub ca: Option<PathBuf>,
    pub identity: Option<KeyPair>,
    /// The name that the server must have, in place of its address's host.
    pub server_name: Option<String>,
}

impl ServerTls {
    pub fn files(&self) -> Vec<PathBuf> {
        [&self.identity.certificate, &self.identity.key]
            .into_iter()
            .chain(&self.client_ca)
            .cloned()
            .collect()
    }

    pub fn load(&self) -> Result<Arc<ServerConfig>> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let builder = match &self.client_ca {
            Some(ca) => builder.with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(authorities(ca)?.into(), provider())
                    .build()?,
            ),
            None => builder.with_no_client_auth(),
        };
        let mut config = self.identity.load(|chain, key| builder.with_single_cert(chain, key))?;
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
        (asked || self.ca.is_some() || self.identity.is_some() || self.server_name.is_some())
            .then_some(self)
    }

    /// Reads the files afresh, so that each new connection uses what is there now.
    pub fn load(&self) -> Result<Arc<ClientConfig>> {
        let roots = self.ca.as_deref().map_or_else(|| Ok(system_authorities()), authorities)?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut config = match &self.identity {
            Some(identity) => {
                identity.load(|chain, key| builder.with_client_auth_cert(chain, key))?
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config.into())
    }
}

impl KeyPair {
    pub fn of(certificate: Option<PathBuf>, key: Option<PathBuf>) -> Option<Self> {
        Some(Self { certificate: certificate?, key: key? })
    }

    fn load<T>(
        &self,
        build: impl FnOnce(
            Vec<CertificateDer<'static>>,
            PrivateKeyDer<'static>,
        ) -> Result<T, rustls::Error>,
    ) -> Result<T> {
        let (chain, path) = (certificates(&self.certificate)?, self.key.display());
        // The parser's own message could quote the key.
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?)
            .ok()
            .with_context(|| format!("{path} holds no PEM private key"))?;
        build(chain, key).with_context(|| {
            format!("cannot use the key {path} with {}", self.certificate.display())
        })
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

fn authorities(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).with_context(|| format!("cannot trust {}", path.display()))?;
    }
    Ok(roots)
}

fn system_authorities() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}
