//! Metrics such as `live`, whose events are changes. A query gets the level at the end of its range.

use rustc_hash::FxHashMap;

use crate::events::{Row, Series, Shard};
use crate::{Profile, Window};

const SHORTEST_STEP: i64 = 1 << 24;
const MOST_STEPS: i64 = 16;

/// The distance of the moments at which a range's levels are looked at. Each is a multiple of any shorter range's.
fn step_of(length: i64) -> i64 {
    ((length / MOST_STEPS).max(SHORTEST_STEP) as u64).next_power_of_two() as i64
}

/// Evenly spaced moments inside a range, and its end. Summed changes are exact at these.
pub(crate) fn checkpoints(range: Window) -> Vec<i64> {
    let step = step_of(range.length());
    let inside = (range.from / step + 1..).map(|index| index * step).take_while(|&time| time < range.to);
    inside.chain([range.to]).collect()
}

/// Adds changes up while they are loaded, but not across a window's edges or its checkpoints.
pub(crate) struct SummedChanges {
    /// Of the changes inside the window.
    extent: Window,
    step: i64,
    /// By context, stack and step.
    sums: FxHashMap<(u32, u32, i64), Row>,
}

impl SummedChanges {
    pub fn new() -> Self {
        Self { extent: Window { from: i64::MAX, to: i64::MIN }, step: SHORTEST_STEP, sums: FxHashMap::default() }
    }

    pub fn add(&mut self, row: Row, window: Window) {
        if (window.from..window.to).contains(&row.time) {
            self.extent = Window { from: self.extent.from.min(row.time), to: self.extent.to.max(row.time) };
            if step_of(self.extent.length()) > self.step {
                self.step = step_of(self.extent.length());
                for sum in std::mem::take(&mut self.sums).into_values() {
                    self.merge(sum, window);
                }
            }
        }
        self.merge(row, window);
    }

    fn merge(&mut self, row: Row, window: Window) {
        let step = match row.time {
            time if time < window.from => i64::MIN,
            time if time >= window.to => i64::MAX,
            time => time / self.step,
        };
        let sum = self.sums.entry((row.context, row.stack, step)).or_insert(Row { value: 0, samples: 0, ..row });
        sum.value += row.value;
        sum.samples += row.samples;
    }

    pub fn into_rows(self) -> impl Iterator<Item = Row> {
        self.sums.into_values()
    }
}

impl Profile {
    /// One event for each context and stack, with its level at the window's last moment.
    pub(crate) fn level_in(&self, changes: &Series, window: Window) -> Series {
        let mut level = Series::new(changes.name.clone(), changes.unit);
        let time = match self.span.map(|span| span.intersect(window)) {
            Some(range) if range.length() == 0 => return level,
            Some(range) => range.to - 1,
            None => 0,
        };
        let mut sums = FxHashMap::<(u32, u32), (i64, i64)>::default();
        for row in changes.shards.iter().flat_map(Shard::rows).filter(|row| row.time <= time) {
            let sum = sums.entry((row.context, row.stack)).or_default();
            *sum = (sum.0 + row.value, sum.1 + row.samples);
        }
        for ((context, stack), (value, samples)) in sums.into_iter().filter(|(_, sum)| sum.0 != 0) {
            level.push(Row { time, duration: 0, value, samples: samples.max(0), context, stack });
        }
        level
    }
}
