use std::path::Path;

use tempfile::TempDir;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use weir::proto::rate_limit_service_client::RateLimitServiceClient;

use super::per_day;
use crate::support::certificates::{Authority, Leaf};
use crate::support::traffic::Traffic;
use crate::support::weir::{Weir, request};
use crate::support::{assert_contains, directory, eventually, http, swap_link};

/// A policy, and in `tls/` a link to the server's files from the first of these authorities.
fn mounted(authorities: &[&Authority]) -> TempDir {
    let files = directory([("policy.yaml", per_day(1_000_000).as_str())]);
    for (version, authority) in authorities.iter().enumerate() {
        let (leaf, folder) = (authority.issue("weir.test"), files.path().join(version.to_string()));
        std::fs::create_dir(&folder).unwrap();
        for (name, pem) in [("crt", leaf.certificate), ("key", leaf.key), ("ca", authority.pem())] {
            std::fs::write(folder.join(name), format!("\u{feff}{}", pem.replace('\n', "\r\n")))
                .unwrap();
        }
    }
    swap_link("0", &files.path().join("tls"));
    files
}

fn start(files: &Path, key: &str) -> Result<Weir, String> {
    let [certificate, key, ca] =
        ["tls/crt", key, "tls/ca"].map(|name| files.join(name).display().to_string());
    let names = ("WEIR_TLS_CLIENT_NAME", "envoy.test,spiffe://mesh/envoy");
    let variables = [
        ("WEIR_TLS_CERT", certificate.as_str()),
        ("WEIR_TLS_KEY", &key),
        ("WEIR_TLS_CLIENT_CA", &ca),
        names,
        ("WEIR_DRAIN", "1s"),
    ];
    Weir::start(&files.join("policy.yaml"), &variables)
}

/// A connection on which a call has worked.
async fn connect(weir: &Weir, trusted: &Authority, client: Option<Leaf>) -> Option<Channel> {
    let mut tls = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(trusted.pem()))
        .domain_name("weir.test");
    if let Some(leaf) = client {
        tls = tls.identity(Identity::from_pem(leaf.certificate, leaf.key));
    }
    let channel = Endpoint::from_shared(format!("https://{}", weir.grpc))
        .unwrap()
        .tls_config(tls)
        .unwrap()
        .connect()
        .await
        .ok()?;
    RateLimitServiceClient::new(channel.clone())
        .should_rate_limit(request("probe=1"))
        .await
        .ok()
        .map(|_| channel)
}

#[tokio::test]
async fn only_a_client_with_the_right_authority_and_name_gets_in() {
    let (ours, other) = (Authority::new(), Authority::new());
    let files = mounted(&[&ours]);
    let weir = start(files.path(), "tls/key").unwrap();
    for (client, accepted) in [
        (Some(ours.issue("envoy.test")), true),
        (Some(ours.issue("spiffe://mesh/envoy")), true),
        (Some(ours.issue("intruder.test")), false),
        (Some(other.issue("envoy.test")), false),
        (None, false),
    ] {
        assert_eq!(connect(&weir, &ours, client).await.is_some(), accepted);
    }
    assert!(weir.client().await.should_rate_limit(request("user=a")).await.is_err());
}

#[test]
fn unusable_files_stop_the_start() {
    let files = mounted(&[&Authority::new(), &Authority::new()]);
    for (key, cause) in [
        ("none", "cannot read"),
        ("tls/crt", "holds no PEM private key"),
        ("1/key", "cannot use the key"),
    ] {
        assert_contains(&start(files.path(), key).err().unwrap(), &[cause]);
    }
}

#[tokio::test]
async fn reloads_a_rotation_and_sigterm_fail_no_call() {
    let (old, new) = (Authority::new(), Authority::new());
    let files = mounted(&[&old, &new]);
    let mut weir = start(files.path(), "tls/key").unwrap();
    let traffic = Traffic::start(
        &connect(&weir, &old, Some(old.issue("envoy.test"))).await.unwrap(),
        "user=a",
        8,
    );
    for round in 0..100 {
        std::fs::write(files.path().join("next"), per_day(1_000_001 + round)).unwrap();
        std::fs::rename(files.path().join("next"), files.path().join("policy.yaml")).unwrap();
        let loads = async || weir.status().await["reload"]["successes"].as_u64();
        let before = loads().await;
        weir.signal("HUP");
        eventually("it reloads", async || loads().await > before).await;
    }

    swap_link("missing", &files.path().join("tls"));
    eventually("the failure shows", async || {
        weir.status().await["certificates"]["error"].is_string()
    })
    .await;
    assert!(connect(&weir, &old, Some(old.issue("envoy.test"))).await.is_some());
    swap_link("1", &files.path().join("tls"));
    eventually("it rotates", async || {
        connect(&weir, &new, Some(new.issue("envoy.test"))).await.is_some()
    })
    .await;
    assert!(connect(&weir, &new, Some(old.issue("envoy.test"))).await.is_none());

    weir.signal("TERM");
    eventually("health fails", async || {
        http::get(&weir.http, "/healthcheck", &[]).await.status == 500
    })
    .await;
    assert_eq!(weir.exit_code().await, Some(0));
    // After GOAWAY the client tries a new connection. No call that was accepted may have failed.
    let tally = traffic.stop().await;
    let unsent = ["ConnectError", r#"Canceled, "connection closed""#];
    assert!(tally.admitted > 0 && tally.refused == 0);
    assert!(
        tally
            .failures
            .iter()
            .all(|it| unsent.iter().any(|cause| format!("{it:?}").contains(cause))),
        "{:?}",
        tally.failures
    );
}
