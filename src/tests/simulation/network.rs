//! What goes wrong between the replicas and the store, and when.

use super::Millis;

/// A connection that has been silent for this long is given up, as in `store/redis/dialer.rs`.
pub const STALL: Millis = 500;
/// The pause before the next connection, as in `store/redis/lane.rs`.
pub const RETRY: Millis = 200;
/// The longest that a link takes to work as usual again after a fault.
pub const RECOVERY: Millis = STALL + RETRY + 10;

#[derive(Clone, Debug, Default)]
pub struct Network(pub Vec<Fault>);

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// With none, it is the store's, and so every replica's.
    pub replica: Option<usize>,
    pub from: Millis,
    pub until: Millis,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// Each way takes up to this long.
    Delay(Millis),
    /// Nothing gets through, and nothing says so.
    Silence,
    /// Connections fail at once.
    Reset,
}

impl Network {
    pub fn during(
        &self,
        replica: usize,
        from: Millis,
        until: Millis,
    ) -> impl Iterator<Item = FaultKind> {
        let applies = move |it: &&Fault| {
            it.replica.is_none_or(|it| it == replica) && it.from <= until && from < it.until
        };
        self.0.iter().filter(applies).map(|it| it.kind)
    }

    pub fn is_cut(&self, replica: usize, from: Millis, until: Millis) -> bool {
        self.during(replica, from, until).any(|it| !matches!(it, FaultKind::Delay(_)))
    }

    /// When the link has first worked for `length` on end, from `from` on.
    pub fn end_of_uncut(&self, replica: usize, from: Millis, length: Millis) -> Millis {
        let is_uncut =
            |at: &Millis| !self.is_cut(replica, at.saturating_sub(RECOVERY), at + length);
        (from..).step_by(50).find(is_uncut).unwrap() + length
    }

    /// Whether every round trip in this time takes a millisecond at most.
    pub fn is_healthy(&self, replica: usize, from: Millis, until: Millis) -> bool {
        self.during(replica, from.saturating_sub(RECOVERY), until).next().is_none()
    }
}
