//! The scripts, and the bytes that go to and from the one that applies operations.

use std::sync::LazyLock;

use bytes::{Buf, BufMut};
use redis::Cmd;

use super::opcodes;
use crate::store::{Action, Expiry, MAX_COUNT, Op, Outcome, Shape, Vote, WhenRefused};
use crate::time::{Period, Unit, UnixTime};

pub(super) struct Script {
    source: LazyLock<String>,
    hash: LazyLock<String>,
}

macro_rules! script {
    ($($file:literal),+) => {{
        const JOINED: &str = concat!($(include_str!(concat!("lua/", $file))),+);
        fn source() -> String {
            opcodes::substitute(JOINED)
        }
        let hash = || redis::Script::new(&source()).get_hash().into();
        Script { source: LazyLock::new(source), hash: LazyLock::new(hash) }
    }};
}

pub(super) static APPLY: Script =
    script!("numbers.lua", "ledger.lua", "leases.lua", "meter.lua", "apply.lua");
pub(super) static EXCHANGE: Script = script!("exchange.lua");
pub(super) static SECRET: Script = script!("secret.lua");
pub(super) static SYNC: Script = script!("sync.lua");
pub(super) static TABLE: Script = script!("table.lua");

const OUTCOME_BYTES: usize = 41;

impl Script {
    /// The start of a command that runs it on so many keys: by hash, or `in_full` where it is unknown.
    pub fn command(&self, keys: usize, in_full: bool) -> Cmd {
        let mut command = Cmd::with_capacity(keys + 5, 160 + 120 * keys);
        if in_full {
            command.arg("EVAL").arg(&*self.source).arg(keys);
        } else {
            command.arg("EVALSHA").arg(&*self.hash).arg(keys);
        }
        command
    }
}

/// One call, for the script's batch. `now` need only be within an hour of Redis's time.
pub(super) fn encode<P>(ops: &[Op<P>], now: UnixTime) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(4 + 79 * ops.len());
    bytes.put_u32_le(ops.len() as u32);
    for op in ops {
        let (kind, details) = shape(&op.shape, now);
        let (action, cost, expires) = match op.action {
            Action::Charge => (opcodes::ACTION_CHARGE, op.cost, 0),
            Action::Look => (opcodes::ACTION_LOOK, op.cost, 0),
            Action::Refund => (opcodes::ACTION_REFUND, op.cost, 0),
            Action::Clear => (opcodes::ACTION_CLEAR, u64::MAX, 0),
            Action::Release { expires } => (opcodes::ACTION_RELEASE, op.cost, expires.as_micros()),
            // The script finds a lease by its id alone.
            Action::Cancel => (opcodes::ACTION_RELEASE, op.cost, 0),
        };
        let vote = match op.vote {
            Vote::Refuse => opcodes::VOTE_REFUSE,
            Vote::Quota => opcodes::VOTE_QUOTA,
            Vote::Abstain => opcodes::VOTE_ABSTAIN,
        };
        let when_refused = match op.when_refused {
            WhenRefused::Free => opcodes::WHEN_REFUSED_FREE,
            WhenRefused::IfOver => opcodes::WHEN_REFUSED_IF_OVER,
            WhenRefused::Always => opcodes::WHEN_REFUSED_ALWAYS,
        };
        bytes.extend([kind, action, vote, when_refused, op.if_in_use.into()]);
        bytes.put_u16_le(op.descriptor);
        for count in [cost, op.shape.capacity(), op.debt_ceiling, op.arrears, expires] {
            bytes.put_f64_le(count.min(MAX_COUNT + 1) as f64);
        }
        details.into_iter().for_each(|detail| bytes.put_f64_le(detail));
    }
    bytes
}

/// A shape's kind and its four numbers, which `read_call` in `lua/apply.lua` names.
fn shape(shape: &Shape, now: UnixTime) -> (u8, [f64; 4]) {
    match *shape {
        Shape::Ledger(ledger) => {
            let (rule, length, detail) = match ledger.expiry {
                Expiry::After(lifetime) => (opcodes::EXPIRY_AFTER, lifetime, 0),
                Expiry::WithOpenEntry(lifetime) => (opcodes::EXPIRY_WITH_OPEN_ENTRY, lifetime, 0),
                Expiry::Aligned { period, slices } => (opcodes::EXPIRY_ALIGNED, period, slices),
                // The script has no calendar. It counts windows on from a boundary that it is given.
                Expiry::Calendar(calendar) => {
                    let boundary = calendar.end_of_window(now.saturating_sub(Unit::Hour.length()));
                    let length = calendar.end_of_window(boundary) - boundary;
                    (opcodes::EXPIRY_CALENDAR, length, boundary.as_micros())
                }
            };
            let numbers = [rule.into(), length.as_micros(), detail, ledger.fade.as_micros()];
            (opcodes::KIND_LEDGER, numbers.map(|number| number as f64))
        }
        Shape::Leases(leases) => (
            opcodes::KIND_LEASES,
            [leases.lifetime.as_micros(), leases.id >> 32, leases.id & 0xffff_ffff, 0]
                .map(|number| number as f64),
        ),
        Shape::Meter(meter) => {
            let max_wait =
                meter.max_wait.map_or(-1.0, |wait| wait.as_micros().min(MAX_COUNT) as f64);
            (opcodes::KIND_METER, [meter.drain as f64, meter.per.as_micros() as f64, max_wait, 0.0])
        }
    }
}

/// Takes one call's outcomes off the front of a reply. It has none if it met a foreign value.
pub(super) fn split_reply(reply: &mut bytes::Bytes, ops: usize) -> Option<bytes::Bytes> {
    let applied = reply.try_get_u8().ok()? == b'+';
    (applied && reply.len() >= ops * OUTCOME_BYTES).then(|| reply.split_to(ops * OUTCOME_BYTES))
}

pub(super) fn decode<P>(outcomes: &[u8], ops: &mut [Op<P>]) {
    for (bytes, op) in outcomes.as_chunks::<OUTCOME_BYTES>().0.iter().zip(ops) {
        let mut numbers = &bytes[1..];
        let [used, reset_in, ready_in, turn_in, expires] =
            [(); 5].map(|()| (numbers.get_f64_le() as u64).min(2 * MAX_COUNT));
        op.outcome = Outcome {
            over: bytes[0] == 1,
            used,
            reset_in: Period::from_micros(reset_in),
            ready_in: if ready_in == 2 * MAX_COUNT {
                Period::NEVER
            } else {
                Period::from_micros(ready_in)
            },
            turn_in: Period::from_micros(turn_in),
            expires: (expires > 0).then_some(UnixTime::from_micros(expires)),
            in_doubt: false,
        };
        op.arrears = 0;
    }
}
