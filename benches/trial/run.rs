//! Plays a scenario, with a guard between the clients and the backend.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

use super::backend::Backend;
use super::scenario::{Conditions, Scenario, exponential};

/// How often in a run the conditions change.
const STEPS: f64 = 500.0;
/// A cache hit or an error takes this part of a service time.
const QUICK: f64 = 0.02;
const LONG_POLL: f64 = 40.0;
const USERS: u32 = 50;

/// Whatever stands in front of the backend.
pub trait Guard {
    type Ticket;

    /// `held` is how many requests the backend really has, which only an ideal guard may read.
    fn admit(&mut self, now: f64, client: Client, held: usize) -> Option<Self::Ticket>;

    fn end(&mut self, _now: f64, _ticket: Self::Ticket, _end: End) {}

    /// Called each second, with how busy the backend was in it.
    fn second(&mut self, _now: f64, _utilization: f64) {}

    fn restart(&mut self, _now: f64) {}
}

#[derive(Clone, Copy)]
pub struct Client {
    pub user: u32,
    pub critical: bool,
    pub sidecar: usize,
}

/// How a request ended, with its latency.
#[derive(Clone, Copy)]
pub enum End {
    Ok(f64),
    /// A 503.
    Failed(f64),
    HungUp,
}

#[derive(Default)]
pub struct Outcome {
    /// Timely answers, without cache hits: those would reward flooding a backend that does nothing else.
    pub good: u64,
    pub good_critical: u64,
    /// Of the admitted requests that were answered, or that their clients gave up on.
    pub p99: f64,
}

#[derive(Clone, Copy)]
struct Request {
    client: Client,
    /// In service times; none for a cache hit.
    work: Option<f64>,
    is_long_poll: bool,
    retries: u8,
}

/// One try of a request. It has a ticket for as long as its client waits.
struct Try<T> {
    request: Request,
    sent: f64,
    ticket: Option<T>,
    /// How many events still name it.
    events: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Answer,
    Error,
    HangUp,
}

struct Run<'a, G: Guard> {
    scenario: &'a Scenario,
    guard: &'a mut G,
    backend: Backend,
    conditions: Conditions,
    /// For all but the arrivals, which are the same under every guard.
    random: Rng,
    tries: Vec<Try<G::Ticket>>,
    free: Vec<usize>,
    held: usize,
    events: BinaryHeap<Reverse<(u64, Event, usize)>>,
    latencies: Vec<f32>,
    outcome: Outcome,
}

pub fn run<G: Guard>(scenario: &Scenario, guard: &mut G) -> Outcome {
    let mut run = Run {
        scenario,
        guard,
        backend: Backend::new(scenario.discipline),
        conditions: scenario.conditions(0.0),
        random: Rng::with_seed(scenario.seed),
        tries: Vec::new(),
        free: Vec::new(),
        held: 0,
        events: BinaryHeap::new(),
        latencies: Vec::new(),
        outcome: Outcome::default(),
    };
    run.play();
    let place = run.latencies.len() * 99 / 100;
    if !run.latencies.is_empty() {
        run.outcome.p99 = (*run.latencies.select_nth_unstable_by(place, f32::total_cmp).1).into();
    }
    run.outcome
}

