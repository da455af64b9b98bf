//! The ends of requests, on their way to the controller that counts them.
//!
//! That may be on another replica, since any replica can take a release.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{Core, lease::RequestId};
use crate::control::Outcome;
use crate::store::Key;
use crate::time::Period;

/// The most that wait to be sent. More are dropped, which controllers survive.
const MOST_UNSENT: usize = 50_000;

/// How a request ended. It has no outcome if it never went to the backend.
pub(crate) type Ending = Option<Outcome>;

/// For other replicas.
#[derive(Default)]
pub(super) struct UnsentEnds(Mutex<Vec<(RequestId, Ending)>>);

/// A controller's tag, a request's number, and its outcome's place in [`Outcome::NAMED`].
type SentEnd = ([u64; 2], u64, Option<u8>);

impl Core {
    /// Says whether the request was under way, as far as can be known here.
    pub(super) fn end_request(&self, request: RequestId, ending: Ending) -> bool {
        if request.replica == self.replica {
            return self.end_own_request(request.controller, request.number, ending);
        }
        let Some(UnsentEnds(unsent)) = &self.unsent_ends else { return false };
        let mut unsent = unsent.lock();
        if unsent.len() < MOST_UNSENT {
            unsent.push((request, ending));
        }
        true
    }

    /// A message for each replica whose requests have ended here.
    pub fn take_ends(&self) -> Vec<(u64, Vec<u8>)> {
        let mut by_replica = HashMap::<u64, Vec<SentEnd>>::new();
        for (request, ending) in
            self.unsent_ends.iter().flat_map(|it| std::mem::take(&mut *it.0.lock()))
        {
            let end = (request.controller.0, request.number, ending.map(|it| it as u8));
            by_replica.entry(request.replica).or_default().push(end);
        }
        let message = |(replica, ends)| Some((replica, postcard::to_vec(&ends).ok()?));
        by_replica.into_iter().filter_map(message).collect()
    }

    /// Takes in another replica's message.
    pub fn receive_ends(&self, message: &[u8]) {
        for (controller, number, place) in
            postcard::from_bytes::<Vec<SentEnd>>(message).unwrap_or_default()
        {
            let ending = place.and_then(|it| Some(Outcome::NAMED.get(usize::from(it))?.1));
            self.end_own_request(Key(controller), number, ending);
        }
    }

    /// The ends that other replicas take cannot reach this one.
    pub fn expect_no_ends(&self) {
        self.active()
            .controllers
            .iter()
            .filter_map(|it| it.in_flight.as_ref())
            .for_each(|it| it.lock().expect_no_ends());
    }

    /// The shortest typical latency of the controllers that await ends, if any does.
    pub fn awaited_latency(&self) -> Option<Period> {
        let active = self.active();
        let all =
            active.controllers.iter().filter_map(|it| it.in_flight.as_deref()).map(Mutex::lock);
        all.filter(|it| !it.is_idle()).map(|it| it.typical_latency().unwrap_or_default()).min()
    }

    fn end_own_request(&self, controller: Key, number: u64, ending: Ending) -> bool {
        let active = self.active();
        let Some(in_flight) = active.tagged(controller).and_then(|it| it.in_flight.as_ref()) else {
            return false;
        };
        let now = self.now();
        match ending {
            Some(outcome) => in_flight.lock().end(number, outcome, now),
            None => in_flight.lock().withdraw(number, now),
        }
    }
}
