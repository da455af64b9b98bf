//! Releases and cancellations, kept until the shared store has them. Sending one twice does no harm.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::{Action, Op, Receipt, RemoteStore, Shape};
use crate::time::{Period, UnixTime};

pub(super) const RESEND_PERIOD: Duration = Duration::from_millis(100);
const MAX_KEPT: usize = 200_000;
/// How many are sent again at once: few while none arrive, and never enough to fill the store's queue.
const RESENT: std::ops::RangeInclusive<usize> = 64..=5_000;
/// A cancellation is repeated after this long, because a call that had to be sent again may have come after it.
const REPEAT_AFTER: Period = Period::SECOND;
/// One is kept for this long after its lease has expired, in case the clocks differ.
const GRACE: Period = Period::from_secs(10);

#[derive(Default)]
pub(super) struct Outbox(Mutex<VecDeque<Entry>>);

struct Entry {
    op: Op<'static>,
    /// None while it waits to be sent again.
    receipt: Option<Receipt>,
    due: UnixTime,
    until: UnixTime,
    needs_repeat: bool,
}

impl Outbox {
    pub fn send(&self, store: &impl RemoteStore, op: Op<'static>, now: UnixTime) {
        let expires = match (op.action, op.shape) {
            (Action::Release { expires }, _) => expires.max(now),
            (_, Shape::Leases(leases)) => now + leases.lifetime,
            _ => now,
        };
        let (receipt, needs_repeat) = (Some(store.send(op)), op.action == Action::Cancel);
        let mut entries = self.0.lock();
        if entries.len() < MAX_KEPT {
            entries.push_back(Entry {
                op,
                receipt,
                due: now,
                until: expires + GRACE,
                needs_repeat,
            });
        }
    }

    /// Drops what has arrived, and sends again what has not.
    pub fn resend(&self, store: &impl RemoteStore, now: UnixTime) {
        let (mut entries, mut arrived) = (std::mem::take(&mut *self.0.lock()), 0);
        entries.retain_mut(|entry| {
            let outcome = entry.receipt.as_mut().and_then(FutureExt::now_or_never);
            entry.receipt.take_if(|_| outcome.is_some());
            if outcome == Some(true) {
                arrived += 1;
                entry.due = now + REPEAT_AFTER;
                return std::mem::take(&mut entry.needs_repeat);
            }
            now < entry.until
        });
        let (mut room, mut visited) = ((16 * arrived).clamp(*RESENT.start(), *RESENT.end()), 0);
        for entry in &mut entries {
            if room == 0 {
                break;
            } else if entry.receipt.is_none() && entry.due <= now {
                (entry.receipt, room) = (Some(store.send(entry.op)), room - 1);
            }
            visited += 1;
        }
        // Those for a server that stays down must not always be first.
        entries.rotate_left(visited);
        let mut newer = self.0.lock();
        entries.append(&mut newer);
        entries.truncate(MAX_KEPT);
        *newer = entries;
    }
}
