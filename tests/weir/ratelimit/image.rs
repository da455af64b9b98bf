//! What a container finds in the image: its entrypoint, and the paths that it looks in.

use std::process::Command;

use super::{ONE, mounted, start_isolated};
use crate::support::redis::Redis;
use crate::support::weir::{Weir, isolated, run};
use crate::support::{assert_contains, directory, user_policy};

/// What a container engine runs for the Dockerfile, when a manifest gives `args` and no `command`.
/// The policy in `/etc/weir` refuses every call.
fn container(args: &[&str]) -> Command {
    let instruction = |name| {
        let mut lines = include_str!("../../../deploy/Dockerfile").lines();
        let words = lines.find_map(|line| line.strip_prefix(name));
        words.map_or(Vec::new(), |it| serde_json::from_str::<Vec<&str>>(it).unwrap())
    };
    let rest = if args.is_empty() { instruction("CMD") } else { args.into() };
    let words = [instruction("ENTRYPOINT"), rest].concat();
    let blocked = user_policy("limit: 0, unit: day");
    let setup =
        format!("mount -t tmpfs etc /etc; mkdir /etc/weir; echo '{blocked}' >/etc/weir/policy");
    let mut command = isolated(words[0], &setup);
    command.args(&words[1..]);
    command
}

fn admits(weir: &Weir) -> bool {
    let asked = weir.run_beside("ask test user=ann --grpc [::1]:8081");
    assert!(asked.code < 2, "{}", asked.stderr);
    asked.code == 0
}

#[test]
#[ignore = "needs unshare, nsenter and ip"]
fn a_manifest_for_the_reference_needs_no_command() {
    let (_root, files) = mounted(&user_policy(ONE));
    for args in [&[][..], &["/bin/ratelimit"], &["--quotaRateLimitServiceAddr=localhost"]] {
        let weir = start_isolated(&mut container(args), &files);
        assert!(admits(&weir) && !admits(&weir), "{args:?}");
    }
}

#[test]
#[ignore = "needs unshare, nsenter and ip"]
fn without_the_references_variables_the_image_is_weir() {
    let weir = start_isolated(&mut container(&[]), "");
    assert!(!admits(&weir));
    assert_eq!((weir.http.as_str(), weir.admin.as_str()), ("[::]:8080", "127.0.0.1:6070"));
    for args in [&["/bin/weir", "check", "/etc/weir"][..], &["check", "/etc/weir"]] {
        assert_contains(&run(&mut container(args)).stdout, &["1 rule"]);
    }
}

#[test]
#[ignore = "needs unshare, nsenter, ip and redis-server"]
fn without_a_url_it_uses_the_references_default_socket() {
    let ((_root, files), sockets) = (mounted(&user_policy(ONE)), directory([]));
    let sockets = sockets.path().display();
    let redis = Redis::start(&format!("unixsocket {sockets}/ratelimit.sock"));
    let setup = format!("mount -t tmpfs run /var/run; ln -s {sockets} /var/run/nutcracker");
    assert!(admits(&start_isolated(&mut isolated("ratelimit", &setup), &files)));
    assert!(redis.says("KEYS *", "weir:"));
}
