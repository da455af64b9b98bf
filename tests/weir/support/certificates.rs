use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use tempfile::TempDir;

/// A certificate authority for one test.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub struct Leaf {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, format!("authority {}", fastrand::u64(..)));
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// For a DNS name, an IP address or a URI.
    pub fn issue(&self, name: &str) -> Leaf {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        if name.contains("://") {
            params.subject_alt_names = vec![SanType::URI(name.try_into().unwrap())];
        }
        Leaf {
            certificate: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }
}

/// A directory with `NAME.crt` and `NAME.key`, as `openssl` makes them, for these names:
///
/// - `ca` and `other`: self-signed, for `localhost`;
/// - `leaf`, `v1` and `p521`: from `ca`, and for `localhost` except for `v1`, which can have no name;
/// - `expired`: like `ca`, but out of date.
pub fn awkward() -> TempDir {
    let script = "new() { openssl req -newkey ec -pkeyopt ec_paramgen_curve:$2 -nodes -keyout $1.key -subj /CN=$1 $3; }
        name='-addext subjectAltName=DNS:localhost'
        issue='openssl x509 -req -CA ca.crt -CAkey ca.key -copy_extensions copy'
        new ca P-256 \"$name -x509\" >ca.crt
        new other P-256 \"$name -x509\" >other.crt
        new leaf P-256 \"$name\" | $issue >leaf.crt
        new p521 P-521 \"$name\" | $issue >p521.crt
        # From OpenSSL 3.2, version 1 must be asked for.
        v1=$(openssl req -help 2>&1 | grep -o -e -x509v1 || echo -x509)
        new v1 P-256 \"$v1 -config /dev/null -CA ca.crt -CAkey ca.key\" >v1.crt
        openssl x509 -in v1.crt -text | grep -q 'Version: 1'";
    let files = TempDir::new().unwrap();
    let made = Command::new("sh").args(["-ec", script]).current_dir(&files).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));

    let (mut params, key) =
        (CertificateParams::new(["localhost".into()]).unwrap(), KeyPair::generate().unwrap());
    (params.is_ca, params.not_after) =
        (IsCa::Ca(BasicConstraints::Unconstrained), rcgen::date_time_ymd(2001, 1, 1));
    std::fs::write(files.path().join("expired.crt"), params.self_signed(&key).unwrap().pem())
        .unwrap();
    std::fs::write(files.path().join("expired.key"), key.serialize_pem()).unwrap();
    files
}
