use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::SHARDS;

/// The memory that counters may take, and what all shards together have of it.
///
/// A table may take three quarters of its shard's even share. What counters hold outside their
/// tables may pass that share while others leave room.
pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
    pub evictions: AtomicU64,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0), evictions: AtomicU64::new(0) }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn change(&self, from: usize, to: usize) {
        self.used.fetch_add(to.wrapping_sub(from), Relaxed);
    }

    /// Whether a shard of this size must give some back.
    pub fn overdrawn_by(&self, shard_bytes: usize) -> bool {
        // The last eighth is kept for the shards that are within their share.
        let (used, easy) = (self.used(), self.limit / 8 * 7);
        used > self.limit || used > easy && shard_bytes > easy / SHARDS
    }

    /// The most keys in a table that now takes `table_bytes`. Its buckets are a power of two, and at
    /// most 7/8 full.
    pub fn keys_per_table(&self, bucket_bytes: usize, table_bytes: usize) -> usize {
        let bytes =
            if self.used() > self.limit { table_bytes } else { self.limit / SHARDS / 4 * 3 };
        let buckets = (bytes / bucket_bytes).max(16);
        (1 << buckets.ilog2()) / 8 * 7
    }
}
