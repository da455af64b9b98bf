//! Certificates that Go accepts, towards Redis and xDS and on the gRPC listener.
//! `SSL_CERT_FILE` stands for the system's authorities.

use std::process::Command;

use tempfile::TempDir;
use tonic::transport::{Identity, ServerTlsConfig};

use super::{ONE, mounted, ratelimit};
use crate::support::ads::Ads;
use crate::support::certificates::awkward;
use crate::support::redis::Redis;
use crate::support::weir::{Weir, command, run};
use crate::support::{assert_contains, eventually, free_port, user_policy};

fn start(certificates: &TempDir, variables: &str) -> Result<Weir, String> {
    Weir::spawn(ratelimit(variables).current_dir(certificates))
}

/// It shows the certificate `name`, and checks those of clients against `ca`.
fn tls_redis(certificates: &TempDir, name: &str, more: &str) -> (Redis, u16) {
    let (folder, port) = (certificates.path().display(), free_port());
    let config = format!(
        "tls-port {port}\ntls-cert-file {folder}/{name}.crt\ntls-key-file {folder}/{name}.key
        tls-ca-cert-file {folder}/ca.crt\ntls-auth-clients optional\n{more}"
    );
    (Redis::start(&config), port)
}

fn to_redis(port: u16) -> String {
    format!("REDIS_TLS=true REDIS_SOCKET_TYPE=tcp REDIS_URL=localhost:{port}")
}

#[tokio::test]
#[ignore = "needs openssl and redis-server"]
async fn redis_is_trusted_as_the_reference_trusts_it() {
    let ((_root, files), certificates) = (mounted(&user_policy(ONE)), awkward());
    let v1 = "REDIS_TLS_CACERT=ca.crt REDIS_TLS_CLIENT_CERT=v1.crt REDIS_TLS_CLIENT_KEY=v1.key";
    for (name, config, variables) in [
        ("ca", "", "REDIS_TLS_CACERT=ca.crt"),
        ("ca", "tls-protocols TLSv1.2", "SSL_CERT_FILE=ca.crt"),
        ("leaf", "", "REDIS_TLS_CACERT=leaf.crt"),
        ("leaf", "", "REDIS_TLS_CACERT=other.crt SSL_CERT_FILE=ca.crt"),
        ("leaf", "tls-auth-clients yes", v1),
        (
            "ca",
            "",
            "REDIS_TLS_CACERT=ca.crt REDIS_URL=127.0.0.1:{port} REDIS_TLS_SKIP_HOSTNAME_VERIFICATION=true",
        ),
    ] {
        let (redis, port) = tls_redis(&certificates, name, config);
        let variables = variables.replace("{port}", &port.to_string());
        let weir =
            start(&certificates, &format!("{files} {} {variables}", to_redis(port))).unwrap();
        assert!(weir.admits("user=ann").await);
        assert!(redis.says("KEYS *", "weir:"), "{variables}: {}", weir.log());
    }
}

#[test]
#[ignore = "needs openssl and redis-server"]
fn a_tls_failure_towards_redis_stops_the_start_with_its_remedy() {
    let ((_root, files), certificates) = (mounted(&user_policy(ONE)), awkward());
    let any_name = "REDIS_TLS_SKIP_HOSTNAME_VERIFICATION=true";
    for (name, config, variables, remedy) in [
        ("other", "", "", "its own certificate if that is self-signed"),
        ("other", "", any_name, "its own certificate if that is self-signed"),
        ("expired", "", "REDIS_TLS_CACERT=expired.crt", "certificate expired"),
        ("ca", "", "REDIS_URL=127.0.0.1:{port}", "add this one to its subjectAltName"),
        ("v1", "", any_name, "X.509 version 1; issue it again"),
        ("p521", "", "", "P-521 is not supported"),
        ("leaf", "tls-auth-clients yes", "", "give Weir a client certificate"),
        (
            "leaf",
            "",
            "REDIS_TLS_CLIENT_CERT=other.crt REDIS_TLS_CLIENT_KEY=other.key",
            "does not trust Weir's",
        ),
        (
            "leaf",
            "",
            "REDIS_TLS_CLIENT_CERT=p521.crt REDIS_TLS_CLIENT_KEY=p521.key",
            "P-521 is not supported",
        ),
    ] {
        let (_redis, port) = tls_redis(&certificates, name, config);
        let variables = variables.replace("{port}", &port.to_string());
        let variables = format!("{files} {} REDIS_TLS_CACERT=ca.crt {variables}", to_redis(port));
        assert_contains(&start(&certificates, &variables).err().expect(remedy), &[remedy]);
    }
    let plain = Redis::start("");
    let log = start(&certificates, &format!("{files} {}", to_redis(plain.port))).err().unwrap();
    assert_contains(&log, &["TLS on this port"]);
    assert!(
        start(&certificates, &format!("{files} {}", to_redis(free_port()))).is_ok(),
        "it is only absent"
    );
}

