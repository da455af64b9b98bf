use super::counter::{Counter, State, Worth};
use super::leases::Leases;
use super::ledger::{Entry, Ledger};
use super::meter::Meter;
use crate::store::Shape;
use crate::time::Micros;

/// A counter at rest. Common states are packed, so that with its key it takes 40 bytes.
#[derive(Debug, Default)]
pub(super) enum Slot {
    #[default]
    Empty,
    /// Up to two entries; an unused one has no count.
    SmallLedger(Worth, [(Time, [u8; 4]); 2]),
    SmallMeter {
        worth: Worth,
        level: u64,
        updated: Time,
        expires: Time,
    },
    Ledger(Worth, Box<Ledger>),
    Leases(Box<Leases>),
    Meter(Worth, Box<Meter>),
}

const _: () = assert!(size_of::<Slot>() == 24);

/// An instant in seven bytes, which last until the year 4253.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Time([u8; 7]);

impl Slot {
    /// Takes the counter out, as it stands `now`.
    #[inline(always)]
    pub fn open(&mut self, shape: &Shape, now: Micros) -> Counter {
        let worth = self.worth();
        let state = match (std::mem::take(self), shape) {
            (Self::Ledger(_, mut ledger), Shape::Ledger(_)) => {
                ledger.drop_expired(now);
                State::LongLedger(ledger)
            }
            (other, Shape::Ledger(_)) => {
                State::Ledger(other.small_entries().filter(|it| it.expires > now).collect())
            }
            (other, Shape::Leases(_)) => {
                let mut leases =
                    if let Self::Leases(leases) = other { leases } else { Box::default() };
                leases.drop_expired(now);
                State::Leases(leases)
            }
            (other, Shape::Meter(shape)) => {
                let mut meter = other.meter().unwrap_or_default();
                meter.drain(shape, now);
                State::Meter(meter)
            }
        };
        Counter { state, worth, now }
    }

    #[inline]
    pub fn pack(state: State, worth: Worth) -> Self {
        match state {
            State::Ledger(ledger) => Self::small_ledger(&ledger, worth)
                .unwrap_or_else(|| Self::Ledger(worth, ledger.into())),
            State::LongLedger(ledger) => {
                Self::small_ledger(&ledger, worth).unwrap_or(Self::Ledger(worth, ledger))
            }
            State::Leases(leases) if leases.used() == 0 => Self::Empty,
            State::Leases(leases) => Self::Leases(leases),
            State::Meter(meter) => match u64::try_from(meter.level) {
                Ok(0) => Self::Empty,
                Ok(level) => Self::SmallMeter {
                    worth,
                    level,
                    updated: Time::new(meter.updated),
                    expires: Time::new(meter.expires),
                },
                Err(_) => Self::Meter(worth, meter.into()),
            },
        }
    }

    /// From when on the slot holds nothing.
    pub fn expires(&self) -> Micros {
        match self {
            Self::Empty => 0,
            Self::SmallLedger(_, [older, newer]) => older.0.get().max(newer.0.get()),
            Self::SmallMeter { expires, .. } => expires.get(),
            Self::Ledger(_, ledger) => ledger.expires().unwrap_or(0),
            Self::Leases(leases) => leases.expires().unwrap_or(0),
            Self::Meter(_, meter) => meter.expires,
        }
    }

    pub fn worth(&self) -> Worth {
        match self {
            Self::Empty => Worth::default(),
            Self::SmallLedger(worth, _)
            | Self::SmallMeter { worth, .. }
            | Self::Ledger(worth, _)
            | Self::Meter(worth, _) => *worth,
            Self::Leases(_) => Worth::HIGHEST,
        }
    }

    /// The memory that it holds outside its table.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Empty | Self::SmallLedger(..) | Self::SmallMeter { .. } => 0,
            Self::Ledger(_, ledger) => ledger.bytes(),
            Self::Leases(leases) => leases.bytes(),
            Self::Meter(..) => size_of::<Meter>(),
        }
    }

    pub fn small_entries(&self) -> impl Iterator<Item = Entry> {
        let entries = if let Self::SmallLedger(_, entries) = self { &entries[..] } else { &[] };
        let unpack = |(expires, count): &(Time, _)| Entry {
            expires: expires.get(),
            count: u32::from_le_bytes(*count).into(),
        };
        entries.iter().map(unpack).filter(|entry| entry.count > 0)
    }

    pub fn meter(&self) -> Option<Meter> {
        match self {
            Self::SmallMeter { level, updated, expires, .. } => Some(Meter {
                level: (*level).into(),
                updated: updated.get(),
                expires: expires.get(),
            }),
            Self::Meter(_, meter) => Some(**meter),
            _ => None,
        }
    }

    fn small_ledger(ledger: &Ledger, worth: Worth) -> Option<Self> {
        let pack = |entry: &Entry| {
            Some((Time::new(entry.expires), u32::try_from(entry.count).ok()?.to_le_bytes()))
        };
        match ledger.entries() {
            [] => Some(Self::Empty),
            [only] => Some(Self::SmallLedger(worth, [pack(only)?, Default::default()])),
            [older, newer] => Some(Self::SmallLedger(worth, [pack(older)?, pack(newer)?])),
            _ => None,
        }
    }
}

impl Time {
    fn new(time: Micros) -> Self {
        let [bytes @ .., _] = time.to_le_bytes();
        Self(bytes)
    }

    fn get(self) -> Micros {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(&self.0);
        Micros::from_le_bytes(bytes)
    }
}
