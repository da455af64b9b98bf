//! What a limiter hears from other replicas: overrides, the secret of leases, the state of controllers,
//! and the ends of its requests.

use std::time::Duration;

use arc_swap::Guard;
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::{Limiter, admin::row};
use crate::engine::Override;
use crate::store::{Peers, Store, TableEdit};
use crate::time::regularly;

/// How often controllers are synced. A report to a follower reaches the law this much later.
const SYNC_PERIOD: Duration = Duration::from_millis(200);
const OVERRIDES_PERIOD: Duration = Duration::from_millis(500);

/// Ends are exchanged this many times in a request's latency, within these bounds, while there are any.
const EXCHANGES_PER_LATENCY: u32 = 8;
const EXCHANGE_PERIODS: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(50)];
/// After so many exchanges without any, the longest period applies.
const EMPTY_EXCHANGES: u32 = 200;

#[derive(Default)]
pub(super) struct Replica {
    /// The version of the overrides that it has.
    overrides_version: Mutex<String>,
}

impl<S: Store> Limiter<S> {
    /// Learns what the other replicas know before the first call, unless their store is slow or down.
    pub async fn catch_up(&self) {
        let Some(peers) = self.store.peers() else { return };
        let all = async {
            tokio::join!(
                self.share_secret(peers),
                self.pull_overrides(peers),
                self.sync_controllers(peers)
            )
        };
        let _ = tokio::time::timeout(OVERRIDES_PERIOD, all).await;
    }

    pub(super) async fn keep_in_step(&self) {
        let Some(peers) = self.store.peers() else { return };
        tokio::join!(
            regularly(OVERRIDES_PERIOD, || self.pull_overrides(peers)),
            regularly(SYNC_PERIOD, || self.sync_controllers(peers)),
            regularly(OVERRIDES_PERIOD, || self.share_secret(peers)),
            self.exchange_ends(peers),
        );
    }

    async fn share_secret(&self, peers: &dyn Peers) {
        if let Some(ours) = self.core.signer.shared_secret()
            && let Ok(secret) = peers.share_secret(ours).await
        {
            self.core.signer.adopt(secret);
        }
    }

    /// What cannot be sent at once is dropped: a late end would pass for a slow request.
    async fn exchange_ends(&self, peers: &dyn Peers) {
        let ([shortest, longest], mut empty) = (EXCHANGE_PERIODS, EMPTY_EXCHANGES);
        let mut relies_on_others = false;
        loop {
            if self.core.active().controllers.iter().all(|it| it.in_flight.is_none()) {
                tokio::time::sleep(OVERRIDES_PERIOD).await;
            }
            let (sent, latency) = (self.core.take_ends(), self.core.awaited_latency());
            let mut received = Vec::new();
            if latency.is_some() || !sent.is_empty() {
                match peers.exchange(self.core.replica, &sent).await {
                    Ok(messages) => {
                        (received, relies_on_others) =
                            (messages, relies_on_others && empty < EMPTY_EXCHANGES)
                    }
                    Err(_) if relies_on_others => self.core.expect_no_ends(),
                    Err(_) => {}
                }
                relies_on_others |= !received.is_empty();
            }
            received.iter().for_each(|message| self.core.receive_ends(message));
            empty =
                if sent.is_empty() && received.is_empty() { empty.saturating_add(1) } else { 0 };
            let period = Duration::from(latency.unwrap_or_default()) / EXCHANGES_PER_LATENCY;
            tokio::time::sleep(if empty < EMPTY_EXCHANGES {
                period.clamp(shortest, longest)
            } else {
                longest
            })
            .await;
        }
    }

    async fn pull_overrides(&self, peers: &dyn Peers) {
        let known = self.replica.overrides_version.lock().clone();
        let Ok(Some(mut rows)) = peers.read_overrides(&known).await else { return };
        let Some(version) = rows.remove("version") else {
            // The store has lost them, or never had any.
            let rows: Vec<_> = self.core.list_overrides().iter().map(row).collect();
            if !rows.is_empty() {
                let _ = peers.edit_overrides(TableEdit::Restore, &rows).await;
            }
            return;
        };
        let all = rows.values().filter_map(|json| serde_json::from_str::<Override>(json).ok());
        let (live, expired): (Vec<_>, Vec<_>) = all.partition(|it| it.is_live(self.core.now()));
        self.core.replace_overrides(live);
        *self.replica.overrides_version.lock() = version;
        if !expired.is_empty() {
            let _ = peers
                .edit_overrides(TableEdit::Remove, &Vec::from_iter(expired.iter().map(row)))
                .await;
        }
    }

    async fn sync_controllers(&self, peers: &dyn Peers) {
        let (active, replica) =
            (Guard::into_inner(self.core.active()), &format!("{:016x}", self.core.replica));
        let syncs = active.controllers.iter().filter(|it| it.spec.bounds_rate()).map(
            |controller| async move {
                let (report, state) = controller.start_sync(replica);
                match peers.sync(controller.spec.tag, replica, &report, &state).await {
                    Ok(it) => controller.finish_sync(
                        it.leads,
                        &it.leader_state,
                        &it.reports,
                        self.core.now(),
                    ),
                    Err(_) => controller.sync_failed(self.core.now()),
                }
            },
        );
        join_all(syncs).await;
    }
}
