//! Times are nanoseconds on the monotonic clock.

use ascribe_linux::clock;

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;

/// Says when a periodic poll is due.
pub struct Timer {
    period: u64,
    last: u64,
}

impl Timer {
    pub fn new(period: u64) -> Self {
        Self { period, last: 0 }
    }

    /// The time now, if a period has passed.
    pub fn due(&mut self) -> Option<u64> {
        let now = clock::monotonic();
        if now - self.last < self.period {
            return None;
        }
        self.last = now;
        Some(now)
    }
}

/// Keeps work whose cost grows with the target to a small share of a thread's time, however often it is asked for.
#[derive(Default)]
pub struct RateLimiter {
    next: u64,
}

impl RateLimiter {
    const REST_PER_WORK: u64 = 20;
    const SHORTEST_REST: u64 = 5 * MILLISECOND;
    /// Most of a long time was spent waiting for a CPU.
    const LONGEST_REST: u64 = 200 * MILLISECOND;

    /// None if it is too early.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        let start = clock::monotonic();
        if start < self.next {
            return None;
        }
        let result = work();
        let end = clock::monotonic();
        self.next = end + ((end - start) * Self::REST_PER_WORK).clamp(Self::SHORTEST_REST, Self::LONGEST_REST);
        Some(result)
    }
}
