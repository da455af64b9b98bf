use super::HeaderNames;

/// What replies carry besides the statuses.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReplyOptions {
    pub response_headers: Option<HeaderNames>,
    pub request_headers: Option<HeaderNames>,
    pub per_unit_headers: bool,
    pub dynamic_metadata: bool,
    /// No Envoy that calls is older than 1.40.
    pub envoy_reads_multiplier: bool,
}
