//! Files that load nothing from outside.

use super::{Refused, Report, Run};
use crate::text::Markup;
use crate::tools::chart::{self, Chart, GREY, TEAL};

impl Report {
    pub fn html(&self) -> String {
        let warnings = self
            .warnings()
            .iter()
            .map(|it| format!("<p class=warning>{}</p>\n", Markup(it)))
            .collect::<String>();
        let runs = self.results.iter().map(|run| {
            let tables = table("Rule", &run.rules) + &table("Most refused", &run.keys);
            let (title, open) = if self.results.len() == 1 {
                ("Your policy", " open")
            } else {
                (run.name.as_str(), "")
            };
            let details =
                format!("<details{open}><summary>Who was refused</summary>{tables}</details>");
            let details = if run.refused > 0 { &details } else { "" };
            format!(
                "<section><h2>{title}</h2><p>{}</p>{}{details}</section>\n",
                run.summary(),
                run.chart("Requests a second")
            )
        });
        format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content=\"width=device-width\">\n\
             <link rel=icon href=\"data:,\"><title>Weir simulation</title><style>{}</style>\n\
             <main><h1>Weir simulation</h1><p>{}</p>\n{warnings}{}</main></html>\n",
            include_str!("report.css"),
            Markup(&self.traffic),
            runs.collect::<String>(),
        )
    }

    /// The charts alone, two abreast.
    pub fn svg(&self) -> String {
        let (width, height, abreast) = (chart::WIDTH, chart::HEIGHT, self.results.len().min(2));
        let charts = self.results.iter().enumerate().map(|(index, run)| {
            let (x, y) = ((index % abreast) as f64 * width, (index / abreast) as f64 * height);
            let chart = run.chart(&format!(
                "{}: {} admitted, {} refused",
                run.name, run.admitted, run.refused
            ));
            format!(r#"<svg x="{x}" y="{y}" width="{width}" height="{height}">{chart}</svg>"#)
        });
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {} {}\">{}</svg>\n",
            width * abreast as f64,
            height * self.results.len().div_ceil(2) as f64,
            charts.collect::<String>()
        )
    }
}

impl Run {
    fn chart(&self, title: &str) -> String {
        let series = vec![
            ("offered", GREY, self.offered_per_second.clone()),
            ("admitted", TEAL, self.admitted_per_second.clone()),
        ];
        Chart { title, step: self.step_seconds, series }.to_string()
    }
}

fn table(title: &str, rows: &[Refused]) -> String {
    let rows = rows.iter().map(|Refused { rule, descriptor, refused, first, last }| {
        let (name, rule) = (Markup(descriptor.as_ref().unwrap_or(rule)), Markup(rule));
        format!("<tr><td title=\"{rule}\"><code>{name}</code><td>{refused}<td>{first}<td>{last}\n")
    });
    format!(
        "<table><tr><th>{title}<th>Refusals<th>First<th>Last\n{}</table>",
        rows.collect::<String>()
    )
}
