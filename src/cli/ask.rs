use std::fmt::Write;
use std::process::ExitCode;

use super::flags::{CallArgs, ServerFlags};
use crate::proto::rate_limit_response::{Code, DescriptorStatus};
use crate::proto::{self, RateLimitRequest, RateLimitResponse};
use crate::text::{self, Escaped};

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 0 if the call is admitted, 1 if it is refused, and 2 on failure.

Examples:
  weir ask demo user=ann
  weir ask shop route=api,user=ann remote_address=10.0.0.7 --cost 5 --grpc unix:/run/weir.sock"
)]
pub(super) struct Ask {
    #[command(flatten)]
    call: CallArgs,
    /// How many hits to charge
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    cost: u32,
    /// Print the reply as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
}

impl Ask {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let request = RateLimitRequest { hits_addend: self.cost, ..self.call.request() };
        let reply: RateLimitResponse = self.server.call(proto::SHOULD_RATE_LIMIT, &request)?;
        let admitted = reply.overall_code() == Code::Ok;
        let text = if self.json {
            serde_json::to_string(&reply)? + "\n"
        } else {
            describe(&request, &reply)?
        };
        super::print_and_exit(text, ExitCode::from(u8::from(!admitted)))
    }
}

fn describe(request: &RateLimitRequest, reply: &RateLimitResponse) -> anyhow::Result<String> {
    let mut lines =
        vec![if reply.overall_code() == Code::Ok { "admitted" } else { "refused" }.to_owned()];
    for (descriptor, status) in request.descriptors.iter().zip(&reply.statuses) {
        let shown = text::descriptor(descriptor.entries.iter().map(|it| (&it.key, &it.value)));
        lines.push(format!("  {shown}: {}", standing(status)));
    }
    let headers = reply.response_headers_to_add.iter().chain(&reply.request_headers_to_add);
    lines.extend(headers.map(|header| format!("  {}: {}", header.key, header.value)));
    if let Some(metadata) = &reply.dynamic_metadata {
        lines.push(format!("  metadata: {}", serde_json::to_string(metadata)?));
    }
    let mut text = String::new();
    lines.iter().try_for_each(|line| writeln!(text, "{}", Escaped(line.as_bytes())))?;
    Ok(text)
}

fn standing(status: &DescriptorStatus) -> String {
    let Some(limit) = &status.current_limit else {
        return match (status.duration_until_reset, status.limit_remaining) {
            (None, 0) if status.code() == Code::Ok => "no limit applies".into(),
            (None, 1..) => "unlimited".into(),
            (_, left) => format!("{left} left, in shadow mode"),
        };
    };
    let name = if limit.name.is_empty() { String::new() } else { format!(" ({})", limit.name) };
    let unit = limit.unit().as_str_name().to_lowercase();
    let period = match limit.unit_multiplier.map_or(1, |it| it.value) {
        _ if limit.unit == 0 => String::new(),
        0 | 1 => format!(" per {unit}"),
        count => format!(" per {count} {unit}s"),
    };
    let left = if status.code() == Code::OverLimit {
        "over".into()
    } else {
        format!("{} left of", status.limit_remaining)
    };
    let reset = status.duration_until_reset.map_or(String::new(), |it| {
        format!(", reset in {}s", it.seconds + i64::from(it.nanos > 0))
    });
    format!("{left} {}{period}{name}{reset}", limit.requests_per_unit)
}
