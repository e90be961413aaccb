//! Notices when the decoder has not run for a while, because the recorder was stopped or got no CPU.

use std::ops::Range;

use crate::options::Options;
use crate::time::{MILLISECOND, SECOND};

/// Several times the longest wait between two batches.
const SHORTEST: u64 = 400 * MILLISECOND;

pub struct Outage {
    shortest: u64,
    awake_at: Option<u64>,
    latest: Range<u64>,
}

impl Outage {
    pub fn new(options: &Options) -> Self {
        Self { shortest: SHORTEST.max(2 * options.period()), awake_at: None, latest: 0..0 }
    }

    pub fn note_awake(&mut self, now: u64) {
        if let Some(before) = self.awake_at.replace(now).filter(|before| now.saturating_sub(*before) > self.shortest) {
            self.latest = before..now;
        }
    }

    pub fn happened_after(&self, time: u64) -> bool {
        time < self.latest.end
    }

    pub fn latest(&self) -> Range<u64> {
        self.latest.clone()
    }

    /// When the records were lost that a ring reports at `time`.
    pub fn time_of_loss(&self, time: u64) -> Range<u64> {
        if self.latest.start < time && time < self.latest.end + SECOND { self.latest.clone() } else { time..time }
    }
}
