//! Prometheus's text format. A client library would rename the counters that must keep
//! envoyproxy/ratelimit's names, and would hold a second copy of every count.

use std::fmt::{Display, Write};

use super::server_metrics::{BOUNDS, Latency};
use crate::text::{Escaped, is_hidden};

#[derive(Default)]
pub(super) struct Exposition(pub String);

/// The samples of one metric.
pub(super) struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
}

impl Exposition {
    pub fn counter<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "counter", help)
    }

    pub fn gauge<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "gauge", help)
    }

    pub fn histogram<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "histogram", help)
    }

    fn family<'a>(&'a mut self, name: &'a str, kind: &str, help: &str) -> Family<'a> {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        Family { text: &mut self.0, name }
    }
}

impl Family<'_> {
    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        self.line("", labels, value)
    }

    pub fn latency(&mut self, label: (&str, &str), latency: &Latency) -> &mut Self {
        let bounds =
            BOUNDS.iter().map(|bound| (*bound as f64 / 1e6).to_string()).chain(["+Inf".into()]);
        let mut count = 0;
        for (bound, calls) in bounds.zip(latency.buckets()) {
            count += calls;
            self.line("_bucket", &[label, ("le", &bound)], count);
        }
        self.line("_sum", &[label], latency.sum().as_secs_f64()).line("_count", &[label], count)
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        self.text.extend([self.name, suffix]);
        for (index, (name, value)) in labels.iter().enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, name, "=\""]);
            value.chars().for_each(|character| match character {
                '"' | '\\' => self.text.extend(['\\', character]),
                '\n' => self.text.push_str("\\n"),
                // A policy's names may come from tenants, and a dashboard shows labels as they are.
                _ if is_hidden(character) => {
                    let escaped = Escaped(character.to_string().as_bytes()).to_string();
                    self.text.push_str(&escaped.replace('\\', r"\\"));
                }
                _ => self.text.push(character),
            });
            self.text.push('"');
        }
        let _ = writeln!(self.text, "{} {value}", if labels.is_empty() { "" } else { "}" });
        self
    }
}
