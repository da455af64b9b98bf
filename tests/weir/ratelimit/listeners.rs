//! Listening as Go does. Whatever binds every interface does so in a network of its own.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use super::{ONE, mounted, ratelimit, start, start_isolated};
use crate::support::weir::{Weir, isolated};
use crate::support::{assert_contains, free_port, user_policy};

const ONLY_V6: &str = "echo 1 >/proc/sys/net/ipv6/bindv6only";
const NO_V6: &str = "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6";

#[track_caller]
fn assert_reached(weir: &Weir, hosts: &[&str]) {
    for host in hosts {
        let asked = weir.run_beside(&format!("ask test user={host} --grpc {host}:8081"));
        assert_eq!(asked.code, 0, "{}", asked.stderr);
    }
}

#[test]
#[ignore = "needs unshare, nsenter and ip"]
fn every_interface_means_both_families() {
    let (root, files) = mounted(&user_policy(ONE));
    for (setup, host) in [("true", ""), (ONLY_V6, "0.0.0.0"), (ONLY_V6, "::")] {
        let variables = format!("{files} GRPC_HOST={host} USE_PROMETHEUS=true");
        let weir = start_isolated(&mut isolated("ratelimit", setup), &variables);
        assert_reached(&weir, &["127.0.0.1", "[::1]"]);
        let others = [&weir.http, &weir.admin, weir.ratelimit_metrics.as_ref().unwrap()];
        assert_eq!(others, ["[::]:8080", "[::]:6070", "[::]:9090"]);
    }
    let mut serve = isolated("weir", "true");
    serve.args(["serve", "--grpc=0.0.0.0:8081"]).arg(root.path().join("ratelimit/config"));
    assert_reached(&start_isolated(&mut serve, &files), &["127.0.0.1", "[::1]"]);
}

#[test]
#[ignore = "needs unshare, nsenter and ip"]
fn ipv6_may_be_switched_off() {
    let (_root, files) = mounted(&user_policy(ONE));
    assert_reached(&start_isolated(&mut isolated("ratelimit", NO_V6), &files), &["127.0.0.1"]);
}

#[tokio::test]
async fn a_new_process_may_listen_before_the_old_one_has_gone() {
    let (_root, files) = mounted(&user_policy(ONE));
    let variables = format!("{files} PORT={} GRPC_PORT={}", free_port(), free_port());
    let (old, new) = (start(&variables), start(&variables));
    drop(old);
    assert!(new.admits("user=ann").await);
}

#[tokio::test]
async fn only_the_debug_and_metrics_ports_may_belong_to_another_program() {
    let ((_root, files), taken) =
        (mounted(&user_policy(ONE)), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    let weir = start(&format!(
        "{files} DEBUG_PORT={port} USE_PROMETHEUS=true PROMETHEUS_ADDR=127.0.0.1:{port}"
    ));
    assert!(weir.admits("user=ann").await);
    assert_contains(&weir.log(), &["cannot listen for the admin API", "cannot listen for metrics"]);
    assert!(Weir::spawn(&mut ratelimit(&format!("{files} GRPC_PORT={port}"))).is_err());
}

#[test]
fn a_socket_may_be_abstract() {
    let ((root, files), name) = (mounted(&user_policy(ONE)), format!("weir-{}", fastrand::u64(..)));
    let mut command = ratelimit(&format!("{files} GRPC_UDS=@{name}"));
    let _weir = Weir::spawn(command.current_dir(&root)).unwrap();
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
}
