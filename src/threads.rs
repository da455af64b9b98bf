//! Keeps threads out of each other's way.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

/// A power of two, with one for each CPU up to a point. Further threads share.
static COPIES: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get().next_power_of_two().min(16))
});

thread_local! {
    static NUMBER: Cell<usize> = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        Cell::new(THREADS.fetch_add(1, Relaxed))
    };
}

/// A small number that tells this thread from most others.
#[inline]
pub(crate) fn number() -> usize {
    NUMBER.get()
}

/// Workers take their places in order, so that no two share anything.
pub(crate) fn set_number(number: usize) {
    NUMBER.set(number);
}

/// Long work calls this at each small step. On a core that it shares with a worker, calls then wait
/// for a millisecond, and not for its whole time slice.
pub(crate) fn give_way() {
    thread_local! {
        static STEPS: Cell<u8> = const { Cell::new(0) };
        static RESUMED: Cell<Instant> = Cell::new(Instant::now());
    }
    // A step may take less time than reading the clock.
    STEPS.set((STEPS.get() + 1) % 8);
    if STEPS.get() == 0 && RESUMED.get().elapsed() > Duration::from_millis(1) {
        std::thread::yield_now();
        RESUMED.set(Instant::now());
    }
}

/// State that each thread has a copy of.
pub(crate) struct PerThread<T>(Box<[CachePadded<T>]>);

impl<T: Default> Default for PerThread<T> {
    fn default() -> Self {
        Self((0..*COPIES).map(|_| CachePadded::default()).collect())
    }
}

impl<T> PerThread<T> {
    #[inline]
    pub fn here(&self) -> &T {
        &self.0[number() & (self.0.len() - 1)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|padded| &**padded)
    }
}
