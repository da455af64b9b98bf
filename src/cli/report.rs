use std::process::ExitCode;

use super::flags::ServerFlags;
use crate::proto::{self, ReportLoadRequest, ReportLoadResponse};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(super) struct Report {
    /// The controller's domain
    domain: String,
    /// The controller's name
    controller: String,
    #[command(flatten)]
    measures: Measures,
    /// Who reports; the median of all reporters counts
    #[arg(long, value_name = "NAME", default_value = "")]
    reporter: String,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
#[group(required = true)]
struct Measures {
    /// How busy the backend is, from 0 to 1
    #[arg(long)]
    utilization: Option<f64>,
    /// Its mean latency, in milliseconds
    #[arg(long)]
    latency_ms: Option<f64>,
    /// The part of its requests that fail, from 0 to 1
    #[arg(long)]
    error_rate: Option<f64>,
    /// For the step law: a number to compare with the current rate
    #[arg(long)]
    load: Option<f64>,
}

impl Report {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Self {
            domain,
            controller,
            reporter,
            measures: Measures { utilization, latency_ms, error_rate, load },
            server,
        } = self;
        let request = ReportLoadRequest {
            domain,
            controller,
            reporter,
            utilization,
            latency_ms,
            error_rate,
            load,
        };
        let reply: ReportLoadResponse = server.call(proto::REPORT_LOAD, &request)?;
        super::print(format!("reported; the rate is {:.1} a second\n", reply.rate))
    }
}