#[test]
#[ignore = "needs openssl and redis-server"]
fn a_tls_failure_towards_a_sentinels_master_stops_the_start() {
    let ((_root, files), certificates) = (mounted(&user_policy(ONE)), awkward());
    let (_master, master) = tls_redis(&certificates, "leaf", "");
    let monitor = format!("sentinel monitor main 127.0.0.1 {master} 1");
    let (_sentinel, sentinel) = tls_redis(&certificates, "leaf", &monitor);
    let variables = format!(
        "{files} REDIS_TLS=true REDIS_TLS_CACERT=ca.crt REDIS_TYPE=sentinel REDIS_URL=main,localhost:{sentinel}"
    );
    let log = start(&certificates, &variables).err().unwrap();
    assert_contains(&log, &[&format!("127.0.0.1:{master}"), "subjectAltName"]);
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn the_xds_server_is_trusted_as_the_reference_trusts_it() {
    let certificates = awkward();
    let read = |name: String| std::fs::read(certificates.path().join(name)).unwrap();
    for (name, ca, system, trusted) in [
        ("ca", "ca", "other", true),
        ("leaf", "other", "ca", true),
        ("ca", "other", "other", false),
    ] {
        let identity = Identity::from_pem(read(format!("{name}.crt")), read(format!("{name}.key")));
        let port = free_port();
        let ads = Ads::start(port, Some(ServerTlsConfig::new().identity(identity)));
        let variables = format!(
            "CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_SERVER_URL=localhost:{port} CONFIG_GRPC_XDS_SERVER_USE_TLS=true
            CONFIG_GRPC_XDS_SERVER_TLS_CACERT={ca}.crt SSL_CERT_FILE={system}.crt"
        );
        let weir = start(&certificates, &variables).unwrap();
        if trusted {
            assert_eq!(ads.push("1", vec![]).await.version_info, "1");
        } else {
            eventually("the remedy is logged", async || weir.log().contains("self-signed")).await;
            assert!(ads.requests().is_empty());
        }
    }
}

fn listener(files: &str, name: &str) -> String {
    format!(
        "{files} GRPC_SERVER_USE_TLS=true GRPC_SERVER_TLS_CERT={name}.crt GRPC_SERVER_TLS_KEY={name}.key"
    )
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn clients_are_trusted_as_the_reference_trusts_them_unless_anyone_could_be_one() {
    let ((_root, files), certificates) = (mounted(&user_policy(ONE)), awkward());
    let system = "GRPC_CLIENT_TLS_CACERT=other.crt SSL_CERT_FILE=ca.crt";
    for (client, variables, refusal) in [
        ("other", "GRPC_CLIENT_TLS_CACERT=other.crt", None),
        ("leaf", &format!("{system} GRPC_CLIENT_TLS_SAN=localhost"), None),
        ("other", "GRPC_CLIENT_TLS_SAN=unused", None),
        ("leaf", system, Some("add the peer's authority")),
        (
            "other",
            &format!("{system} GRPC_CLIENT_TLS_SAN=envoy"),
            Some("none of the allowed names"),
        ),
        ("other", "GRPC_CLIENT_TLS_CACERT=ca.crt", Some("self-signed")),
        ("expired", "GRPC_CLIENT_TLS_CACERT=expired.crt", Some("certificate expired")),
        ("v1", "GRPC_CLIENT_TLS_CACERT=ca.crt", Some("X.509 version 1")),
    ] {
        let weir =
            start(&certificates, &format!("{} {variables}", listener(&files, "leaf"))).unwrap();
        let ask = format!(
            "ask test user=ann --grpc {} --server-name localhost --ca ca.crt --cert {client}.crt --key {client}.key",
            weir.grpc
        );
        let asked = run(command().args(ask.split(' ')).current_dir(&certificates));
        assert_eq!(asked.code == 0, refusal.is_none(), "{variables}: {}", asked.stderr);
        if let Some(cause) = refusal {
            eventually(cause, async || weir.log().contains(cause)).await;
        }
    }
}

#[test]
#[ignore = "needs openssl"]
fn the_listener_shows_a_version_1_certificate_and_explains_a_p521_key() {
    let ((_root, files), certificates) = (mounted(&user_policy(ONE)), awkward());
    let weir = start(&certificates, &listener(&files, "v1")).unwrap();
    let connect = ["s_client", "-CAfile", "ca.crt", "-verify_return_error", "-connect", &weir.grpc];
    let connected =
        Command::new("openssl").args(connect).current_dir(&certificates).output().unwrap();
    assert_contains(
        &String::from_utf8_lossy(&connected.stdout),
        &["Verification: OK", "Cipher is TLS_"],
    );

    let mismatched = format!("{} GRPC_SERVER_TLS_KEY=leaf.key", listener(&files, "v1"));
    assert_contains(&start(&certificates, &mismatched).err().unwrap(), &["does not belong"]);
    let p521 = start(&certificates, &listener(&files, "p521")).err().unwrap();
    assert_contains(&p521, &["P-384 or Ed25519; P-521 is not supported"]);
}
