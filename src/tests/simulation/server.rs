//! What Redis holds, and what the scripts in `store/redis/lua` do to it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::store::{
    Action, Key, MAX_COUNT, MemoryStore, Op, Secret, Synced, TableEdit, WhenRefused,
};
use crate::time::{Clock, Period, UnixTime};

pub struct Server {
    counters: MemoryStore,
    overrides: HashMap<String, String>,
    controllers: HashMap<Key, Controller>,
    pub secret: Option<Secret>,
    inboxes: HashMap<u64, Vec<Vec<u8>>>,
}

/// Its state lasts for longer than any run.
#[derive(Default)]
struct Controller {
    leader: String,
    leader_expires: UnixTime,
    state: String,
    inbox: Vec<String>,
    inbox_expires: UnixTime,
}

impl Server {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        let counters = MemoryStore::new(0, clock);
        let (overrides, controllers, inboxes) = Default::default();
        Self { counters, overrides, controllers, secret: None, inboxes }
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.counters.clock());
    }

    /// `apply.lua`. Unlike memory, it records arrears first, and finds a lease by its id alone.
    pub fn apply(&self, ops: &mut [Op<'static>]) {
        for op in ops.iter().filter(|op| op.arrears > 0) {
            self.counters.apply_now(&mut [Op {
                when_refused: WhenRefused::Always,
                debt_ceiling: MAX_COUNT,
                ..Op::new(op.key, op.shape, Action::Charge, op.arrears)
            }]);
        }
        let mut by_id = Vec::from_iter(ops.iter().map(|op| match op.action {
            Action::Release { .. } => Op { action: Action::Cancel, ..*op },
            _ => *op,
        }));
        self.counters.apply_now(&mut by_id);
        for (op, applied) in ops.iter_mut().zip(by_id) {
            op.outcome = applied.outcome;
            if let Action::Release { expires } = op.action {
                op.outcome.turn_in = expires.since(self.counters.now());
            }
        }
    }

    /// `table.lua`.
    pub fn read_overrides(&self, known: &str) -> Option<HashMap<String, String>> {
        self.overrides.get("version").is_none_or(|it| it != known).then(|| self.overrides.clone())
    }

    /// `table.lua`.
    pub fn edit_overrides(&mut self, edit: TableEdit, rows: &[(String, String)]) -> usize {
        let table = &mut self.overrides;
        let changed = match edit {
            TableEdit::Restore if table.contains_key("version") => 0,
            TableEdit::Put | TableEdit::Restore => {
                table.extend(rows.iter().cloned());
                rows.len()
            }
            TableEdit::Remove => {
                let is_named = |field: &String, value: &mut String| {
                    rows.iter().any(|row| row.0 == *field && (row.1.is_empty() || row.1 == *value))
                };
                table.extract_if(is_named).count()
            }
        };
        if changed > 0 {
            table.insert("version".into(), fastrand::u64(..).to_string());
        }
        changed
    }

    /// `exchange.lua`.
    pub fn exchange(&mut self, replica: u64, messages: Vec<(u64, Vec<u8>)>) -> Vec<Vec<u8>> {
        messages
            .into_iter()
            .for_each(|(to, message)| self.inboxes.entry(to).or_default().push(message));
        self.inboxes.remove(&replica).unwrap_or_default()
    }

    /// `sync.lua`.
    pub fn sync(&mut self, controller: Key, replica: &str, report: &str, state: &str) -> Synced {
        let (now, it) = (self.counters.now(), self.controllers.entry(controller).or_default());
        if it.inbox_expires <= now {
            it.inbox.clear();
        }
        if !report.is_empty() {
            it.inbox.push(report.into());
            it.inbox_expires = now + Period::from_secs(3);
        }
        let is_led = now < it.leader_expires;
        if is_led && it.leader != replica {
            return Synced { leads: false, leader_state: it.state.clone(), reports: Vec::new() };
        }
        (it.leader, it.leader_expires) = (replica.into(), now + Period::from_micros(1_500_000));
        if is_led && !state.is_empty() {
            it.state = state.into();
        }
        let leader_state = if is_led { String::new() } else { it.state.clone() };
        Synced { leads: true, leader_state, reports: std::mem::take(&mut it.inbox) }
    }
}

#[test]
fn a_follower_takes_over_a_controller_once_its_leader_has_gone() {
    let clock = crate::ManualClock::default();
    let mut server = Server::new(Arc::new(clock.clone()));
    let mut sync = |replica, report, state| {
        let synced = server.sync(Key::default(), replica, report, state);
        (synced.leads, synced.leader_state, synced.reports.concat())
    };
    assert_eq!(sync("a", "", ""), (true, "".into(), "".into()));
    assert_eq!(sync("b", "load", ""), (false, "".into(), "".into()));
    assert_eq!(sync("a", "", "rate"), (true, "".into(), "load".into()));
    assert_eq!(sync("b", "", ""), (false, "rate".into(), "".into()));
    clock.advance(std::time::Duration::from_millis(1_500));
    assert_eq!(sync("b", "", ""), (true, "rate".into(), "".into()));
}
