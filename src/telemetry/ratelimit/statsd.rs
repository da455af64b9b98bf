//! The same statistics for StatsD or DogStatsD.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use regex_lite::{Captures, Regex};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UdpSocket, lookup_host};

use super::counters;
use crate::limiter::Limiter;
use crate::telemetry::{ServerMetrics, server_metrics::BOUNDS};

const TIMEOUT: Duration = Duration::from_secs(3);
/// Fits an Ethernet frame.
const MAX_DATAGRAM_BYTES: usize = 1_400;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum StatsdProtocol {
    #[value(aliases = ["tcp4", "tcp6"])]
    Tcp,
    #[value(aliases = ["udp4", "udp6"])]
    Udp,
}

#[derive(Clone)]
pub(crate) struct StatsdConfig {
    /// `HOST:PORT`.
    pub address: String,
    pub protocol: StatsdProtocol,
    pub interval: Duration,
    pub tags: Vec<(String, String)>,
    /// Set for DogStatsD. The first that matches a name rewrites it.
    pub mogrifiers: Option<Vec<Mogrifier>>,
}

/// Turns parts of a statistic's name into tags. In `name` and the tags, `$1` is a group of `pattern`.
#[derive(Clone)]
pub(crate) struct Mogrifier {
    pub pattern: Regex,
    pub name: String,
    pub tags: Vec<(String, String)>,
}

pub(crate) struct Statsd {
    config: StatsdConfig,
    /// What the last flush that worked had reached.
    sent: HashMap<String, u64>,
    timed: [u64; BOUNDS.len() + 1],
    stream: Option<TcpStream>,
    failing: bool,
}

impl Statsd {
    pub fn new(config: StatsdConfig) -> Self {
        Self { config, sent: HashMap::new(), timed: [0; _], stream: None, failing: false }
    }

    pub fn interval(&self) -> Duration {
        self.config.interval
    }

    /// Sends what has been counted since the last flush that worked.
    pub async fn flush(&mut self, limiter: &Limiter, metrics: &ServerMetrics) {
        let (counts, timed): (HashMap<_, _>, _) =
            (counters(limiter, metrics).into_iter().collect(), metrics.grpc_latency.buckets());
        let grown = counts.iter().map(|(name, count)| {
            (name, count - self.sent.get(name).filter(|sent| *sent <= count).unwrap_or(&0))
        });
        let mut lines: Vec<_> = grown
            .filter(|(_, added)| *added > 0)
            .map(|(name, added)| self.line(name, &format!("{added}|c")))
            .collect();
        // One sample stands for all the calls of a bucket, by its sampling rate.
        for ((now, before), bound) in timed
            .iter()
            .zip(self.timed)
            .zip(BOUNDS.iter().chain(BOUNDS.last()))
            .filter(|((now, before), _)| *now > before)
        {
            let sample = format!("{}|ms|@{}", *bound as f64 / 1e3, 1.0 / (now - before) as f64);
            lines.push(self.line("ratelimit_server.ShouldRateLimit.response_time", &sample));
        }
        if lines.is_empty() {
            return;
        }
        match tokio::time::timeout(TIMEOUT, self.send(&lines))
            .await
            .unwrap_or(Err(io::ErrorKind::TimedOut.into()))
        {
            Ok(()) => (self.sent, self.timed, self.failing) = (counts, timed, false),
            Err(error) if !std::mem::replace(&mut self.failing, true) => {
                tracing::warn!(address = self.config.address, %error, "cannot send to StatsD")
            }
            Err(_) => {}
        }
    }

    fn line(&self, name: &str, sample: &str) -> String {
        let extra = self.config.tags.iter().cloned();
        let Some(mogrifiers) = &self.config.mogrifiers else {
            let tags: String = extra.map(|(key, value)| format!(".__{key}={value}")).collect();
            return format!("{name}{tags}:{sample}\n");
        };
        let (name, tags) = match mogrifiers
            .iter()
            .find_map(|it| Some((it, it.pattern.captures(name)?)))
        {
            Some((it, groups)) => (
                expand(&it.name, &groups),
                it.tags.iter().map(|(key, value)| (key.clone(), expand(value, &groups))).collect(),
            ),
            None => (name.to_owned(), Vec::new()),
        };
        // A comma in a caller's value would start a tag of its own.
        let tags: Vec<_> = extra
            .chain(tags)
            .map(|(key, value)| format!("{key}:{}", value.replace(',', "_")))
            .collect();
        format!("{name}:{sample}{}{}\n", if tags.is_empty() { "" } else { "|#" }, tags.join(","))
    }

    async fn send(&mut self, lines: &[String]) -> io::Result<()> {
        if self.config.protocol == StatsdProtocol::Tcp {
            // Writing to a connection that the other end has closed would lose this flush.
            let is_open = |stream: &TcpStream| {
                stream.try_read(&mut [0]).is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
            };
            let mut stream = match self.stream.take().filter(is_open) {
                Some(stream) => stream,
                None => TcpStream::connect(&self.config.address).await?,
            };
            stream.write_all(lines.concat().as_bytes()).await?;
            self.stream = Some(stream);
            return Ok(());
        }
        let agent = lookup_host(&self.config.address)
            .await?
            .min_by_key(|it| it.is_ipv6())
            .ok_or(io::ErrorKind::NotFound)?;
        let socket = UdpSocket::bind(if agent.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
        let mut datagram = String::new();
        for line in lines {
            if !datagram.is_empty() && datagram.len() + line.len() > MAX_DATAGRAM_BYTES {
                socket.send_to(std::mem::take(&mut datagram).as_bytes(), agent).await?;
            }
            datagram += line;
        }
        socket.send_to(datagram.as_bytes(), agent).await.map(drop)
    }
}

/// Only digits follow a `$` here, whereas the regex library would read `$1_total` as one name.
fn expand(template: &str, groups: &Captures) -> String {
    let mut pieces = template.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
        match piece[..piece.len() - rest.len()].parse().ok().filter(|group| *group < groups.len()) {
            Some(group) => text + groups.get(group).map_or("", |it| it.as_str()) + rest,
            None => text + "$" + piece,
        }
    })
}
