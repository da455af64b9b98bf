//! Holds a history against the manual.

mod answers;
mod arrears;
mod counts;
mod leases;
mod local;
mod model;
mod overrides;

use std::collections::BTreeMap;

use super::history::{CallRecord, History, Request};
use super::rules::{Algorithm, Rule};
use super::scenario::{Counter, Scenario};
use super::{Millis, known::Known};
use crate::RefusedCalls;
use crate::store::{Key, Op, Shape};

#[derive(Debug, Default)]
pub struct Findings {
    pub violations: Vec<String>,
    /// The first example of each.
    pub known: BTreeMap<Known, String>,
}

/// All that was asked of one counter.
struct CounterHistory<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    counter: Counter,
    key: Key,
    rule: &'a Rule,
    attempts: Vec<Attempt<'a>>,
}

/// What one request of a call asked of one counter.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    number: usize,
    call: &'a CallRecord,
    request: &'a Request,
    op: &'a Op<'static>,
    /// The call made no other request after it.
    is_last: bool,
}

pub fn all(scenario: &Scenario, history: &History) -> Findings {
    let mut findings = Findings::default();
    answers::check(scenario, history, &mut findings);
    overrides::check(scenario, history, &mut findings);
    for counter in by_counter(scenario, history) {
        if counter.rule.grants_leases() {
            leases::check(&counter, &mut findings);
        } else {
            counts::check(&counter, &mut findings);
            local::check(&counter, &mut findings);
            arrears::check(&counter, &mut findings);
        }
    }
    findings
}

fn by_counter<'a>(scenario: &'a Scenario, history: &'a History) -> Vec<CounterHistory<'a>> {
    let mut all = BTreeMap::new();
    for (index, request) in history.requests.iter().enumerate() {
        let Some(number) = request.call else { continue };
        let call = &history.calls[number];
        for op in &request.ops {
            let (counter, _) = call.spec.descriptors[usize::from(op.descriptor)];
            let (key, rule) = (op.key, &scenario.rules[counter.rule]);
            let new = CounterHistory { scenario, history, counter, key, rule, attempts: vec![] };
            let is_last = call.last_request == Some(index);
            let attempt = Attempt { number, call, request, op, is_last };
            all.entry(counter).or_insert(new).attempts.push(attempt);
        }
    }
    all.into_values().collect()
}

impl Findings {
    fn fail(&mut self, call: usize, what: String) {
        self.fail_unless(None, call, what);
    }

    fn fail_unless(&mut self, known: Option<Known>, call: usize, what: String) {
        let text = format!("call {call} {what}");
        match known {
            Some(known) => _ = self.known.entry(known).or_insert(text),
            None => self.violations.push(text),
        }
    }
}

impl CounterHistory<'_> {
    /// Whether docs/charging.md lets a refused call be charged to this counter.
    fn charges_refusal(&self, attempt: &Attempt, over: bool) -> bool {
        let is_leaky = matches!(self.rule.algorithm, Algorithm::LeakyBucket { .. });
        let is_bill = attempt.call.spec.descriptors[usize::from(attempt.op.descriptor)].1.is_some();
        match (self.rule.charge, self.scenario.settings.refused_calls) {
            _ if attempt.size() == 0 || is_leaky && over => false,
            (Some(charge), _) => charge == "always",
            (None, RefusedCalls::ChargeAll) => true,
            (None, RefusedCalls::ChargeBills) if is_bill => true,
            (None, _) => over && (is_bill || self.rule.algorithm == Algorithm::Plain),
        }
    }

    /// What the clock of a process shows at a time of the run.
    fn clock(&self, process: usize, at: Millis) -> Millis {
        self.scenario.clocks[self.history.processes[process].replica] + at
    }
}

impl Attempt<'_> {
    fn cost(&self) -> u64 {
        self.call.spec.cost_of(usize::from(self.op.descriptor))
    }

    /// The size in force. `answers.rs` and `overrides.rs` check that it is the right one.
    fn size(&self) -> u64 {
        size_of(self.op)
    }

    fn is_admitted_by_store(&self) -> bool {
        self.is_last && self.call.is_admitted() && self.request.result() == Some(Ok(()))
    }

    fn is_admitted_without_store(&self) -> bool {
        self.call.is_admitted() && self.is_last && self.request.result() != Some(Ok(()))
    }
}

fn size_of(op: &Op) -> u64 {
    match op.shape {
        Shape::Ledger(shape) => shape.capacity,
        Shape::Leases(shape) => shape.capacity,
        Shape::Meter(shape) => shape.drain,
    }
}
