use pbjson_types::value::Kind;

use super::headers::{self, header};
use super::{ReplyOptions, Request, metadata};
use crate::proto::RateLimitResponse;
use crate::proto::rate_limit_response::{Code, DescriptorStatus, RateLimit, rate_limit};
use crate::time::whole_seconds;
use crate::{Decision, Standing, Status, Unit};

const LEASE: &str = "lease";

pub(in crate::server) struct Reply {
    pub message: RateLimitResponse,
    /// In seconds, for every refusal that waiting would end.
    pub retry_after: Option<u64>,
}

impl Reply {
    pub fn new(request: &Request, decision: &Decision, options: &ReplyOptions) -> Self {
        let retry_after = decision.retry_after.map(|wait| whole_seconds(wait).max(1));
        let mut message = RateLimitResponse {
            overall_code: code(!decision.admitted),
            statuses: decision.statuses().iter().map(status).collect(),
            ..RateLimitResponse::default()
        };
        if let Some(names) = &options.response_headers {
            message.response_headers_to_add.extend(headers::binding(decision, names));
        }
        if let Some(names) = &options.request_headers {
            message.request_headers_to_add.extend(headers::binding(decision, names));
        }
        if options.per_unit_headers {
            message.response_headers_to_add.extend(headers::per_unit(decision));
        }
        if options.dynamic_metadata {
            message.dynamic_metadata = Some(metadata::echo(request, decision));
        }
        if let Some(seconds) = retry_after.filter(|_| decision.announces_retry) {
            message.response_headers_to_add.push(header("retry-after", seconds));
        }
        if let Some(delay) = decision.delay {
            let millis = delay.as_micros().div_ceil(1_000);
            message.request_headers_to_add.push(header("x-envoy-fault-delay-request", millis));
            let fields = &mut message.dynamic_metadata.get_or_insert_default().fields;
            fields.insert("delay_ms".into(), (millis as f64).into());
        }
        if let Some(lease) = &decision.lease {
            let fields = &mut message.dynamic_metadata.get_or_insert_default().fields;
            fields.insert(LEASE.into(), lease.clone().into());
        }
        Self { message, retry_after }
    }

    pub fn into_lease(self) -> Option<String> {
        match self.message.dynamic_metadata?.fields.remove(LEASE)?.kind? {
            Kind::StringValue(lease) => Some(lease),
            _ => None,
        }
    }

    /// Envoy writes each limit into `x-ratelimit-limit`. It does not escape the name, takes a month for
    /// 30 days, and before 1.40 takes several units for one. With no unit, it states only the size.
    pub fn suit_envoy(&mut self, request: &Request, decision: &Decision, options: &ReplyOptions) {
        if let Some(seconds) = self.retry_after.filter(|_| !decision.announces_retry) {
            // envoyproxy/ratelimit sends no such header, so Envoy's configuration must ask for it.
            let fields = &mut self.message.dynamic_metadata.get_or_insert_default().fields;
            fields.insert("retry_after".into(), seconds.to_string().into());
        }
        let statuses = self.message.statuses.iter_mut().zip(decision.statuses());
        for ((sent, status), descriptor) in statuses.zip(&request.descriptors) {
            let (Some(limit), Some(standing)) = (&mut sent.current_limit, status.standing()) else {
                continue;
            };
            // An Envoy that sends a multiplier reads one.
            let reads_multiplier = options.envoy_reads_multiplier || descriptor.limit.is_some();
            if standing.uneven || limit.unit_multiplier.is_some() && !reads_multiplier {
                (limit.unit, limit.unit_multiplier) = (rate_limit::Unit::Unknown.into(), None);
            }
            if limit.name.contains(['"', '\\']) {
                limit.name = limit.name.replace('\\', r"\\").replace('"', r#"\""#);
            }
        }
    }
}

fn status(status: &Status) -> DescriptorStatus {
    let passed = DescriptorStatus { code: code(false), ..DescriptorStatus::default() };
    match status {
        Status::Unmatched => passed,
        Status::Unlimited => DescriptorStatus { limit_remaining: u32::MAX, ..passed },
        Status::Limited(standing) => DescriptorStatus {
            code: code(standing.over),
            current_limit: standing.published.then(|| current_limit(standing)),
            limit_remaining: saturate(standing.remaining),
            duration_until_reset: Some(pbjson_types::Duration {
                seconds: whole_seconds(standing.reset_in) as i64,
                nanos: 0,
            }),
        },
    }
}

fn current_limit(standing: &Standing) -> RateLimit {
    let (multiplier, unit) = standing.period.unzip();
    RateLimit {
        requests_per_unit: saturate(standing.limit),
        unit: unit.map_or(rate_limit::Unit::Unknown, Into::into).into(),
        name: standing.name.as_deref().unwrap_or_default().into(),
        unit_multiplier: multiplier.filter(|multiplier| *multiplier > 1).map(Into::into),
    }
}

fn code(over: bool) -> i32 {
    if over { Code::OverLimit } else { Code::Ok }.into()
}

fn saturate(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl From<Unit> for rate_limit::Unit {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::Second => Self::Second,
            Unit::Minute => Self::Minute,
            Unit::Hour => Self::Hour,
            Unit::Day => Self::Day,
            Unit::Week => Self::Week,
            Unit::Month => Self::Month,
            Unit::Year => Self::Year,
        }
    }
}
