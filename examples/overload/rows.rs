//! The scenarios. Times are in seconds.

/// One row of the table.
#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub mix: Mix,
    /// How often a client that got no answer tries again, at once.
    pub retries: u32,
    /// When a client hangs up.
    pub patience: f64,
    pub conditions: fn(Time) -> Conditions,
}

/// What the requests are like.
#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    Even,
    /// Service times are log-normal, and one in a hundred is over six times the mean.
    HeavyTailed,
    /// Service times are spread evenly from 4/7 to 10/7 of the mean.
    Spread,
    /// One in twenty is a long poll, which needs no worker.
    LongPolls,
    /// One in ten gets a 503 at once.
    Errors,
    /// One in ten is critical, and only those are scored. The others come from 2,000 users.
    Priorities,
}

#[derive(Clone, Copy)]
pub struct Time {
    pub now: f64,
    /// That of the whole run.
    pub length: f64,
}

#[derive(Clone, Copy)]
pub struct Conditions {
    /// New requests a second.
    pub rate: f64,
    /// How long a worker takes for the mean request.
    pub service: f64,
    /// What each request takes besides, without a worker.
    pub dependency: f64,
    /// No worker starts on a request before this time.
    pub stalled_until: f64,
    /// Every request gets a 503 at once.
    pub is_down: bool,
    /// Weir does not hear how the requests end.
    pub is_silent: bool,
}

/// The backend can serve 100 a second.
const CALM: Conditions = Conditions {
    rate: 70.0,
    service: 0.1,
    dependency: 0.0,
    stalled_until: 0.0,
    is_down: false,
    is_silent: false,
};

pub const ROWS: [Row; 13] = [
    row("cold", "3× capacity from a cold start", |_| Conditions { rate: 300.0, ..CALM }),
    row("spike", "Calm, then a 10× spike", |time| Conditions {
        rate: if time.is_within(time.length / 3.0) { 500.0 } else { 50.0 },
        ..CALM
    }),
    row("heavier", "Requests become 4× heavier", |time| Conditions {
        service: if time.is_within(time.length) { 0.4 } else { 0.1 },
        ..CALM
    }),
    Row {
        mix: Mix::HeavyTailed,
        ..row("tails", "Heavy-tailed service times, no overload", |_| CALM)
    },
    Row {
        mix: Mix::LongPolls,
        ..row("polls", "5% of requests are 4 s long polls, no overload", |_| CALM)
    },
    row("dependency", "A dependency adds 300 ms for half the run, no overload", |time| {
        Conditions { dependency: if time.is_within(time.length / 2.0) { 0.3 } else { 0.0 }, ..CALM }
    }),
    Row { mix: Mix::Errors, ..row("errors", "10% quick 503s, no overload", |_| CALM) },
    Row {
        retries: 3,
        ..row("retries", "1.3× capacity; clients retry three times at once", |_| Conditions {
            rate: 130.0,
            ..CALM
        })
    },
    Row {
        retries: 3,
        ..row("stall", "A 5 s stall, with those retries", |time| Conditions {
            stalled_until: if time.is_within(5.0) { time.onset() + 5.0 } else { 0.0 },
            ..CALM
        })
    },
    Row {
        mix: Mix::Spread,
        patience: 10.0,
        ..row("slow", "Requests of 2 to 5 s, twice the capacity; clients wait 10 s", |_| {
            Conditions { rate: 20.0 / 3.5, service: 3.5, ..CALM }
        })
    },
    row("outage", "A 5 s outage", |time| Conditions { is_down: time.is_within(5.0), ..CALM }),
    row("silence", "A slowdown of 7 s, and then no report reaches Weir", |time| Conditions {
        service: if time.is_within(7.0) { 0.4 } else { 0.1 },
        is_silent: time.now >= time.onset() + 7.0,
        ..CALM
    }),
    Row {
        mix: Mix::Priorities,
        ..row("priority", "Share of critical requests served beside 2,000 batch users", |_| {
            Conditions { rate: 300.0, ..CALM }
        })
    },
];

const fn row(name: &'static str, title: &'static str, conditions: fn(Time) -> Conditions) -> Row {
    Row { name, title, mix: Mix::Even, retries: 0, patience: 1.0, conditions }
}

impl Time {
    /// When a row's trouble starts.
    fn onset(self) -> f64 {
        self.length / 3.0
    }

    /// Whether it is within a trouble that lasts so long.
    fn is_within(self, seconds: f64) -> bool {
        (self.onset()..self.onset() + seconds).contains(&self.now)
    }
}

/// A row at a length.
#[derive(Clone, Copy)]
pub struct Scenario {
    pub row: Row,
    pub length: f64,
}

impl Scenario {
    pub fn at(&self, now: f64) -> Conditions {
        (self.row.conditions)(Time { now, length: self.length })
    }
}
