//! Programs on one core each.

use std::ffi::OsStr;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

pub const SERVER_CORE: &str = "0";
pub const LOAD_CORE: &str = "1";

pub struct Process(Child);

pub fn pinned(core: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program);
    command
}

impl Process {
    pub fn listening(command: &mut Command, port: u16) -> Result<Self> {
        let process = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        let listens = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        ensure!((0..200).any(listens), "this did not start: {command:?}");
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// The time that its threads have run.
    pub fn cpu_us(&self) -> Result<f64> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id()))?.flatten();
        let stats =
            threads.filter_map(|it| std::fs::read_to_string(it.path().join("schedstat")).ok());
        Ok(stats.map(|stat| value_after(&stat, "") / 1e3).sum())
    }

    pub fn resident_mib(&self) -> Result<f64> {
        Ok(value_after(&std::fs::read_to_string(format!("/proc/{}/status", self.id()))?, "VmRSS:")
            / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The number on the line that starts with `label`, or 0.
pub fn value_after(text: &str, label: &str) -> f64 {
    text.lines()
        .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
        .unwrap_or(0.0)
}