impl<G: Guard> Run<'_, G> {
    fn play(&mut self) {
        let scenario = self.scenario;
        let mut streams = [1, 2].map(|stream| Rng::with_seed(scenario.seed ^ stream << 40));
        let critical = scenario.critical * scenario.capacity();
        let (mut ordinary_at, mut critical_at) = (0.0, exponential(&mut streams[1]) / critical);
        let (mut step_at, mut second_at, mut restart_at) =
            (0.0, 1.0, scenario.restart.unwrap_or(f64::INFINITY));
        loop {
            let event_at = self.events.peek().map_or(f64::INFINITY, |it| f64::from_bits(it.0.0));
            let done_at = self.backend.next();
            let times =
                [ordinary_at, critical_at, step_at, second_at, restart_at, event_at, done_at];
            let now = times.into_iter().fold(f64::INFINITY, f64::min);
            if now > scenario.seconds {
                return;
            }
            self.backend.advance(now);
            if now == step_at {
                self.conditions = scenario.conditions(now);
                self.backend.set(self.conditions.workers, self.conditions.stalled);
                step_at += scenario.seconds / STEPS;
                ordinary_at = now + exponential(&mut streams[0]) / self.conditions.demand;
            } else if now == done_at {
                let place = self.backend.finish();
                self.answer(now, place);
            } else if now == event_at {
                let Reverse((_, event, place)) = self.events.pop().unwrap();
                self.happen(now, event, place);
            } else if now == ordinary_at {
                ordinary_at += exponential(&mut streams[0]) / self.conditions.demand;
                self.send(now, Request::draw(scenario, &mut streams[0], false));
            } else if now == critical_at {
                critical_at += exponential(&mut streams[1]) / critical;
                self.send(now, Request::draw(scenario, &mut streams[1], true));
            } else if now == second_at {
                second_at += 1.0;
                self.guard.second(now, std::mem::take(&mut self.backend.busy));
            } else {
                restart_at = f64::INFINITY;
                self.guard.restart(now);
            }
        }
    }

    fn send(&mut self, now: f64, mut request: Request) {
        let ticket = loop {
            match self.guard.admit(now, request.client, self.held) {
                Some(ticket) => break Some(ticket),
                None if request.retries == 0 => return,
                None => request.retries -= 1,
            }
        };
        let place = self.free.pop().unwrap_or(self.tries.len());
        let new = Try { request, sent: now, ticket, events: 1 + u8::from(self.scenario.hangs_up) };
        if place == self.tries.len() {
            self.tries.push(new)
        } else {
            self.tries[place] = new
        }
        self.held += 1;
        if self.scenario.hangs_up {
            self.schedule(now + request.patience(self.scenario), Event::HangUp, place);
        }
        let quick = now + QUICK * self.scenario.service;
        match request.work {
            _ if self.random.f64() < self.conditions.errors => {
                self.schedule(quick, Event::Error, place)
            }
            None => self.schedule(quick, Event::Answer, place),
            Some(work) if self.backend.accept(place, work * self.conditions.work) => {}
            Some(_) => self.schedule(quick, Event::Error, place),
        }
    }

    /// Its worker is done with it.
    fn answer(&mut self, now: f64, place: usize) {
        let poll =
            f64::from(self.tries[place].request.is_long_poll) * LONG_POLL * self.scenario.service;
        match self.conditions.latency + poll {
            0.0 => self.happen(now, Event::Answer, place),
            wait => self.schedule(now + wait, Event::Answer, place),
        }
    }

    fn happen(&mut self, now: f64, event: Event, place: usize) {
        let Try { request, sent, ticket, events } = &mut self.tries[place];
        let (request, latency, ticket) = (*request, now - *sent, ticket.take());
        *events -= 1;
        self.free.extend((*events == 0).then_some(place));
        self.held -= usize::from(event != Event::HangUp);
        let Some(ticket) = ticket else { return };
        if event != Event::Error && !request.is_long_poll {
            self.latencies.push(latency as f32);
        }
        if event == Event::Answer
            && request.work.is_some()
            && latency <= request.patience(self.scenario)
        {
            self.outcome.good += 1;
            self.outcome.good_critical += u64::from(request.client.critical);
        }
        if self.random.f64() >= self.scenario.lost_releases {
            let end = match event {
                Event::Answer => End::Ok(latency),
                Event::Error => End::Failed(latency),
                Event::HangUp => End::HungUp,
            };
            self.guard.end(now, ticket, end);
        }
        if event != Event::Answer && request.retries > 0 {
            self.send(now, Request { retries: request.retries - 1, ..request });
        }
    }

    fn schedule(&mut self, at: f64, event: Event, place: usize) {
        self.events.push(Reverse((at.to_bits(), event, place)));
    }
}

impl Request {
    fn draw(scenario: &Scenario, random: &mut Rng, critical: bool) -> Self {
        let client = Client {
            user: random.u32(..USERS),
            critical,
            sidecar: random.usize(..scenario.sidecars),
        };
        let work = (random.f64() >= scenario.cache_hits).then(|| scenario.tail.draw(random));
        let is_long_poll = work.is_some() && random.f64() < scenario.long_polls;
        Self { client, work, is_long_poll, retries: scenario.retries }
    }

    fn patience(&self, scenario: &Scenario) -> f64 {
        scenario.patience + f64::from(self.is_long_poll) * LONG_POLL * scenario.service
    }
}
