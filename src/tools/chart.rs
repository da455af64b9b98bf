//! Line charts as SVG, for light and dark pages.

use std::fmt::{self, Display, Formatter};

use crate::text::Markup;

pub(crate) const WIDTH: f64 = 720.0;
pub(crate) const HEIGHT: f64 = 250.0;
/// The edges of the plot.
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = HEIGHT - 30.0;

const STYLE: &str = "<style>.chart{font:12px system-ui,sans-serif}.chart rect{fill:#fff}.chart path{stroke:#e4e8ee}\
.chart text{fill:#5d6b7c}.chart .title{fill:#1b2430;font-weight:600;font-size:14px}\
@media(prefers-color-scheme:dark){.chart rect{fill:#161c25}.chart path{stroke:#2a3441}\
.chart text{fill:#93a1b3}.chart .title{fill:#e6ebf2}}</style>";

/// Colours that tell apart on either background.
pub const GREY: &str = "#8b98a9";
/// See [`GREY`].
pub const TEAL: &str = "#0d9f93";
/// See [`GREY`].
pub const RED: &str = "#e5604d";

/// Series over time. It prints as an `<svg>` element.
pub struct Chart<'a> {
    /// Names the quantity and its unit.
    pub title: &'a str,
    /// Seconds from one point to the next.
    pub step: f64,
    /// Each with its name and colour.
    pub series: Vec<(&'a str, &'a str, Vec<f64>)>,
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let points =
            self.series.iter().map(|(_, _, values)| values.len()).max().unwrap_or(0).max(1);
        let highest =
            self.series.iter().flat_map(|(_, _, values)| values).copied().fold(1.0, f64::max);
        let (span, y_step) = (points as f64 * self.step, round_up(highest / 4.0));
        let ceiling = (highest / y_step).ceil() * y_step;
        let x = |seconds: f64| LEFT + (RIGHT - LEFT) * seconds / span;
        let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / ceiling;

        let title = Markup(self.title);
        write!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{STYLE}"#
        )?;
        write!(
            f,
            r#"<rect width="100%" height="100%" rx="8"/><text class="title" x="16" y="24">{title}</text>"#
        )?;
        for value in multiples(y_step, ceiling) {
            let (y, label) = (y(value), LEFT - 8.0);
            write!(
                f,
                r#"<path d="M{LEFT} {y:.1}H{RIGHT}"/><text x="{label}" y="{y:.1}" dy="4" text-anchor="end">{}</text>"#,
                value as f32
            )?;
        }
        let (unit, name) = [(86_400.0, "d"), (3_600.0, "h"), (60.0, "min")]
            .into_iter()
            .find(|(unit, _)| span >= 5.0 * unit)
            .unwrap_or((1.0, "s"));
        for time in multiples(round_up(span / unit / 8.0), span / unit) {
            write!(
                f,
                r#"<text x="{:.1}" y="{}" text-anchor="middle">{} {name}</text>"#,
                x(time * unit),
                HEIGHT - 10.0,
                time as f32
            )?;
        }
        let mut legend =
            RIGHT - self.series.iter().map(|(name, ..)| legend_width(name)).sum::<f64>();
        for (name, colour, values) in &self.series {
            write!(
                f,
                r#"<circle cx="{}" cy="20" r="4" fill="{colour}"/><text x="{}" y="24">{}</text>"#,
                legend + 16.0,
                legend + 24.0,
                Markup(name)
            )?;
            legend += legend_width(name);
            write!(
                f,
                r#"<polyline fill="none" stroke="{colour}" stroke-width="2" stroke-linejoin="round" points=""#
            )?;
            for (index, value) in values.iter().enumerate() {
                write!(f, "{:.1},{:.1} ", x((index as f64 + 0.5) * self.step), y(*value))?;
            }
            f.write_str(r#""/>"#)?;
        }
        f.write_str("</svg>\n")
    }
}

fn legend_width(name: &str) -> f64 {
    24.0 + 6.5 * name.len() as f64
}

/// The next 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * power)
        .find(|step| *step >= value)
        .unwrap_or(10.0 * power)
}

fn multiples(step: f64, last: f64) -> impl Iterator<Item = f64> {
    (0..=(last / step + 1e-9) as u32).map(move |index| f64::from(index) * step)
}
