//! What every interface shares, and does with a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tonic_health::{ServingStatus, server::HealthReporter};

use super::listen::{Budget, Caller};
use super::wire::{BadRequest, Reply, Request};
use super::{Config, NeededPolicy, answer::Answer, lifecycle::Lifecycle};
use crate::engine::Matches;
use crate::limiter::Limiter;
use crate::policy::Mistakes;
use crate::proto::{ReleaseRequest, ReleaseResponse, ReportLoadRequest, ReportLoadResponse};
use crate::proto::{limiter_server, rate_limit_service_server};
use crate::store::Store;
use crate::telemetry::{self, ServerMetrics, Span, Traces};
use crate::{Call, Decision, Load, Outcome, Policy};

/// How many of a policy's mistakes the log and the status show.
const SHOWN_MISTAKES: usize = 20;
const LONG_LEASE_BYTES: usize = 1 << 10;

pub(super) struct Service {
    pub config: Config,
    pub limiter: Limiter,
    pub metrics: ServerMetrics,
    pub traces: Option<Traces>,
    pub lifecycle: Lifecycle,
    pub health: HealthReporter,
    has_policy: AtomicBool,
    stopping: AtomicBool,
    /// The health that gRPC clients were last told.
    published: Mutex<Option<bool>>,
}

/// What a call's headers say.
pub(super) struct CallContext {
    /// When the caller gives up.
    pub timeout: Option<Duration>,
    pub span: Option<Span>,
}

impl Service {
    pub fn new(limiter: Limiter, traces: Option<Traces>, config: Config) -> Self {
        let (metrics, health) = (ServerMetrics::new(), HealthReporter::new());
        let budget = Budget::start(
            config.settings.max_memory,
            config.max_connections,
            metrics.failures.clone(),
        );
        let lifecycle = Lifecycle::new(budget);
        Self {
            config,
            limiter,
            metrics,
            traces,
            lifecycle,
            health,
            has_policy: false.into(),
            stopping: false.into(),
            published: Mutex::default(),
        }
    }

    /// Answers `ShouldRateLimit`. The request may have been matched already.
    pub fn decide(
        self: &Arc<Self>,
        request: Result<Request, BadRequest>,
        matches: Option<&Matches>,
        caller: &Caller,
        context: CallContext,
    ) -> Result<Answer<Reply>, BadRequest> {
        request.and_then(|request| self.try_decide(request, matches, caller, context)).inspect_err(
            |_| {
                self.metrics.invalid_requests.fetch_add(1, Relaxed);
            },
        )
    }

    fn try_decide(
        self: &Arc<Self>,
        mut request: Request,
        matches: Option<&Matches>,
        caller: &Caller,
        CallContext { timeout, span }: CallContext,
    ) -> Result<Answer<Reply>, BadRequest> {
        // Admitting would hide it from those who told Envoy to fail closed.
        if !self.has_policy.load(Relaxed) {
            return Err(BadRequest::NoPolicy);
        }
        let to_envoy = caller.is_envoy();
        if to_envoy {
            request.drop_invalid_limits();
        }
        {
            let (limiter, mut call) = (&self.limiter, Call::new(""));
            request.describe(&mut call)?;
            let (active, own);
            let matches = match matches {
                None if limiter.store.is_local() => {
                    active = limiter.core.active();
                    own = limiter.core.matches(&call, &active);
                    Some(&own)
                }
                given => given,
            };
            // Most calls cannot wait, and need no future on the heap.
            if let Some(matches) = matches.filter(|matches| !matches.may_wait()) {
                let mut decision = Decision::default();
                limiter.decide_now(&call, matches, &mut decision)?;
                return Ok(Answer::Now(self.reply(&request, &call, &decision, span, to_envoy)));
            }
            call.check()?;
        }
        self.admit(request, caller, CallContext { timeout, span })
    }

    /// Decides a call that may have to wait. It has been checked.
    fn admit(
        self: &Arc<Self>,
        request: Request,
        caller: &Caller,
        CallContext { timeout, span }: CallContext,
    ) -> Result<Answer<Reply>, BadRequest> {
        let (timeout, to_envoy) = (timeout.map(usable_part), caller.is_envoy());
        let held = caller.account.try_hold(request.weight(&self.config.replies));
        if held.is_none() && !self.limiter.store.is_local() {
            return Err(BadRequest::NoMemory);
        }
        let (service, permit) = (self.clone(), caller.hold_permit());
        let max_hold =
            if held.is_some() && permit.is_some() { timeout } else { Some(Duration::ZERO) };
        Ok(Answer::started(async move {
            let mut call = Call { max_hold, ..Call::new("") };
            // It was described without fault a moment ago.
            let _ = request.describe(&mut call);
            let decided = tokio::select! {
                biased;
                decided = service.limiter.admit(&call, timeout) => decided.ok(),
                () = service.lifecycle.refusing.cancelled() => None,
            };
            drop((permit, held));
            let decision = decided.unwrap_or_else(|| Decision::turned_away(&call));
            service.reply(&request, &call, &decision, span, to_envoy)
        }))
    }

