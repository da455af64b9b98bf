//! Files, processes and policies, for the tests inside the crate too.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A child process that ends with its test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn signal(process: &Process, name: &str) {
    let kill = format!("kill -{name} {}", process.0.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

pub fn in_repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A new directory with these files in it.
pub fn directory<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    directory
}

/// Points `link` at `target` in one step, as the kubelet does.
pub fn swap_link(target: &str, link: &Path) {
    std::os::unix::fs::symlink(target, link.with_added_extension("tmp")).unwrap();
    std::fs::rename(link.with_added_extension("tmp"), link).unwrap();
}

/// A policy of the domain `test` with one rule, for the key `user`.
pub fn user_policy(limit: &str) -> String {
    policy(&format!("- {{key: user, rate_limit: {{{limit}}}}}"))
}

pub fn policy(rules: &str) -> String {
    format!("domain: test\ndescriptors:\n{rules}\n")
}

/// A port for a program that cannot pick its own. It lies below the range that the kernel hands out,
/// so no other test's socket takes it meanwhile.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU32, Ordering};
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        11_000 + (std::process::id() % 20 * 500 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000
    };
    std::iter::repeat_with(next)
        .map(|port| port as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Waits for another process to bring something about.
pub async fn eventually(what: &str, mut happened: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !happened().await {
        assert!(started.elapsed() < Duration::from_secs(30), "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
