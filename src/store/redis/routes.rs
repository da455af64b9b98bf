//! Which server has which keys.
//!
//! The `redis` crate's cluster client is not used: it sends a command again after a broken
//! connection, which could charge a call twice, and one dead node would stall the calls of all.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Context;
use arc_swap::ArcSwap;
use dashmap::DashMap;
use futures_util::future::join_all;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisResult, Value};
use tokio::runtime::Handle;

use super::config::{Deployment, Endpoint, Kind};
use super::dialer::{Dialer, STALL};
use super::lane::{Lane, is_redirect};
use super::node::Node;
use super::{Shared, script::Script};

const MAX_REDIRECTS: usize = 4;

pub(super) struct Routes {
    pub deployment: Deployment,
    /// The master for each hash tag, or one for all. Empty until it is first discovered.
    masters: ArcSwap<Vec<Option<Arc<Node>>>>,
    /// Sentinels, seeds, and wherever a redirect points. They carry no batches.
    contacts: DashMap<Endpoint, Arc<Node>>,
    /// Who was asked last, and is asked first next time if it answered.
    informant: AtomicUsize,
    shared: Arc<Shared>,
    workers: Vec<Handle>,
}

impl Routes {
    pub fn new(deployment: Deployment, shared: Arc<Shared>, workers: Vec<Handle>) -> Self {
        Self {
            deployment,
            masters: ArcSwap::default(),
            contacts: DashMap::new(),
            informant: 0.into(),
            shared,
            workers,
        }
    }

    pub fn clustered(&self) -> bool {
        matches!(self.deployment.kind, Kind::Cluster)
    }

    pub fn with_master<T>(&self, tag: u8, visit: impl FnOnce(&Arc<Node>) -> T) -> Option<T> {
        let masters = self.masters.load();
        masters.get(if self.clustered() { tag.into() } else { 0 })?.as_ref().map(visit)
    }

    /// Whether every key has a server, and every way to it is open.
    pub fn is_whole(&self) -> bool {
        let masters = self.masters.load();
        !masters.is_empty()
            && masters
                .iter()
                .all(|node| node.as_ref().is_some_and(|node| node.lanes.iter().all(Lane::is_open)))
    }

    /// Asks where the masters are now.
    pub async fn discover(&self) {
        let mut informants = self.deployment.seeds.clone();
        if self.clustered() {
            for master in self.masters.load().iter().flatten() {
                informants.extend(
                    (!informants.contains(&master.dialer.endpoint))
                        .then(|| master.dialer.endpoint.clone()),
                );
            }
        }
        let mut failure = None;
        for _ in 0..informants.len() {
            let informant = &informants[self.informant.load(Relaxed) % informants.len()];
            match self.ask(informant).await {
                Ok(masters) => return self.follow(masters),
                Err(error) => failure = Some((informant, error)),
            }
            self.informant.fetch_add(1, Relaxed);
        }
        failure.inspect(|(informant, error)| self.shared.note_failure(informant, error));
    }

    /// Fails if TLS fails with a master, or with all the seeds that answer.
    pub async fn check_tls(&self) -> anyhow::Result<()> {
        let Some(tls) = &self.deployment.tls else { return Ok(()) };
        tls.load()?;
        let try_tls = async |endpoint: &Endpoint| {
            let outcome = self.dialer(endpoint.clone(), false).try_tls().await?;
            Some(outcome.with_context(|| format!("TLS to Redis at {endpoint} fails")))
        };
        let seeds = join_all(self.deployment.seeds.iter().map(&try_tls)).await;
        let Some(best) = seeds.into_iter().flatten().reduce(Result::or) else { return Ok(()) };
        best?;
        let _ = tokio::time::timeout(4 * STALL, self.discover()).await;
        let masters = self.masters.load_full();
        let masters: HashSet<_> = masters.iter().flatten().map(|it| &it.dialer.endpoint).collect();
        join_all(masters.into_iter().map(&try_tls)).await.into_iter().flatten().collect()
    }

