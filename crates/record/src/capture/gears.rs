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
/// Exits and CPU time count half as much after this long.
const HALF_LIFE: f64 = 200.0 * MILLISECOND as f64;
/// Fewer are a pool's or a program's ordinary end, not a habit.
const FEWEST_EXITS: f64 = 12.0;
const NOTICEABLE_SHARE: f64 = 0.06;
/// The fine gear stays on until both have fallen this many times lower.
const HYSTERESIS: f64 = 3.0;

pub(super) struct Gears {
    period: u64,
    pub fine_period: u64,
    /// When the fine gear was last on.
    fine: Range<u64>,
    observed_until: u64,
    exits: f64,
    cpu: f64,
}

impl Gears {
    /// None if `period` is short already.
    pub fn new(period: u64) -> Option<Self> {
        let fine_period = (period / RATIO).max(SHORTEST_PERIOD);
        (2 * fine_period < period).then_some(Self {
            period,
            fine_period,
            fine: 0..0,
            observed_until: 0,
            exits: 0.0,
            cpu: 0.0,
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
        let fading = 0.5f64.powf((until - std::mem::replace(&mut self.observed_until, until)) as f64 / HALF_LIFE);
        (self.exits, self.cpu) = (self.exits * fading, self.cpu * fading);
        inputs.retain(|(time, input)| match input {
            Input::Sample(Measure::CpuTime, sample) => {
                let counts = (sample.period == self.fine_period) == self.fine.contains(time);
                self.cpu += if counts { sample.period as f64 } else { 0.0 };
                counts
            }
            Input::Change(Record::Exited { .. }) => {
                self.exits += 1.0;
                true
            }
            _ => true,
        });
        let exits = self.exits * if self.is_fine() { HYSTERESIS } else { 1.0 };
        let hides_time = exits >= FEWEST_EXITS && exits * self.period as f64 / 2.0 > self.cpu * NOTICEABLE_SHARE;
        hides_time != self.is_fine()
    }
}
