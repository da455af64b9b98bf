//! Starting, failing to start, and logging.

use std::os::unix::net::UnixListener;

use super::THREE;
use crate::support::weir::Weir;
use crate::support::{assert_contains, directory, eventually, user_policy};

#[test]
fn a_failed_start_gives_one_clear_message() {
    let running = Weir::serve(&user_policy(THREE));
    let files = directory([
        ("good", user_policy(THREE).as_str()),
        ("bad", "domain: [a]"),
        ("empty/README", ""),
    ]);
    let not_a_socket = format!("unix:{}/bad", files.path().display());
    for (policy, variables, cause) in [
        ("bad", &[][..], "bad:1:9"),
        ("missing", &[], "missing: No such file"),
        ("empty", &[], "found no policy"),
        (
            "good",
            &[("WEIR_GRPC", running.grpc.as_str())],
            &format!("gRPC on {}: Address already in use", running.grpc),
        ),
        (
            "good",
            &[("WEIR_HTTP", running.http.as_str())],
            &format!("HTTP on {}: Address already in use", running.http),
        ),
        ("good", &[("WEIR_GRPC", &not_a_socket)], "Address already in use"),
        ("good", &[("WEIR_GRPC", "8081")], "HOST:PORT"),
        ("good", &[("SHADOW_MODE", "maybe")], "SHADOW_MODE"),
    ] {
        let Err(log) = Weir::start(&files.path().join(policy), variables) else {
            panic!("{cause}")
        };
        assert_contains(&log, &[cause]);
        assert_eq!(log.matches("error:").count(), 1, "{log}");
    }
    assert!(files.path().join("bad").is_file());
}

#[tokio::test]
async fn a_unix_socket_replaces_a_dead_one_and_is_removed_at_the_end() {
    let files = directory([("policy", user_policy(THREE).as_str())]);
    let socket = files.path().join("weir.sock");
    drop(UnixListener::bind(&socket).unwrap());
    let address = format!("unix:{}", socket.display());
    let start = || Weir::start(files.path(), &[("WEIR_GRPC", &address)]);
    let mut weir = start().unwrap();
    assert!(start().is_err());
    assert!(weir.admits("user=a").await);
    weir.signal("TERM");
    assert!(weir.process.0.wait().unwrap().success() && !socket.exists());
}

#[tokio::test]
async fn our_variable_beats_the_inherited_one_and_an_empty_one_is_unset() {
    let blocked = user_policy("limit: 0, unit: day");
    for (ours, admitted) in [("false", false), ("", true)] {
        let weir = Weir::serve_with(
            &blocked,
            &[("SHADOW_MODE", "1"), ("WEIR_SHADOW_MODE", ours), ("WEIR_THREADS", "")],
        );
        assert_eq!(weir.admits("user=a").await, admitted);
    }
}

#[tokio::test]
async fn debug_logs_show_escaped_keys_and_no_values() {
    let weir = Weir::serve_with(&user_policy(THREE), &[("LOG_LEVEL", "DEBUG")]);
    weir.ask("api\x1bkey=hunter2").await;
    eventually("the call is logged", async || weir.log().contains(r"[api\\x1bkey]")).await;
    assert!(!weir.log().contains("hunter2"));
}