    pub fn release(
        self: &Arc<Self>,
        request: ReleaseRequest,
        caller: &Caller,
        timeout: Option<Duration>,
    ) -> Result<Answer<ReleaseResponse>, BadRequest> {
        if request.lease.is_empty() {
            return Err(BadRequest::NoLease);
        }
        let outcome =
            if request.outcome.is_empty() { Outcome::Ok } else { request.outcome.parse()? };
        // A lease of an ordinary size is never turned away, since it would stay open.
        let held = (request.lease.len() > LONG_LEASE_BYTES)
            .then(|| caller.account.try_hold(request.lease.len()).ok_or(BadRequest::NoMemory))
            .transpose()?;
        let service = self.clone();
        Ok(Answer::started(async move {
            let _held = held;
            ReleaseResponse {
                released: Some(
                    service
                        .limiter
                        .release(request.lease.as_bytes(), outcome, timeout.map(usable_part))
                        .await
                        .was_open,
                ),
            }
        }))
    }

    pub fn report(&self, request: &ReportLoadRequest) -> Result<ReportLoadResponse, BadRequest> {
        let ReportLoadRequest { utilization, latency_ms, error_rate, load, .. } = *request;
        let load = Load { utilization, latency_ms, error_rate, load };
        Ok(ReportLoadResponse {
            rate: self.limiter.core.report(
                &request.domain,
                &request.controller,
                &request.reporter,
                &load,
            )?,
        })
    }

    /// Puts a new policy in force, or says why the old one stays. It can take a while.
    pub fn offer(&self, policy: Result<Policy, Mistakes>) -> Result<(), String> {
        let outcome = policy.map_err(|mistakes| mistakes.first(SHOWN_MISTAKES)).map(|policy| {
            let (domains, rules) = (policy.domain_count(), policy.rule_count());
            self.limiter.core.set_policy(policy);
            self.has_policy.store(true, Relaxed);
            tracing::info!(domains, rules, "loaded the policy");
        });
        self.metrics.policy_loads.record(outcome.clone().err());
        outcome
            .inspect_err(|mistakes| tracing::error!("the new policy is not in force:\n{mistakes}"))
    }

    pub fn span(&self, headers: &http::HeaderMap) -> Option<Span> {
        self.traces.as_ref()?.span(headers)
    }

    pub fn is_healthy(&self) -> bool {
        let lacks_policy = match self.config.health_needs_policy {
            NeededPolicy::None => false,
            NeededPolicy::Loaded => !self.has_policy.load(Relaxed),
            NeededPolicy::NotEmpty => self.limiter.core.with_policy(Policy::domain_count) == 0,
        };
        let lacks_redis = || self.limiter.store.status().is_some_and(|store| store.error.is_some());
        !(self.stopping.load(Relaxed)
            || lacks_policy
            || self.config.health_needs_redis && lacks_redis())
    }

    pub async fn stop_being_healthy(&self) {
        self.stopping.store(true, Relaxed);
        self.publish_health().await;
    }

    pub async fn publish_health(&self) {
        let healthy = self.is_healthy();
        if self.published.lock().replace(healthy) == Some(healthy) {
            return;
        }
        let status = if healthy { ServingStatus::Serving } else { ServingStatus::NotServing };
        for name in
            ["", "ratelimit", rate_limit_service_server::SERVICE_NAME, limiter_server::SERVICE_NAME]
        {
            self.health.set_service_status(name, status).await;
        }
    }

    fn reply(
        &self,
        request: &Request,
        call: &Call,
        decision: &Decision,
        span: Option<Span>,
        to_envoy: bool,
    ) -> Reply {
        telemetry::log_decision(call, decision);
        span.into_iter().for_each(|span| span.describe(call, decision));
        let mut reply = Reply::new(request, decision, &self.config.replies);
        if to_envoy {
            reply.suit_envoy(request, decision, &self.config.replies);
        }
        reply
    }
}

/// The part of a caller's timeout that a call may take. The rest is for the network and a late timer.
fn usable_part(timeout: Duration) -> Duration {
    timeout
        .saturating_sub((timeout / 4).clamp(Duration::from_millis(5), Duration::from_millis(100)))
}
