//! The variables, mounts and certificates of each deployer's manifests.

use std::path::Path;
use std::process::{Command, Stdio};

use envoy_types::pb::ratelimit::config::ratelimit::v3::RateLimitDescriptor;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use super::{mounted, ratelimit, start};
use crate::support::ads::{Ads, rule};
use crate::support::message;
use crate::support::{
    assert_contains, directory, envoy::Envoy, free_port, http, redis::Redis, weir::Weir,
};

const POLICY: &str =
    "domain: demo\ndescriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 2}}]";

async fn limits_to_two(config: &str, weir: &str, redis: &Redis) {
    let envoy = Envoy::start(config, weir, free_port()).await;
    for status in [200, 200, 429] {
        assert_eq!(envoy.get("/", &[("x-user", b"ann")]).await.status, status);
    }
    assert!(redis.says("KEYS *", "weir:"));
}

fn redis_variables(redis: &Redis) -> String {
    format!("REDIS_SOCKET_TYPE=tcp REDIS_URL=localhost:{}", redis.port)
}

#[tokio::test]
#[ignore = "needs envoy and redis-server"]
async fn istio_contour_and_kgateway() {
    // A socket on `::` accepts IPv4 only when it covers every interface, so the mapped form stands in.
    let istio = "RUNTIME_WATCH_ROOT=false HOST=::ffff:127.0.0.1 GRPC_HOST=::ffff:127.0.0.1";
    for own in [istio, "RUNTIME_WATCH_ROOT=false", ""] {
        let (redis, (_root, files)) = (Redis::start(""), mounted(POLICY));
        let weir = start(&format!("{own} {files} {} LOG_LEVEL=debug", redis_variables(&redis)));
        let ipv4 = |address: &str| format!("127.0.0.1:{}", address.rsplit(':').next().unwrap());
        assert_eq!(http::get(&ipv4(&weir.http), "/healthcheck", &[]).await.body, "OK");
        limits_to_two(&Envoy::config("quickstart"), &ipv4(&weir.grpc), &redis).await;

        let page = async |path| http::get(&weir.admin, path, &[]).await;
        assert_contains(
            &page("/rlconfig").await.body,
            &["demo.user: unit=YEAR requests_per_unit=2"],
        );
        assert_contains(
            &page("/stats").await.body,
            &["ratelimit.service.rate_limit.demo.user.over_limit: 1\n"],
        );
        assert_eq!(page("/v1/status").await.status, 404);
    }
}

/// RSA keys in PKCS#1, and certificates with no extended key usage.
fn gateway_certificates(directory: &Path) {
    let script = "openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=ca
        issue() {
          openssl genrsa -traditional -out $1.key 2048
          openssl req -new -key $1.key -subj /CN=$1 -addext \"subjectAltName=$2\" |
            openssl x509 -req -CA ca.crt -CAkey ca.key -copy_extensions copy -out $1.crt
        }
        issue tls 'DNS:*.envoy-gateway-system' && issue gateway DNS:localhost";
    let made = Command::new("sh")
        .args(["-ec", script])
        .current_dir(directory)
        .stderr(Stdio::null())
        .status();
    assert!(made.unwrap().success());
}

