//! A faster timer for while threads are too short-lived for the usual one.
//!
//! A new thread's timer starts a whole period away, and what is left of the last period is lost when it ends. So a
//! thread that lives less than a period is never seen. While that would hide a noticeable share of the CPU time, a
//! second inherited event with a tenth of the period is enabled, and its samples replace the first's.

use std::ops::Range;

use ascribe_linux::perf::Record;

use super::{Input, Measure};
use crate::MILLISECOND;

const RATIO: u64 = 10;
const SHORTEST_PERIOD: u64 = 50_000;
const WINDOW: u64 = 50 * MILLISECOND;
/// Fewer exits in a window are a program's ordinary end, not a habit.
const FEWEST_EXITS: u64 = 5;
const NOTICEABLE_PERCENT: u64 = 6;
const CALM_WINDOWS: u32 = 10;

pub(super) struct Gears {
    period: u64,
    pub fine_period: u64,
    /// When the fine gear was last on.
    fine: Range<u64>,
    window_start: u64,
    exits: u64,
    cpu: u64,
    /// Windows in a row with many exits, and without.
    busy: u32,
    calm: u32,
}

impl Gears {
    /// None if `period` is short already.
    pub fn new(period: u64) -> Option<Self> {
        let fine_period = (period / RATIO).max(SHORTEST_PERIOD);
        (2 * fine_period < period).then_some(Self {
            period,
            fine_period,
            fine: 0..0,
            window_start: 0,
            exits: 0,
            cpu: 0,
            busy: 0,
            calm: 0,
        })
    }

    pub fn is_fine(&self) -> bool {
        self.fine.end == u64::MAX
    }

    pub fn shifted(&mut self, now: u64) {
        self.fine = if self.is_fine() { self.fine.start..now } else { now..u64::MAX };
    }

    /// Drops the samples of the gear that was not in charge, and says whether to shift.
    pub fn observe(&mut self, inputs: &mut Vec<(u64, Input)>, until: u64) -> bool {
        inputs.retain(|(time, input)| match input {
            Input::Sample(Measure::CpuTime, sample) => {
                let counts = (sample.period == self.fine_period) == self.fine.contains(time);
                self.cpu += if counts { sample.period } else { 0 };
                counts
            }
            Input::Change(Record::Exited { .. }) => {
                self.exits += 1;
                true
            }
            _ => true,
        });
        if until - self.window_start < WINDOW {
            return false;
        }
        let hides_time =
            self.exits >= FEWEST_EXITS && self.exits * self.period / 2 * 100 > self.cpu * NOTICEABLE_PERCENT;
        (self.busy, self.calm) = if hides_time { (self.busy + 1, 0) } else { (0, self.calm + 1) };
        (self.window_start, self.exits, self.cpu) = (until, 0, 0);
        if self.is_fine() { self.calm >= CALM_WINDOWS } else { self.busy >= 2 }
    }
}
