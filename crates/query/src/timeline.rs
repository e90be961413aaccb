//! Cost over time, in as many buckets as can be drawn.

use ascribe_model::{Role, marker, metric, state};
use serde::Serialize;

use crate::forest::Leaf;
use crate::{Profile, Row, Selection, Window};

/// Whose work cost is. `kernel` is the application's threads in the kernel; the JVM's own threads count whole.
pub const CATEGORIES: [&str; 6] = ["application", "kernel", "gc", "compiler", "vm", "device"];
/// The states that a track shows.
pub const STATES: [&str; 7] =
    [state::RUNNING, state::RUNNABLE, state::BLOCKED, state::WAITING, state::SLEEPING, state::IO, state::IDLE];

/// A window cut into equal parts.
#[derive(Clone, Copy, Debug)]
pub struct Buckets {
    window: Window,
    count: usize,
    width: i64,
}

impl Buckets {
    pub fn new(window: Window, count: usize) -> Self {
        let width = (window.length() as u64).div_ceil(count.max(1) as u64).max(1) as i64;
        Self { window, count: count.max(1), width }
    }

    pub fn width(&self) -> i64 {
        self.width
    }

    pub(crate) fn zeros(&self) -> Vec<i64> {
        vec![0; self.count]
    }

    /// Adds an event to the buckets that it overlaps, as far as it is inside `limit`.
    #[inline]
    pub(crate) fn spread(&self, row: &Row, limit: Window, sums: &mut [i64]) {
        let limit = limit.intersect(self.window);
        if row.duration != 0 {
            self.spread_over_time(row, limit, sums);
        } else if (limit.from..limit.to).contains(&row.time) {
            sums[(row.time.abs_diff(self.window.from) / self.width as u64).min(self.count as u64 - 1) as usize] +=
                row.value;
        }
    }

