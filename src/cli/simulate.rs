use std::fs::File;
use std::io::{BufReader, stdin};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{flags::DomainArgs, values};
use crate::policy::{DefaultAlgorithm, Options};
use crate::tools::simulate::log::{Flaws, Format, Mapping};
use crate::tools::simulate::{Pattern, Simulation};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir simulate policy.yaml --pattern boundary --compare
  weir simulate policy.yaml --log access.log --descriptor remote_address=address --html report.html
  zcat access.log.gz | weir simulate policy.yaml --log - --descriptor route=const:api,user=user")]
pub(super) struct Simulate {
    /// Built-in traffic
    #[arg(long, required_unless_present = "log", conflicts_with = "log", ignore_case = true)]
    pattern: Option<Pattern>,
    /// The rule that the pattern is aimed at, such as 'route=api > user' [default: the first]
    #[arg(long, conflicts_with = "log")]
    rule: Option<String>,
    /// An access log, or - for standard input
    #[arg(long, value_name = "FILE", requires = "descriptor")]
    log: Option<PathBuf>,
    /// Makes one descriptor from each line; FIELD may also be const:TEXT
    #[arg(long, value_name = "KEY=FIELD,...", value_parser = values::assignments, conflicts_with = "pattern")]
    descriptor: Vec<values::Pairs>,
    /// The log's format [default: that of its first lines]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The field of a CSV or JSON log that has the time [default: a usual name, such as time or timestamp]
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// How long each request counts against a concurrency limit
    #[arg(long, value_name = "DURATION", default_value = "100ms", value_parser = values::duration)]
    request_time: Duration,
    /// Run every algorithm on the same traffic
    #[arg(long)]
    compare: bool,
    /// Also write a report that needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the charts as one picture
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: DomainArgs,
}

impl Simulate {
    pub fn run(self) -> Result<ExitCode> {
        let (policy, domain) = self.policy.load(|options| options)?;
        let forced = |(name, algorithm): (&str, _)| {
            let force = |options| Options { forced_algorithm: Some(algorithm), ..options };
            anyhow::Ok((name.to_owned(), self.policy.load(force)?.0))
        };
        let policies = if self.compare {
            DefaultAlgorithm::named().map(forced).collect::<Result<_>>()?
        } else {
            vec![("admitted".into(), policy)]
        };
        let mut simulation = Simulation::new(domain, policies, self.request_time);
        let (traffic, flaws) = match (self.pattern, self.log) {
            (Some(pattern), _) => {
                (simulation.play(pattern, self.rule.as_deref())?, Flaws::default())
            }
            (None, log) => {
                let mapping =
                    Mapping { format: self.format, time: self.time, descriptors: self.descriptor };
                let log = log.unwrap_or_default();
                let flaws = replay(&mut simulation, &log, &mapping)
                    .with_context(|| format!("cannot replay {}", log.display()))?;
                (format!("The requests in {}", log.display()), flaws)
            }
        };
        let report = simulation.report(traffic, flaws);
        let html = self.html.map(|path| (path, report.html()));
        for (path, text) in html.into_iter().chain(self.svg.map(|path| (path, report.svg()))) {
            std::fs::write(&path, text)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        super::print(if self.json {
            serde_json::to_string(&report)? + "\n"
        } else {
            report.to_string()
        })
    }
}

fn replay(simulation: &mut Simulation, log: &Path, mapping: &Mapping) -> Result<Flaws> {
    let (source, size): (Box<dyn std::io::Read>, _) = if log == "-" {
        (Box::new(stdin()), 0)
    } else {
        (Box::new(File::open(log)?), log.metadata()?.len())
    };
    let template =
        if size > 0 { "{wide_bar} {bytes}/{total_bytes}, {eta} left" } else { "{spinner} {bytes}" };
    let progress = ProgressBar::new(size)
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear);
    simulation.replay(BufReader::with_capacity(256 << 10, progress.wrap_read(source)), mapping)
}
