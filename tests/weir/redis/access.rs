//! Logging in, and what is said when that fails.

use super::{admitted, fallbacks, replica};
use crate::support::certificates::Authority;
use crate::support::redis::Redis;
use crate::support::weir::Weir;
use crate::support::{assert_contains, directory, eventually, free_port, user_policy};

const TWO: &str = "limit: 2, unit: year";

async fn assert_works(weir: &Weir) {
    assert_eq!(
        (admitted(weir, &format!("user={}", fastrand::u64(..)), 3, 1).await, fallbacks(weir).await),
        (2, 0),
        "{}",
        weir.log()
    );
}

async fn assert_complains(weir: &Weir, cause: &str) {
    eventually("the cause is logged", async || weir.log().to_lowercase().contains(cause)).await;
    assert_eq!(admitted(weir, "user=a", 3, 1).await, 2);
    let told = format!("{}{}{}", weir.log(), weir.status().await, weir.metrics().await);
    assert!(!told.contains("s3cret"), "{told}");
}

#[test]
fn a_bad_url_or_setting_stops_the_start_without_its_password() {
    let files = directory([("policy", user_policy(TWO).as_str())]);
    for (url, other, cause) in [
        ("redis://:s3cret@host:port", ("A", ""), "a port must be a number"),
        ("mysql://:s3cret@host", ("A", ""), "scheme must be"),
        ("redis://:s3cret@127.0.0.1:1", ("WEIR_STORE_PREFIX", "{a}"), "brace"),
        ("rediss://:s3cret@127.0.0.1:1", ("WEIR_STORE_CA", "/dev/null"), "no PEM certificate"),
        (
            "redis://:s3cret@127.0.0.1:1",
            ("WEIR_STATE", "state"),
            "--state is for counters in memory",
        ),
    ] {
        let log = Weir::start(files.path(), &[("WEIR_STORE", url), other]).err().unwrap();
        assert_contains(&log, &[cause]);
        assert!(!log.contains("s3cret"));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_user_with_a_password_over_tcp_or_a_socket() {
    let sockets = directory([]);
    let socket = sockets.path().join("redis.sock").display().to_string();
    let redis = Redis::start(&format!(
        "unixsocket {socket}\nuser default off\nuser ann on >s3cret/@ ~app:* +@all"
    ));
    let serve = |url: &str, password| {
        Weir::serve_with(
            &user_policy(TWO),
            &[
                ("WEIR_STORE", url),
                ("WEIR_STORE_PREFIX", "app:"),
                ("WEIR_STORE_PASSWORD", password),
            ],
        )
    };
    assert_works(&serve(&format!("redis://ann:s3cret%2F%40@127.0.0.1:{}/3", redis.port), "")).await;
    assert_works(&serve(&format!("redis+unix://ann:@{socket}"), "s3cret/@")).await;
    assert_complains(
        &serve(&format!("redis://ann:s3cret@127.0.0.1:{}", redis.port), ""),
        "password",
    )
    .await;
    assert_complains(&serve(&redis.url(), ""), "authentication").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn mutual_tls() {
    let (authority, port) = (Authority::new(), free_port());
    let leaf = authority.issue("127.0.0.1");
    let files = directory([
        ("crt", leaf.certificate.as_str()),
        ("key", &leaf.key),
        ("ca", &authority.pem()),
        ("other", &Authority::new().pem()),
    ]);
    let [certificate, key, ca, other] =
        ["crt", "key", "ca", "other"].map(|name| files.path().join(name).display().to_string());
    let _redis = Redis::start(&format!(
        "tls-port {port}\ntls-cert-file {certificate}\ntls-key-file {key}\ntls-ca-cert-file {ca}"
    ));
    let url = format!("rediss://127.0.0.1:{port}");
    let policy = directory([("policy", user_policy(TWO).as_str())]);
    let serve = |ca| {
        Weir::start(
            policy.path(),
            &[
                ("WEIR_STORE", &url),
                ("WEIR_STORE_CA", ca),
                ("WEIR_STORE_CERT", &certificate),
                ("WEIR_STORE_KEY", &key),
            ],
        )
    };
    assert_works(&serve(&ca).unwrap()).await;
    assert_contains(&serve(&other).err().unwrap(), &["invalid peer certificate"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_foreign_value_affects_its_key_alone_and_is_left_as_it_is() {
    for limit in
        [TWO, "algorithm: token_bucket, limit: 2, unit: year", "algorithm: concurrency, limit: 2"]
    {
        for (foreign, reading) in
            [("SET {} foreign", "GET {}"), ("LPUSH {} foreign", "LINDEX {} 0")]
        {
            let redis = Redis::start("");
            let weir = replica(&redis.url(), &user_policy(limit));
            assert!(weir.admits("user=a").await);
            let key = redis.counters().remove(0);
            redis.run::<()>(&format!("DEL {key}"));
            redis.run::<()>(&foreign.replace("{}", &key));
            assert_eq!(
                tokio::join!(admitted(&weir, "user=a", 20, 10), admitted(&weir, "user=b", 20, 10)),
                (1, 2)
            );
            assert_eq!(
                (
                    fallbacks(&weir).await,
                    redis.run::<String>(&reading.replace("{}", &key)).as_str()
                ),
                (20, "foreign")
            );
        }
    }
}
