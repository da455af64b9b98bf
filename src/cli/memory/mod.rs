//! How much memory counters and connections may take in a container.

mod cgroup;

use std::ops::RangeInclusive;
use std::path::Path;

use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Settings;

const MIB: usize = 1 << 20;
/// About what an idle connection takes.
const CONNECTION_BYTES: usize = 32 << 10;
const CONNECTIONS: RangeInclusive<usize> = 256..=16_384;

/// The bound that was asked for, or else the largest usual one that fits. It logs which.
pub(super) fn choose(asked: Option<usize>) -> usize {
    let limit = cgroup::memory_limit(Path::new("/"));
    let fitting = limit.map_or(usize::MAX, fitting);
    let chosen = asked.unwrap_or(fitting.min(Settings::default().max_memory));
    let show = |bytes: usize| ByteSize(bytes as u64).to_string();
    let (max_memory, container_limit) = (show(chosen), limit.map(show));
    if chosen > fitting {
        tracing::warn!(
            max_memory,
            container_limit,
            "--max-memory leaves too little of the container's memory, so Weir may be killed; set it to {} or less, or raise the limit",
            show(fitting)
        );
    } else {
        tracing::info!(max_memory, container_limit, "bounded the counters' memory");
    }
    chosen
}

/// The number that was asked for, or else as many as fit in memory and leave some file descriptors.
pub(super) fn connections(asked: Option<u32>) -> usize {
    // As Go's runtime does, since the soft limit is often only 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize;
    let bytes = cgroup::memory_limit(Path::new("/")).map_or(usize::MAX, fitting) / 4;
    let fitting = (bytes / CONNECTION_BYTES).clamp(*CONNECTIONS.start(), *CONNECTIONS.end());
    asked.map_or(fitting.min(files / 4 * 3), |asked| asked as usize)
}

/// The most that counters may take of a container's `limit`.
fn fitting(limit: usize) -> usize {
    // For the program, its connections, and two policies during a reload.
    let reserve = (48 * MIB).clamp(limit / 4, limit / 4 * 3);
    // Calls under way may hold half as much as the counters. So may the state file as it is loaded.
    ((limit - reserve) / 3 * 2).max(MIB).next_multiple_of(MIB)
}
