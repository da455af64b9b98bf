//! The load generator.

use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use tokio::task::{JoinSet, LocalSet};

use super::Connection;
use crate::net::Target;
use crate::proto::{
    self, RateLimitDescriptor, RateLimitRequest, rate_limit_descriptor::Entry,
    rate_limit_response::Code,
};
use crate::time::Period;

/// In an entry's value, this stands for the number of a key.
pub(crate) const KEY_PLACEHOLDER: &str = "{key}";

pub(crate) struct Load {
    pub server: Target,
    pub request: RateLimitRequest,
    pub keys: u64,
    pub connections: usize,
    pub in_flight: usize,
    /// Calls a second. Without it, each caller sends as soon as it has its answer.
    pub rate: Option<u64>,
    pub duration: Duration,
    pub max_calls: u64,
    /// Follow each grant with a call that releases its lease, as Envoy does.
    pub release: bool,
}

pub(crate) struct Tally {
    pub admitted: u64,
    pub refused: u64,
    pub failed: u64,
    pub first_failure: Option<anyhow::Error>,
    /// In microseconds.
    pub latency: Histogram<u64>,
    pub elapsed: Duration,
}

/// What the load needs of a reply, which is cheaper to decode than all of it.
#[derive(prost::Message)]
struct Verdict {
    #[prost(enumeration = "Code", tag = 1)]
    code: i32,
    #[prost(message, optional, tag = 6)]
    metadata: Option<pbjson_types::Struct>,
}

struct Run {
    load: Load,
    started: Instant,
    sent: Cell<u64>,
    tally: RefCell<Tally>,
}

impl Load {
    pub async fn run(self) -> anyhow::Result<Tally> {
        let mut connections = Vec::new();
        for _ in 0..self.connections {
            connections.push(Connection::open_as_envoy(&self.server).await?);
        }
        let latency = Histogram::new_with_max(Period::from_secs(3_600).as_micros(), 3)?;
        let tally = Tally {
            admitted: 0,
            refused: 0,
            failed: 0,
            first_failure: None,
            latency,
            elapsed: Duration::ZERO,
        };
        let run = Rc::new(Run {
            load: self,
            started: Instant::now(),
            sent: Cell::new(0),
            tally: tally.into(),
        });

        let (local, mut callers) = (LocalSet::new(), JoinSet::new());
        for connection in &connections {
            for _ in 0..run.load.in_flight {
                callers.spawn_local_on(run.clone().caller(connection.clone()), &local);
            }
        }
        let all = tokio::time::timeout(
            run.load.duration + run.load.server.timeout,
            local.run_until(callers.join_all()),
        );
        all.await
            .map_err(|_| anyhow::anyhow!("the server stopped answering"))?
            .into_iter()
            .collect::<anyhow::Result<()>>()?;
        let run =
            Rc::into_inner(run).ok_or_else(|| anyhow::anyhow!("a caller is still running"))?;
        Ok(Tally { elapsed: run.started.elapsed(), ..run.tally.into_inner() })
    }
}

impl Run {
    async fn caller(self: Rc<Self>, mut connection: Connection) -> anyhow::Result<()> {
        let method = Connection::method(proto::SHOULD_RATE_LIMIT)?;
        let mut request = self.load.request.clone();
        let entries = vec![Entry { key: "weir.release".into(), value: String::new() }];
        let descriptors = vec![RateLimitDescriptor { entries, ..RateLimitDescriptor::default() }];
        let (mut release, mut lease) = (RateLimitRequest { descriptors, ..request.clone() }, None);
        let mut now = Instant::now();
        // Calls that are overdue at the end are the slowest, so they get time to be sent.
        let end = self.load.duration
            + self.load.rate.map_or(Duration::ZERO, |_| self.load.server.timeout / 2);
        while now - self.started < end && self.sent.get() < self.load.max_calls {
            let ordinal = self.sent.replace(self.sent.get() + 1);
            if let Some(rate) = self.load.rate {
                let due = Duration::from_secs_f64(ordinal as f64 / rate as f64);
                if due >= self.load.duration {
                    break;
                }
                now = self.started + due;
                wait_until(now).await;
            }
            let mut verdict = if let Some(lease) = lease.take() {
                release.descriptors[0].entries[0].value = lease;
                connection.call::<Verdict>(&method, &release).await
            } else {
                self.name_key(&mut request, ordinal);
                connection.call(&method, &request).await
            };
            lease =
                verdict.as_mut().ok().filter(|_| self.load.release).and_then(Verdict::take_lease);
            let sent_at = std::mem::replace(&mut now, Instant::now());
            self.tally.borrow_mut().record(verdict, now - sent_at);
        }
        Ok(())
    }

    fn name_key(&self, request: &mut RateLimitRequest, ordinal: u64) {
        // Multiplying by a large prime visits every key, in a scattered order.
        let key = (u128::from(ordinal) * 2_654_435_761 % u128::from(self.load.keys)) as u64;
        let templates = self.load.request.descriptors.iter().flat_map(|it| &it.entries);
        for (entry, template) in
            request.descriptors.iter_mut().flat_map(|it| &mut it.entries).zip(templates)
        {
            if let Some((before, after)) = template.value.split_once(KEY_PLACEHOLDER) {
                entry.value.truncate(before.len());
                let _ = write!(entry.value, "{key}{after}");
            }
        }
    }
}

/// Timers tick in milliseconds, which would count as the server's latency, so the last two are spun.
async fn wait_until(due: Instant) {
    if let Some(early) = due.checked_duration_since(Instant::now() + Duration::from_millis(2)) {
        tokio::time::sleep(early).await;
    }
    while Instant::now() < due {
        tokio::task::yield_now().await;
    }
}

impl Verdict {
    fn take_lease(&mut self) -> Option<String> {
        match self.metadata.as_mut()?.fields.remove("lease")?.kind? {
            pbjson_types::value::Kind::StringValue(lease) => Some(lease),
            _ => None,
        }
    }
}

impl Tally {
    pub fn calls(&self) -> u64 {
        self.admitted + self.refused + self.failed
    }

    fn record(&mut self, verdict: anyhow::Result<Verdict>, latency: Duration) {
        self.latency.saturating_record(Period::from(latency).as_micros());
        match verdict.map(|verdict| verdict.code()) {
            Ok(Code::Ok) => self.admitted += 1,
            Ok(Code::OverLimit) => self.refused += 1,
            failure => {
                self.failed += 1;
                let reason = || {
                    failure
                        .err()
                        .unwrap_or_else(|| anyhow::anyhow!("the reply has no overall code"))
                };
                self.first_failure.get_or_insert_with(reason);
            }
        }
    }
}
