mod admission;
mod builder;

pub use admission::Admission;
pub use builder::{RateLimiterBuilder, StartError};

use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;

use crate::call::{Call, InvalidCall};
use crate::control::{ControllerStatus, InvalidReport, Load, Outcome};
use crate::engine::admin::Usage;
use crate::engine::{Override, OverrideTarget};
use crate::limiter::{AdminError, Limiter};
use crate::policy::Policy;
use crate::store::{MemoryUse, Store};

/// Decides calls by a policy, with counters in memory or on Redis. It runs its controllers and sweeps
/// its counters on a Tokio task of its own. Clones are cheap, and share everything.
///
/// ```
/// use weir::{Call, Descriptor, Policy, RateLimiter};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let rules = "{domain: shop, descriptors: [{key: job, rate_limit: {algorithm: concurrency, limit: 1}}]}";
/// let limiter = RateLimiter::builder(Policy::parse(rules)?).start().await?;
/// let export = Call::new("shop").descriptor(Descriptor::new("job", "export"));
///
/// let first = limiter.admit(&export).await?;
/// assert!(first.admitted);
/// assert!(!limiter.admit(&export).await?.admitted);
/// drop(first);
/// assert!(limiter.admit(&export).await?.admitted);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct RateLimiter(Arc<Running>);

struct Running {
    limiter: Arc<Limiter>,
    upkeep: AbortHandle,
}

impl RateLimiter {
    /// Begins a limiter, which keeps its counters in memory unless it is told otherwise.
    pub fn builder(policy: Policy) -> RateLimiterBuilder {
        RateLimiterBuilder::new(policy)
    }

    /// Judges and charges all the limits of a call as one step, after waiting for a lease where
    /// `max_wait` allows, and for its turn in a leaky bucket. Dropping the future gives up its place
    /// and its lease. While Redis is away, each limit follows its `on_store_failure`.
    ///
    /// A leaky bucket with `wait: caller` leaves the wait to you, in [`delay`](crate::Decision::delay).
    pub async fn admit(&self, call: &Call<'_>) -> Result<Admission, InvalidCall> {
        let decision = self.0.limiter.admit(call, None).await?;
        Ok(Admission::new(decision, self))
    }

    /// Frees the lease of an [`Admission::into_decision`], which may be another replica's, and says
    /// whether the store has freed it. Any other text frees nothing. If Redis does not answer, the result
    /// is false, and the limiter goes on trying.
    pub async fn release(&self, lease: impl AsRef<[u8]>) -> bool {
        self.release_as(lease, Outcome::Ok).await
    }

    /// The same for a request that ended in this way, which its controllers learn from.
    pub async fn release_as(&self, lease: impl AsRef<[u8]>, outcome: Outcome) -> bool {
        let released = self.0.limiter.release(lease.as_ref(), outcome, None).await;
        released.was_open && !released.is_pending
    }

    /// Where a call's descriptors stand. It charges nothing.
    pub async fn usage(&self, call: &Call<'_>) -> Result<Usage, AdminError> {
        self.0.limiter.usage(call).await
    }

    /// Clears the counters of a call's descriptors, and says where they then stand.
    pub async fn reset(&self, call: &Call<'_>) -> Result<Usage, AdminError> {
        self.0.limiter.reset(call).await
    }

    /// Gives one key a limit of its own, for good or for a `lifetime`. A limit of 0 blocks it. Other
    /// replicas follow in about half a second. Returns the override as it was understood.
    pub async fn set_override(
        &self,
        target: OverrideTarget,
        limit: u64,
        lifetime: Option<Duration>,
    ) -> Result<Override, AdminError> {
        let expires_at =
            lifetime.map(|it| Override::expiry(self.0.limiter.core.now(), it)).transpose()?;
        self.0.limiter.set_override(Override { target, limit, expires_at }).await
    }

    /// Removes a key's override, and says whether it had one.
    pub async fn remove_override(&self, target: &OverrideTarget) -> Result<bool, AdminError> {
        self.0.limiter.remove_override(target).await
    }

    /// The overrides that have not expired.
    pub fn overrides(&self) -> Vec<Override> {
        self.0.limiter.core.list_overrides()
    }

    /// Tells a controller of its backend's load, and returns its rate. Each `reporter`'s latest report
    /// counts for 5 seconds.
    pub fn report(
        &self,
        domain: &str,
        controller: &str,
        reporter: &str,
        load: &Load,
    ) -> Result<f64, InvalidReport> {
        self.0.limiter.core.report(domain, controller, reporter, load)
    }

    /// Where each controller stands.
    pub fn controllers(&self) -> Vec<ControllerStatus> {
        self.0.limiter.core.controllers()
    }

    /// Puts another policy in force, as [`Engine::set_policy`](crate::Engine::set_policy) does.
    pub fn set_policy(&self, policy: Policy) {
        self.0.limiter.core.set_policy(policy);
    }

    /// What the counters in this process amount to. On Redis, they are the copy for outages.
    pub fn memory_use(&self) -> MemoryUse {
        self.0.limiter.memory_use()
    }

    /// What is wrong with Redis, if anything is or just was.
    pub fn store_error(&self) -> Option<String> {
        self.0.limiter.store.status()?.error
    }
}

impl std::fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("RateLimiter").finish_non_exhaustive()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.upkeep.abort();
    }
}