    /// Runs a script on the master of `tag`, following redirects. Nothing that ran is sent again.
    pub async fn run<T: FromRedisValue>(
        &self,
        tag: u8,
        script: &Script,
        keys: usize,
        operands: impl Fn(Cmd) -> Cmd,
    ) -> RedisResult<T> {
        let mut node =
            self.with_master(tag, Arc::clone).ok_or((ErrorKind::Io, "no master is known"))?;
        let (mut asking, mut in_full, mut redirects) = (false, false, 0);
        loop {
            match node.query(operands(script.command(keys, in_full)), asking).await {
                Err(error) if error.code() == Some("NOSCRIPT") && !in_full => in_full = true,
                Err(error) if is_redirect(&error) && redirects < MAX_REDIRECTS => {
                    (asking, redirects) = (error.code() == Some("ASK"), redirects + 1);
                    let Some((address, _)) = error.redirect_node() else { return Err(error) };
                    // A redirect without a host means the same host.
                    let host =
                        if address.starts_with(':') { host_of(&node.dialer.endpoint) } else { "" };
                    node = self
                        .contact(&Endpoint::parse(&format!("{host}{address}"), 0).or(Err(error))?);
                }
                outcome => return outcome,
            }
        }
    }

    async fn ask(&self, informant: &Endpoint) -> RedisResult<Vec<Option<Endpoint>>> {
        let query = |words: &[&str]| Cmd::new().arg(words).clone();
        match &self.deployment.kind {
            Kind::Single => Ok(vec![Some(informant.clone())]),
            Kind::Sentinel { master, .. } => {
                let found: Option<(String, u16)> = self
                    .contact(informant)
                    .query(query(&["SENTINEL", "get-master-addr-by-name", master]), false)
                    .await?;
                let (host, port) = found
                    .ok_or((ErrorKind::Client, "the sentinel knows no master of that name"))?;
                Ok(vec![Some(Endpoint::Tcp(host, port))])
            }
            Kind::Cluster => {
                let ranges: Vec<Vec<Value>> =
                    self.contact(informant).query(query(&["CLUSTER", "SLOTS"]), false).await?;
                let ranges: Vec<_> =
                    ranges.iter().filter_map(|range| slot_range(range, informant)).collect();
                let master = |tag| {
                    let slot = self.shared.slot(tag);
                    ranges
                        .iter()
                        .find(|(slots, _)| slots.contains(&slot))
                        .map(|(_, master)| master.clone())
                };
                ranges.first().ok_or((ErrorKind::Client, "the cluster has no slots assigned"))?;
                Ok((0..=u8::MAX).map(master).collect())
            }
        }
    }

    fn follow(&self, masters: Vec<Option<Endpoint>>) {
        let mut known: Vec<_> = self.masters.load().iter().flatten().cloned().collect();
        let mut node = |endpoint: Endpoint| {
            known.iter().rfind(|node| node.dialer.endpoint == endpoint).cloned().unwrap_or_else(
                || {
                    let dialer = self.dialer(endpoint, false);
                    let lanes = self.workers.iter().map(|worker| {
                        Lane::start(worker, dialer.clone(), self.shared.clone(), self.clustered())
                    });
                    let node = Node::new(dialer.clone(), lanes.collect());
                    known.push(node.clone());
                    node
                },
            )
        };
        self.contacts.retain(|it, _| {
            self.deployment.seeds.contains(it)
                || masters.iter().flatten().any(|master| master == it)
        });
        self.masters
            .store(Arc::new(masters.into_iter().map(|master| master.map(&mut node)).collect()));
    }

    fn contact(&self, endpoint: &Endpoint) -> Arc<Node> {
        self.contacts
            .entry(endpoint.clone())
            .or_insert_with(|| Node::new(self.dialer(endpoint.clone(), true), Vec::new()))
            .clone()
    }

    fn dialer(&self, endpoint: Endpoint, contact: bool) -> Arc<Dialer> {
        let Deployment { kind, login, database, tls, .. } = self.deployment.clone();
        let stall = self.shared.stall;
        match kind {
            Kind::Sentinel { login, .. } if contact => {
                Dialer { endpoint, login, database: 0, tls, stall }.into()
            }
            _ => Dialer { endpoint, login, database, tls, stall }.into(),
        }
    }
}

/// One item of `CLUSTER SLOTS`: the first and last slot, then the master's host and port.
fn slot_range(
    item: &[Value],
    informant: &Endpoint,
) -> Option<(std::ops::RangeInclusive<u16>, Endpoint)> {
    let number = |value: &Value| u16::from_redis_value_ref(value).ok();
    let [first, last, Value::Array(master), ..] = item else { return None };
    let host = String::from_redis_value_ref(master.first()?).ok().filter(|host| !host.is_empty());
    Some((
        number(first)?..=number(last)?,
        Endpoint::Tcp(host.unwrap_or(host_of(informant).into()), number(master.get(1)?)?),
    ))
}

fn host_of(endpoint: &Endpoint) -> &str {
    if let Endpoint::Tcp(host, _) = endpoint { host } else { "localhost" }
}
