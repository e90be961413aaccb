//! A faster timer for while threads are too short-lived for the usual one.
//!
//! A new thread's timer starts a whole period away, and what is left of the last period is lost when it ends. So a
//! thread that lives less than a period is never seen. While that would hide a noticeable share of the CPU time, a
//! second inherited event with a tenth of the period is enabled, and its samples replace the first's.

use std::ops::Range;

use ascribe_linux::perf::Record;

use super::batch::{Input, Measure};
use crate::time::MILLISECOND;

const RATIO: u64 = 10;
const SHORTEST_PERIOD: u64 = 50_000;
/// Exits and CPU time count half as much after this long.
const HALF_LIFE: f64 = 200.0 * MILLISECOND as f64;
/// Fewer are a pool's or a program's ordinary end, not a habit.
const FEWEST_EXITS: f64 = 12.0;
const NOTICEABLE_SHARE: f64 = 0.06;
/// The fast timer stays on until both have fallen this many times lower.
const HYSTERESIS: f64 = 3.0;

pub struct AdaptivePeriod {
    period: u64,
    pub fast_period: u64,
    /// When the fast timer was last on.
    fast: Range<u64>,
    observed_until: u64,
    exits: f64,
    cpu: f64,
}

impl AdaptivePeriod {
    /// None if `period` is short already.
    pub fn new(period: u64) -> Option<Self> {
        let fast_period = (period / RATIO).max(SHORTEST_PERIOD);
        (2 * fast_period < period).then_some(Self {
            period,
            fast_period,
            fast: 0..0,
            observed_until: 0,
            exits: 0.0,
            cpu: 0.0,
        })
    }

    pub fn is_fast(&self) -> bool {
        self.fast.end == u64::MAX
    }

    pub fn has_been_fast(&self) -> bool {
        self.fast.end != 0
    }

    pub fn switched(&mut self, now: u64) {
        self.fast = if self.is_fast() { self.fast.start..now } else { now..u64::MAX };
    }

    /// Drops the samples of the timer that was not in charge, and says whether to switch.
    pub fn observe(&mut self, inputs: &mut Vec<(u64, Input)>, until: u64) -> bool {
        let fading = 0.5f64.powf((until - std::mem::replace(&mut self.observed_until, until)) as f64 / HALF_LIFE);
        (self.exits, self.cpu) = (self.exits * fading, self.cpu * fading);
        inputs.retain(|(time, input)| match input {
            Input::Sample(Measure::CpuTime, sample) => {
                let counts = (sample.period == self.fast_period) == self.fast.contains(time);
                self.cpu += if counts { sample.period as f64 } else { 0.0 };
                counts
            }
            Input::Sample(Measure::FirstPeriods, sample) => {
                self.cpu += sample.period as f64;
                true
            }
            Input::Change(Record::Exited { .. }) => {
                self.exits += 1.0;
                true
            }
            _ => true,
        });
        let exits = self.exits * if self.is_fast() { HYSTERESIS } else { 1.0 };
        let hides_time = exits >= FEWEST_EXITS && exits * self.period as f64 / 2.0 > self.cpu * NOTICEABLE_SHARE;
        hides_time != self.is_fast()
    }
}
