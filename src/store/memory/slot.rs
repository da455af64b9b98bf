use std::ops::{Deref, DerefMut};

use super::counter::{Counter, State};
use super::leases::Leases;
use super::ledger::{Entry, Ledger};
use super::meter::{Level, Meter};
use crate::store::Shape;
use crate::time::UnixTime;

/// A counter at rest, in 23 bytes. Common states need no more.
#[derive(Default)]
pub(super) enum Slot {
    #[default]
    Empty,
    /// Up to two entries; an unused one has no count.
    SmallLedger([(Time, [u8; 4]); 2]),
    SmallMeter {
        amount: [u8; 8],
        updated: Time,
        expires: Time,
    },
    Ledger(Unaligned<Ledger>),
    Leases(Unaligned<Leases>),
    Meter(Unaligned<Level>),
}

/// A box that needs no padding around it.
#[repr(Rust, packed)]
pub(super) struct Unaligned<T>(Box<T>);

/// An instant in seven bytes, which last until the year 4253.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Time([u8; 7]);

impl Slot {
    /// Takes the counter out, as it stands `now`.
    #[inline(always)]
    pub fn open(&mut self, shape: &Shape, now: UnixTime) -> Counter {
        let state = match (std::mem::take(self), shape) {
            (Self::Ledger(Unaligned(mut ledger)), Shape::Ledger(_)) => {
                ledger.drop_expired(now);
                State::LongLedger(ledger)
            }
            (other, Shape::Ledger(_)) => {
                State::Ledger(other.small_entries().filter(|it| it.expires > now).collect())
            }
            (other, Shape::Leases(_)) => {
                let mut leases = if let Self::Leases(it) = other { it.0 } else { Box::default() };
                leases.drop_expired(now);
                State::Leases(leases)
            }
            (other, Shape::Meter(shape)) => {
                State::Meter(Meter::drained(other.level().unwrap_or_default(), shape, now))
            }
        };
        Counter { state, now }
    }

    #[inline]
    pub fn pack(state: State) -> Self {
        match state {
            State::Ledger(ledger) => Self::small_ledger(&ledger)
                .unwrap_or_else(|| Self::Ledger(Unaligned(ledger.into()))),
            State::LongLedger(ledger) => {
                Self::small_ledger(&ledger).unwrap_or(Self::Ledger(Unaligned(ledger)))
            }
            State::Leases(leases) if leases.used() == 0 => Self::Empty,
            State::Leases(leases) => Self::Leases(Unaligned(leases)),
            State::Meter(meter) => Self::of_level(meter.stored()),
        }
    }

    #[inline]
    pub fn of_level(level: Level) -> Self {
        match u64::try_from(level.amount) {
            Ok(0) => Self::Empty,
            Ok(amount) => Self::SmallMeter {
                amount: amount.to_ne_bytes(),
                updated: Time::new(level.updated),
                expires: Time::new(level.expires),
            },
            Err(_) => Self::Meter(Unaligned(level.into())),
        }
    }

    /// From when on the slot holds nothing.
    pub fn expires(&self) -> UnixTime {
        match self {
            Self::Empty => UnixTime::EPOCH,
            Self::SmallLedger([older, newer]) => older.0.get().max(newer.0.get()),
            Self::SmallMeter { expires, .. } => expires.get(),
            Self::Ledger(ledger) => ledger.expires().unwrap_or(UnixTime::EPOCH),
            Self::Leases(leases) => leases.expires().unwrap_or(UnixTime::EPOCH),
            Self::Meter(level) => level.expires,
        }
    }

    /// What dropping it would let in, times for how long. A meter's time grows with its level, so
    /// that alone ranks the meters of one limit.
    pub fn loss(&self, now: UnixTime) -> f64 {
        let hits = match self {
            Self::Empty | Self::SmallLedger(_) => self.small_entries().map(|it| it.count).sum(),
            Self::Ledger(ledger) => ledger.sum(),
            Self::Leases(leases) => leases.used(),
            Self::SmallMeter { .. } | Self::Meter(_) => 1,
        };
        hits as f64 * self.expires().since(now).as_micros() as f64
    }

    pub fn is_long_log(&self) -> bool {
        matches!(self, Self::Ledger(ledger) if ledger.is_long())
    }

    /// Halves a long log, and says whether it was one.
    pub fn coarsen(&mut self) -> bool {
        let long = self.is_long_log();
        if let (true, Self::Ledger(ledger)) = (long, self) {
            ledger.coarsen();
        }
        long
    }

    /// The memory that it holds outside its record.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Empty | Self::SmallLedger(..) | Self::SmallMeter { .. } => 0,
            Self::Ledger(ledger) => ledger.bytes(),
            Self::Leases(leases) => leases.bytes(),
            Self::Meter(..) => size_of::<Level>(),
        }
    }

    pub fn small_entries(&self) -> impl Iterator<Item = Entry> {
        let entries = if let Self::SmallLedger(entries) = self { &entries[..] } else { &[] };
        let unpack = |(expires, count): &(Time, _)| Entry {
            expires: expires.get(),
            count: u32::from_le_bytes(*count).into(),
        };
        entries.iter().map(unpack).filter(|entry| entry.count > 0)
    }

    #[inline]
    pub fn level(&self) -> Option<Level> {
        match self {
            Self::SmallMeter { amount, updated, expires } => Some(Level {
                amount: u64::from_ne_bytes(*amount).into(),
                updated: updated.get(),
                expires: expires.get(),
            }),
            Self::Meter(level) => Some(**level),
            _ => None,
        }
    }

    fn small_ledger(ledger: &Ledger) -> Option<Self> {
        let pack = |entry: &Entry| {
            Some((Time::new(entry.expires), u32::try_from(entry.count).ok()?.to_le_bytes()))
        };
        match ledger.entries() {
            [] => Some(Self::Empty),
            [only] => Some(Self::SmallLedger([pack(only)?, Default::default()])),
            [older, newer] => Some(Self::SmallLedger([pack(older)?, pack(newer)?])),
            _ => None,
        }
    }
}

impl<T> Deref for Unaligned<T> {
    type Target = T;

    #[expect(clippy::explicit_auto_deref, reason = "the box itself cannot be borrowed")]
    fn deref(&self) -> &T {
        &*self.0
    }
}

impl<T> DerefMut for Unaligned<T> {
    #[expect(clippy::explicit_auto_deref, reason = "the box itself cannot be borrowed")]
    fn deref_mut(&mut self) -> &mut T {
        &mut *self.0
    }
}

impl Time {
    fn new(time: UnixTime) -> Self {
        let [bytes @ .., _] = time.as_micros().to_le_bytes();
        Self(bytes)
    }

    fn get(self) -> UnixTime {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(&self.0);
        UnixTime::from_micros(u64::from_le_bytes(bytes))
    }
}
