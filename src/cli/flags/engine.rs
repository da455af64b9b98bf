//! How calls are decided and answered.

use clap::Args;

use crate::cli::variables::Switch;
use crate::server::{HeaderNames, ReplyOptions};
use crate::{RefusedCalls, Settings};

#[derive(Args)]
#[command(next_help_heading = "Decisions")]
pub(in crate::cli) struct DecisionFlags {
    /// Count and report as usual, but admit every call
    #[arg(long, env = "SHADOW_MODE", switch(), default_value = "false")]
    shadow_mode: bool,
    /// Refuse a call only when all its limited descriptors are over
    #[arg(long, env = "QUOTA_MODE", switch(), default_value = "false")]
    quota_mode: bool,
    /// false: charge refused calls to every limit; true: only to limits that are over
    #[arg(long, env = "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", switch())]
    stop_cache_key_increment_when_overlimit: Option<bool>,
}

impl DecisionFlags {
    pub fn settings(&self) -> Settings {
        let refused_calls = match self.stop_cache_key_increment_when_overlimit {
            None => RefusedCalls::ChargeBills,
            Some(true) => RefusedCalls::ChargeBillsIfOver,
            Some(false) => RefusedCalls::ChargeAll,
        };
        Settings {
            shadow_mode: self.shadow_mode,
            quota_mode: self.quota_mode,
            refused_calls,
            ..Settings::default()
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Replies")]
pub(in crate::cli) struct ReplyFlags {
    /// Echo the request and the rules' metadata as dynamic metadata
    #[arg(long, env = "RESPONSE_DYNAMIC_METADATA", switch(), default_value = "false")]
    response_dynamic_metadata: bool,
    /// Every Envoy is 1.40 or later, and so can be told a window of several units
    #[arg(long, switch(), default_value = "false", help_heading = "Envoy")]
    envoy_unit_multiplier: bool,
    /// Add limit, remaining and reset headers to the response
    #[arg(long, env = "LIMIT_RESPONSE_HEADERS_ENABLED", switch(), default_value = "false")]
    limit_response_headers_enabled: bool,
    /// The name of the response's limit header
    #[arg(long, env = "LIMIT_LIMIT_HEADER", default_value = "RateLimit-Limit", value_parser = header_name)]
    limit_limit_header: String,
    /// The name of the response's remaining header
    #[arg(long, env = "LIMIT_REMAINING_HEADER", default_value = "RateLimit-Remaining", value_parser = header_name)]
    limit_remaining_header: String,
    /// The name of the response's reset header
    #[arg(long, env = "LIMIT_RESET_HEADER", default_value = "RateLimit-Reset", value_parser = header_name)]
    limit_reset_header: String,
    /// Add a limit and a remaining header to the response for each unit of time
    #[arg(long, env = "LIMIT_PER_UNIT_HEADERS_ENABLED", switch(), default_value = "false")]
    limit_per_unit_headers_enabled: bool,
    /// Add limit, remaining and reset headers to the request that Envoy forwards
    #[arg(long, env = "LIMIT_REQUEST_HEADERS_ENABLED", switch(), default_value = "false")]
    limit_request_headers_enabled: bool,
    /// The name of the request's limit header
    #[arg(long, env = "LIMIT_REQUEST_LIMIT_HEADER", default_value = "RateLimit-Limit", value_parser = header_name)]
    limit_request_limit_header: String,
    /// The name of the request's remaining header
    #[arg(long, env = "LIMIT_REQUEST_REMAINING_HEADER", default_value = "RateLimit-Remaining", value_parser = header_name)]
    limit_request_remaining_header: String,
    /// The name of the request's reset header
    #[arg(long, env = "LIMIT_REQUEST_RESET_HEADER", default_value = "RateLimit-Reset", value_parser = header_name)]
    limit_request_reset_header: String,
}

impl ReplyFlags {
    pub fn options(self) -> ReplyOptions {
        ReplyOptions {
            response_headers: self.limit_response_headers_enabled.then_some(HeaderNames {
                limit: self.limit_limit_header,
                remaining: self.limit_remaining_header,
                reset: self.limit_reset_header,
            }),
            request_headers: self.limit_request_headers_enabled.then_some(HeaderNames {
                limit: self.limit_request_limit_header,
                remaining: self.limit_request_remaining_header,
                reset: self.limit_request_reset_header,
            }),
            per_unit_headers: self.limit_per_unit_headers_enabled,
            envoy_reads_multiplier: self.envoy_unit_multiplier,
            dynamic_metadata: self.response_dynamic_metadata,
        }
    }
}

fn header_name(name: &str) -> Result<String, http::header::InvalidHeaderName> {
    name.parse::<http::HeaderName>().map(|_| name.into())
}
