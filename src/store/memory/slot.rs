use super::counter::Counter;
use super::leases::Leases;
use super::ledger::{Entry, Ledger};
use super::meter::Meter;
use crate::store::Shape;
use crate::time::Micros;

/// A counter at rest. Common states are packed, so that with its key it takes 40 bytes.
#[derive(Clone, Debug, Default)]
pub(super) enum Slot {
    #[default]
    Empty,
    /// Up to two entries; an unused one has no count.
    SmallLedger([(Time, [u8; 4]); 2]),
    SmallMeter {
        level: u64,
        updated: Time,
        expires: Time,
    },
    Ledger(Box<Ledger>),
    Leases(Box<Leases>),
    Meter(Box<Meter>),
}

const _: () = assert!(size_of::<Slot>() == 24);

/// An instant in seven bytes, which last until the year 4253.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Time([u8; 7]);

impl Slot {
    /// Unpacks the counter for `change`, and packs it again.
    pub fn update(&mut self, shape: Shape, now: Micros, change: impl FnOnce(&mut Counter)) {
        match shape {
            Shape::Ledger(shape) => {
                if let Self::Ledger(ledger) = self {
                    change(&mut Counter::ledger(ledger, shape, now));
                    if let Some(small) = Self::small_ledger(ledger) {
                        *self = small;
                    }
                } else {
                    let mut ledger = self.unpack_ledger();
                    change(&mut Counter::ledger(&mut ledger, shape, now));
                    *self =
                        Self::small_ledger(&ledger).unwrap_or_else(|| Self::Ledger(ledger.into()));
                }
            }
            Shape::Leases(shape) => {
                let mut leases = if let Self::Leases(leases) = std::mem::take(self) {
                    leases
                } else {
                    Box::default()
                };
                change(&mut Counter::leases(&mut leases, shape, now));
                if leases.used() > 0 {
                    *self = Self::Leases(leases);
                }
            }
            Shape::Meter(shape) => {
                let mut meter = self.unpack_meter();
                change(&mut Counter::meter(&mut meter, shape, now));
                *self = Self::pack_meter(meter);
            }
        }
    }

    /// From when on the slot holds nothing.
    pub fn expires(&self) -> Micros {
        match self {
            Self::Empty => 0,
            Self::SmallLedger([older, newer]) => older.0.get().max(newer.0.get()),
            Self::SmallMeter { expires, .. } => expires.get(),
            Self::Ledger(ledger) => ledger.expires().unwrap_or(0),
            Self::Leases(leases) => leases.expires().unwrap_or(0),
            Self::Meter(meter) => meter.expires,
        }
    }

    fn unpack_ledger(&self) -> Ledger {
        let mut ledger = Ledger::default();
        if let Self::SmallLedger(entries) = self {
            for (expires, count) in entries.iter().filter(|(_, count)| *count != [0; 4]) {
                let count = u32::from_le_bytes(*count).into();
                ledger.push(Entry { expires: expires.get(), count });
            }
        }
        ledger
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

    fn unpack_meter(&self) -> Meter {
        match self {
            Self::SmallMeter { level, updated, expires } => {
                Meter { level: (*level).into(), updated: updated.get(), expires: expires.get() }
            }
            Self::Meter(meter) => **meter,
            _ => Meter::default(),
        }
    }

    fn pack_meter(meter: Meter) -> Self {
        let (updated, expires) = (Time::new(meter.updated), Time::new(meter.expires));
        match u64::try_from(meter.level) {
            Ok(0) => Self::Empty,
            Ok(level) => Self::SmallMeter { level, updated, expires },
            Err(_) => Self::Meter(meter.into()),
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
