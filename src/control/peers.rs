//! One controller on several replicas. One of them leads: it hears what all have seen, and decides
//! for all.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::shares::{Demand, Shares, Tiers};
use super::{Controller, envoy::Samples, law::Law, report::Reading};
use crate::time::{Period, UnixTime};

/// How long a follower's last report of its demand counts, and how long one goes on following a
/// leader that it cannot reach.
const SYNC_TIMEOUT: Period = Period::from_millis(2_500);

#[derive(Default)]
pub(super) struct Peers {
    pub following: bool,
    /// When the last sync worked, unless this replica is on its own.
    synced: Option<UnixTime>,
    /// A follower's last second, until it is sent.
    pub unsent: Option<Tiers<Demand>>,
    demand: HashMap<String, (Tiers<Demand>, UnixTime)>,
    /// How many had demand.
    pub busy: usize,
}

/// What a follower has seen since its last report.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct FollowerReport {
    replica: String,
    admitted: f64,
    /// That of the normal priority, which is all that earlier releases know.
    demand: Option<Demand>,
    sheddable: Demand,
    critical: Demand,
    samples: Samples,
    reports: Vec<(Box<str>, Reading)>,
}

/// What the leader has decided, and the status that followers show.
#[derive(Serialize, Deserialize)]
struct LeaderState {
    rate: f64,
    /// Those of the normal priority, which is all that earlier releases know.
    shares: Shares,
    #[serde(default)]
    tiers: Option<Tiers<Shares>>,
    demand: f64,
    admitted: f64,
    reading: Option<f64>,
    reporters: usize,
    silent: bool,
    busy: usize,
}

impl Peers {
    /// Adds the followers' demand to the leader's own.
    pub fn pool(&mut self, own: &mut Tiers<Demand>, now: UnixTime) {
        let is_busy = |demand: &Tiers<Demand>| demand.iter().any(|it| it.total > 0.0);
        self.demand.retain(|_, (demand, heard)| is_busy(demand) && now < *heard + SYNC_TIMEOUT);
        self.busy = self.demand.len() + usize::from(is_busy(own));
        for (demand, _) in self.demand.values() {
            own.iter_mut().zip(demand).for_each(|(own, other)| own.absorb(other));
        }
    }
}

impl Controller {
    /// What to send in a sync, as JSON: a follower's report and a leader's state. One is empty.
    pub fn start_sync(&self, replica: &str) -> (String, String) {
        let state = &mut *self.state.lock();
        let json = |text: serde_json::Result<String>| text.unwrap_or_default();
        if state.peers.following {
            let unsent = state.peers.unsent.take();
            let has_ticked = unsent.is_some();
            let [sheddable, normal, critical] = unsent.unwrap_or_default();
            let report = FollowerReport {
                replica: replica.into(),
                admitted: std::mem::take(&mut self.counts.lock().admitted),
                demand: has_ticked.then_some(normal),
                sheddable,
                critical,
                samples: std::mem::take(&mut self.samples.lock()),
                reports: self.reporters.lock().drain(),
            };
            return (json(serde_json::to_string(&report)), String::new());
        }
        let tiers @ [_, shares, _] = std::array::from_fn(|tier| self.shares(tier));
        let super::ControllerStatus { demand, admitted, reading, reporters, silent, .. } =
            state.status;
        let leader_state = LeaderState {
            rate: self.rate(),
            shares,
            tiers: Some(tiers),
            demand,
            admitted,
            reading,
            reporters,
            silent,
            busy: state.peers.busy,
        };
        (String::new(), json(serde_json::to_string(&leader_state)))
    }

    /// Takes in a sync's reply. `leader_state` is another replica's, if there is one to follow or
    /// inherit. Only the leader gets `reports`.
    pub fn finish_sync(&self, leads: bool, leader_state: &str, reports: &[String], now: UnixTime) {
        let state = &mut *self.state.lock();
        if let Ok(LeaderState {
            rate,
            shares,
            tiers,
            demand,
            admitted,
            reading,
            reporters,
            silent,
            busy,
        }) = serde_json::from_str(leader_state)
        {
            self.publish(self.spec.clamp(rate), tiers.unwrap_or([shares; _]));
            if self.in_flight.is_none() {
                state.status = super::ControllerStatus {
                    demand,
                    admitted,
                    reading,
                    reporters,
                    silent,
                    ..state.status.clone()
                };
            }
            state.peers.busy = busy;
        }
        if leads && (state.peers.following || !leader_state.is_empty()) {
            (state.law, state.heard) = (Law::new(&self.spec, self.rate()), now);
        }
        (state.peers.following, state.peers.synced) = (!leads, Some(now));
        for report in
            reports.iter().filter_map(|json| serde_json::from_str::<FollowerReport>(json).ok())
        {
            self.counts.lock().admitted += report.admitted;
            self.samples.lock().absorb(&report.samples);
            report
                .reports
                .iter()
                .for_each(|(name, reading)| _ = self.reporters.lock().record(name, *reading, now));
            if let Some(normal) = report.demand {
                let demand = [report.sheddable, normal, report.critical];
                state.peers.demand.insert(report.replica, (demand, now));
            }
        }
    }

    /// A replica that stays cut off steers alone, from its even part of the rate.
    pub fn sync_failed(&self, now: UnixTime) {
        let state = &mut *self.state.lock();
        if state.peers.synced.take_if(|synced| now > *synced + SYNC_TIMEOUT).is_some() {
            let rate = self.spec.clamp(self.rate() / state.peers.busy.max(1) as f64);
            self.publish(rate, Shares::unlimited(rate));
            (state.law, state.peers) = (Law::new(&self.spec, rate), Peers::default());
        }
    }
}
