//! Ranges of time.

/// Nanoseconds since the Unix epoch, from `from` up to and without `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: i64,
    pub to: i64,
}

impl Window {
    pub const ALL: Self = Self { from: i64::MIN, to: i64::MAX };

    pub fn length(self) -> i64 {
        self.to.saturating_sub(self.from).max(0)
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }

    /// The part of an event's value that falls in the window. The parts of adjacent windows add up exactly.
    #[inline]
    pub fn portion(self, time: i64, duration: i64, value: i64) -> i64 {
        if time >= self.to {
            return 0;
        }
        if time >= self.from && time.saturating_add(duration) <= self.to {
            return value;
        }
        if duration == 0 {
            return 0;
        }
        let before = |edge: i64| {
            let elapsed = edge.saturating_sub(time).clamp(0, duration);
            (i128::from(value) * i128::from(elapsed) / i128::from(duration)) as i64
        };
        before(self.to) - before(self.from)
    }
}
