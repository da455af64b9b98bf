//! Clients that arrive at random, whatever became of the others, and hang up when they have waited enough.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinSet};

use crate::backend::{Job, LONG_POLL, Pool};
use crate::message;
use crate::rows::{Mix, Scenario};

/// If a request is sent later than this, the run measures the machine and not the guard.
const LATEST: Duration = Duration::from_millis(500);
pub const USER: &str = "x-user";
/// Marks a request whose end Envoy is not to report.
pub const SILENT: &str = "x-silent";

struct Request {
    at: f64,
    job: Job,
    user: String,
    patience: f64,
    is_scored: bool,
}

struct Connections {
    port: u16,
    idle: Mutex<Vec<TcpStream>>,
}

/// Sends the requests, and returns the timely answers of each second.
pub async fn send(scenario: Scenario, port: u16, started: Instant) -> Result<Vec<f64>> {
    let connections = Arc::new(Connections { port, idle: Mutex::default() });
    let mut visits = JoinSet::new();
    for request in requests(scenario) {
        let due = started + Duration::from_secs_f64(request.at);
        sleep_until(due).await;
        ensure!(due.elapsed() < LATEST, "the machine is too busy to send on time; lower --jobs");
        let connections = connections.clone();
        visits.spawn(async move {
            let now = || started.elapsed().as_secs_f64();
            for _ in 0..=scenario.row.retries {
                let attempt = request.attempt(&connections, scenario.at(now()).is_silent);
                let answer = timeout(Duration::from_secs_f64(request.patience), attempt).await;
                if matches!(answer, Ok(Ok(true))) {
                    return request.score(now());
                }
            }
            None
        });
    }
    sleep_until(started + Duration::from_secs_f64(scenario.length)).await;
    Ok(by_second(scenario, std::iter::from_fn(|| visits.try_join_next()).flatten().flatten()))
}

/// The same for a guard that sees the backend's queue: it keeps every worker busy and no client
/// waiting for long. It admits only the requests that are scored.
pub fn best_possible(scenario: Scenario) -> Vec<f64> {
    let mut pool = Pool::new(scenario);
    let answers = requests(scenario).filter(|it| it.is_scored).filter_map(|request| {
        let fits = pool.next_start(request.at) - request.at <= request.patience / 2.0;
        request.score(fits.then(|| pool.book(request.job, request.at))??)
    });
    by_second(scenario, answers)
}

fn by_second(scenario: Scenario, times: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut counts = vec![0.0; scenario.length as usize];
    for time in times.filter(|it| *it < scenario.length) {
        counts[time as usize] += 1.0;
    }
    counts
}

/// Poisson arrivals, which are the same for every guard.
fn requests(scenario: Scenario) -> impl Iterator<Item = Request> {
    let (mut random, mut at, mix) = (Rng::with_seed(1), 0.0, scenario.row.mix);
    std::iter::from_fn(move || {
        at += exponential(&mut random) / scenario.at(at).rate;
        let chance = random.f64();
        let job = match mix {
            Mix::HeavyTailed => Job::Work((normal(&mut random) - 0.5).exp()),
            Mix::Spread => Job::Work((4.0 + 6.0 * chance) / 7.0),
            Mix::LongPolls if chance < 0.05 => Job::LongPoll,
            Mix::Errors if chance < 0.1 => Job::Error,
            _ => Job::Work(1.0),
        };
        let is_scored = mix != Mix::Priorities || chance < 0.1;
        let user = if is_scored { "checkout".into() } else { format!("u{}", random.u32(..2_000)) };
        let expected = if matches!(job, Job::LongPoll) { LONG_POLL } else { 0.0 };
        let patience = expected + scenario.row.patience;
        (at < scenario.length).then_some(Request { at, job, user, patience, is_scored })
    })
}

impl Request {
    /// Says whether it was served. Dropping the future closes its connection.
    async fn attempt(&self, connections: &Connections, is_silent: bool) -> Result<bool> {
        let idle = connections.idle.lock().pop();
        let mut stream = match idle {
            Some(stream) => stream,
            None => TcpStream::connect((Ipv4Addr::LOCALHOST, connections.port)).await?,
        };
        let (path, user) = (self.job.path(), &self.user);
        let silent = if is_silent { format!("{SILENT}: 1\r\n") } else { String::new() };
        let request = format!("GET {path} HTTP/1.1\r\nhost: app\r\n{USER}: {user}\r\n{silent}\r\n");
        stream.write_all(request.as_bytes()).await?;
        let status = message::read(&mut stream).await?;
        connections.idle.lock().push(stream);
        Ok(status == "200")
    }

    /// The time of an answer, if it counts. A retry does not get more time than the first attempt had.
    fn score(&self, answered: f64) -> Option<f64> {
        (self.is_scored && answered - self.at <= self.patience).then_some(answered)
    }
}

fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

fn normal(random: &mut Rng) -> f64 {
    (2.0 * exponential(random)).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