#[tokio::test]
#[ignore = "needs envoy, openssl and redis-server"]
async fn envoy_gateway() {
    let (redis, files, port) = (Redis::start(""), directory([]), free_port());
    gateway_certificates(files.path());
    let (certs, read) =
        (files.path().display(), |name| std::fs::read_to_string(files.path().join(name)).unwrap());
    assert_contains(&read("tls.key"), &["BEGIN RSA PRIVATE KEY"]);
    let weir = start(&format!(
        "RUNTIME_ROOT={certs}/data RUNTIME_SUBDIRECTORY=ratelimit RUNTIME_IGNOREDOTFILES=true RUNTIME_WATCH_ROOT=false
        FORCE_START_WITHOUT_INITIAL_CONFIG=true CONFIG_TYPE=GRPC_XDS_SOTW
        CONFIG_GRPC_XDS_SERVER_URL=localhost:{port} CONFIG_GRPC_XDS_NODE_ID=envoy-ratelimit
        CONFIG_GRPC_XDS_SERVER_USE_TLS=true CONFIG_GRPC_XDS_SERVER_TLS_CACERT={certs}/ca.crt
        CONFIG_GRPC_XDS_CLIENT_TLS_CERT={certs}/tls.crt CONFIG_GRPC_XDS_CLIENT_TLS_KEY={certs}/tls.key
        GRPC_SERVER_USE_TLS=true GRPC_SERVER_TLS_CA_CERT={certs}/ca.crt
        GRPC_SERVER_TLS_CERT={certs}/tls.crt GRPC_SERVER_TLS_KEY={certs}/tls.key
        USE_PROMETHEUS=true PROMETHEUS_ADDR=127.0.0.1:0 PROMETHEUS_MAPPER_YAML={certs}/absent.yaml {}",
        redis_variables(&redis)
    ));
    assert_eq!(http::get(&weir.http, "/healthcheck", &[]).await.status, 200);

    let tls = ServerTlsConfig::new()
        .identity(Identity::from_pem(read("gateway.crt"), read("gateway.key")));
    let ads = Ads::start(port, Some(tls.client_ca_root(Certificate::from_pem(read("ca.crt")))));
    let ack = ads.push("1", vec![("demo", vec![rule("user", "", 2)])]).await;
    assert_eq!((ack.version_info.as_str(), ack.error_detail), ("1", None));
    assert_eq!(ack.node.unwrap().id, "envoy-ratelimit");

    let cluster = format!(
        "  - name: weir
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        \"@type\": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        common_tls_context:
          validation_context: {{trusted_ca: {{filename: {certs}/ca.crt}}}}
          tls_certificates: [{{certificate_chain: {{filename: {certs}/gateway.crt}}, private_key: {{filename: {certs}/gateway.key}}}}]\n"
    );
    limits_to_two(
        &Envoy::config("quickstart").replace("  - name: weir\n", &cluster),
        &weir.grpc,
        &redis,
    )
    .await;

    let metrics = http::get(weir.ratelimit_metrics.as_ref().unwrap(), "/metrics", &[]).await.body;
    for (name, count) in [
        ("total_hits", 3),
        ("within_limit", 2),
        ("over_limit", 1),
        ("near_limit", 1),
        ("shadow_mode", 0),
    ] {
        assert_contains(
            &metrics,
            &[&format!(
                "ratelimit_service_rate_limit_{name}{{domain=\"demo\",key1=\"user\"}} {count}\n"
            )],
        );
    }
    assert_contains(
        &metrics,
        &[
            "ratelimit_service_total_requests{grpc_method=\"ShouldRateLimit\"} 3\n",
            "ratelimit_service_response_time_seconds_count{grpc_method=\"ShouldRateLimit\"} 3\n",
            "ratelimit_service_config_load_success 1\n",
            "ratelimit_service_config_load_error 0\n",
        ],
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn ai_gateway_quotas() {
    let (redis, port) = (Redis::start(""), free_port());
    let ads = Ads::start(port, None);
    let variables = format!(
        "CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_NODE_ID=envoy-ai-gateway-ratelimit CONFIG_GRPC_XDS_SERVER_URL=127.0.0.1:{port}
        RUNTIME_ROOT=/absent RUNTIME_SUBDIRECTORY=ratelimit LOG_LEVEL=debug {}",
        redis_variables(&redis)
    );
    let weir =
        Weir::spawn(ratelimit(&variables).arg("--quotaRateLimitServiceAddr=127.0.0.1")).unwrap();
    let quota =
        |key, limit| message!(RateLimitDescriptor { quota_mode: true, ..rule(key, "", limit) });
    let backend = message!(RateLimitDescriptor {
        rate_limit: None,
        descriptors: vec![quota("small|a", 1), quota("large", 2)],
        ..rule("backend_name", "llm", 0)
    });
    ads.push("1", vec![("test", vec![backend])]).await;
    for admitted in [true, true, false] {
        assert_eq!(
            weir.admits("backend_name=llm,small|a=x backend_name=llm,large=x").await,
            admitted
        );
    }
}
