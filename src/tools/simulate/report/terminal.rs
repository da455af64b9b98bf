use std::fmt::{self, Display, Formatter};

use super::{Refused, Report};
use crate::text::Escaped;

const COLUMNS: usize = 60;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Some(first) = self.results.first() else { return Ok(()) };
        let offered = columns(&first.offered_per_second);
        let admitted: Vec<_> =
            self.results.iter().map(|run| columns(&run.admitted_per_second)).collect();
        let peak = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
        let top = admitted.iter().map(|it| peak(it)).fold(peak(&offered), f64::max);
        let bars = |values: &[f64]| -> String {
            values.iter().map(|value| BARS[((8.0 * value / top).ceil() as usize).min(8)]).collect()
        };

        writeln!(f, "{}\n", Escaped(self.traffic.as_bytes()))?;
        let span = super::span(first.step_seconds * first.offered_per_second.len() as f64);
        let rates = [(top, "a second"), (top * 3_600.0, "an hour")];
        let (rate, unit) =
            rates.into_iter().find(|(rate, _)| *rate >= 1.0).unwrap_or((top * 86_400.0, "a day"));
        writeln!(f, "{:<17}up to {rate:.1} {unit}, over {span}", "")?;
        writeln!(f, "{:<16}│{}│", "offered", bars(&offered))?;
        for (run, admitted) in self.results.iter().zip(&admitted) {
            writeln!(f, "{:<16}│{}│", run.name, bars(admitted))?;
        }
        writeln!(f)?;
        if self.results.len() > 1 {
            self.results
                .iter()
                .try_for_each(|run| writeln!(f, "{:<17}{}", run.name, run.summary()))?;
        } else {
            writeln!(f, "{}", first.summary())?;
            table(f, "Refused by rule", &first.rules)?;
            table(f, "Most refused", &first.keys[..first.keys.len().min(10)])?;
        }
        self.warnings().iter().try_for_each(|warning| writeln!(f, "\n{warning}"))
    }
}

fn columns(values: &[f64]) -> Vec<f64> {
    let width = values.len().div_ceil(COLUMNS).max(1);
    values.chunks(width).map(|chunk| chunk.iter().sum::<f64>() / chunk.len() as f64).collect()
}

fn table(f: &mut Formatter, title: &str, rows: &[Refused]) -> fmt::Result {
    if !rows.is_empty() {
        writeln!(f, "\n{title}")?;
    }
    rows.iter().try_for_each(|Refused { rule, descriptor, refused, first, last }| {
        writeln!(f, "{refused:>10}  {first} to {last}  {}", descriptor.as_ref().unwrap_or(rule))
    })
}