    fn spread_over_time(&self, row: &Row, limit: Window, sums: &mut [i64]) {
        let (start, end) = (row.time.max(limit.from), row.time.saturating_add(row.duration).min(limit.to));
        if start >= end {
            return;
        }
        let bucket = |time: i64| (time.saturating_sub(self.window.from) / self.width).min(self.count as i64 - 1);
        for index in bucket(start)..=bucket(end - 1) {
            let from = self.window.from + index * self.width;
            let part = Window { from, to: from.saturating_add(self.width) }.intersect(limit);
            sums[index as usize] += part.portion(row.time, row.duration, row.value);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Lane {
    pub name: &'static str,
    pub values: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TrackLane {
    /// Its index in [`Profile::tracks`].
    pub track: usize,
    pub total: i64,
    pub values: Vec<i64>,
    /// Each bucket's longest state, as an index in [`STATES`]. Empty without `wall` events.
    pub states: Vec<Option<u8>>,
}

impl Profile {
    /// The index in [`CATEGORIES`] of a context's events.
    pub fn category(&self, context: u32) -> usize {
        let context = &self.contexts[context as usize];
        match self.track(context).role {
            Role::Application => usize::from(context.leaf == Leaf::Kernel),
            Role::Gc => 2,
            Role::Compiler => 3,
            Role::Vm => 4,
            Role::Device => 5,
        }
    }

    /// The nanoseconds of each bucket in which the program was stopped, for each cause that occurs.
    pub fn stops(&self, buckets: Buckets) -> Vec<Lane> {
        let mut lanes =
            [marker::GC_PAUSE, marker::SAFEPOINT, marker::THROTTLED].map(|name| Lane { name, values: buckets.zeros() });
        for name in [metric::PAUSE, metric::THROTTLED] {
            let Some(stops) = self.select_metric(name, buckets.window) else { continue };
            stops.for_each(|row, _| {
                let lane = if name == metric::PAUSE {
                    usize::from(self.contexts[row.context as usize].leaf != Leaf::GcPause)
                } else {
                    2
                };
                buckets.spread(row, Window::ALL, &mut lanes[lane].values);
            });
        }
        lanes.into_iter().filter(Lane::is_used).collect()
    }
}

impl Lane {
    fn is_used(&self) -> bool {
        self.values.iter().any(|&value| value != 0)
    }
}

impl Selection<'_> {
    #[inline]
    pub(crate) fn spread(&self, row: &Row, buckets: Buckets, sums: &mut [i64]) {
        self.windows_of(row).iter().for_each(|&window| buckets.spread(row, window, sums));
    }

    /// The total of each category that has a cost, as a lane of one value.
    pub fn split(&self) -> Vec<Lane> {
        let mut lanes = CATEGORIES.map(|name| Lane { name, values: vec![0] });
        (0..)
            .zip(self.by_context())
            .for_each(|(context, (_, sum))| lanes[self.profile.category(context)].values[0] += sum);
        lanes.into_iter().filter(Lane::is_used).collect()
    }

    /// A lane for each category that has a cost.
    pub fn categories(&self, buckets: Buckets) -> Vec<Lane> {
        let mut lanes = CATEGORIES.map(|name| Lane { name, values: buckets.zeros() });
        let lane_of: Vec<_> =
            (0..self.profile.contexts.len() as u32).map(|context| self.profile.category(context)).collect();
        self.for_each(|row, _| self.spread(row, buckets, &mut lanes[lane_of[row.context as usize]].values));
        lanes.into_iter().filter(Lane::is_used).collect()
    }

    /// The lanes of the `limit` costliest tracks, and the number of tracks that have events here or in `others`.
    pub fn tracks(&self, others: Option<&Self>, buckets: Buckets, limit: usize) -> (Vec<TrackLane>, usize) {
        let profile = self.profile;
        let mut totals = vec![None; profile.tracks.len()];
        for (context, _) in others.into_iter().flat_map(Self::by_context).filter(|&(_, value)| value != 0) {
            totals[context.track as usize] = Some(0);
        }
        for (context, value) in self.by_context().filter(|&(_, value)| value != 0) {
            *totals[context.track as usize].get_or_insert(0) += value;
        }
        let mut ranked: Vec<_> =
            totals.iter().enumerate().filter_map(|(track, &total)| Some((track, total?))).collect();
        ranked.sort_by_key(|&(_, total)| -total);
        let lane = |&(track, total): &_| TrackLane { track, total, values: buckets.zeros(), states: Vec::new() };
        let mut lanes: Vec<_> = ranked.iter().take(limit).map(lane).collect();
        let mut lane_of_track = vec![None; totals.len()];
        lanes.iter().enumerate().for_each(|(index, lane)| lane_of_track[lane.track] = Some(index));
        let lane_of: Vec<_> = profile.context_tracks().map(|track| lane_of_track[track as usize]).collect();
        self.for_each(|row, _| {
            if let Some(lane) = lane_of[row.context as usize] {
                self.spread(row, buckets, &mut lanes[lane].values);
            }
        });
        add_states(profile, buckets, &lane_of, &mut lanes);
        (lanes, ranked.len())
    }
}

fn add_states(profile: &Profile, buckets: Buckets, lane_of: &[Option<usize>], lanes: &mut [TrackLane]) {
    let Some(wall) = profile.select_metric(metric::WALL, buckets.window) else { return };
    let state_of = |context| STATES.iter().position(|&state| Some(state) == profile.state(context));
    let states: Vec<_> = profile.contexts.iter().map(state_of).collect();
    let mut times = vec![STATES.map(|_| buckets.zeros()); lanes.len()];
    wall.for_each(|row, _| {
        if let (Some(lane), Some(state)) = (lane_of[row.context as usize], states[row.context as usize]) {
            buckets.spread(row, Window::ALL, &mut times[lane][state]);
        }
    });
    for (lane, times) in lanes.iter_mut().zip(times) {
        let longest = |bucket: usize| {
            let present = (0..STATES.len()).rev().filter(|&state| times[state][bucket] > 0);
            present.max_by_key(|&state| times[state][bucket]).map(|state| state as u8)
        };
        lane.states = (0..buckets.count).map(longest).collect();
    }
}
