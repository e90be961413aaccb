//! Cost over time, in as many buckets as can be drawn.

use ascribe_model::{Attributes, Role, marker, metric, state};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::forest::Leaf;
use crate::{Profile, Row, Selection, Window};

/// Whose work cost is. `kernel` is the application's threads in the kernel; the JVM's own threads count whole.
pub const CATEGORIES: [&str; 6] = ["application", "kernel", "gc", "compiler", "vm", "device"];
/// The states that a track shows.
pub const STATES: [&str; 9] = [
    state::RUNNING,
    state::RUNNABLE,
    state::BLOCKED,
    state::WAITING,
    state::SLEEPING,
    state::IO,
    state::GIL,
    state::PINNED,
    state::IDLE,
];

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

    /// The buckets that an event overlaps.
    fn touched_by(&self, row: &Row) -> std::ops::Range<usize> {
        let part = self.window.intersect(Window { from: row.time, to: row.time.saturating_add(row.duration.max(1)) });
        let bucket = |time: i64| (((time - self.window.from) / self.width) as usize).min(self.count - 1);
        if part.length() == 0 { 0..0 } else { bucket(part.from)..bucket(part.to - 1) + 1 }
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
pub struct TrackLane<'p> {
    /// Its index in [`Profile::tracks`].
    pub track: usize,
    pub total: i64,
    pub values: Vec<i64>,
    /// Each bucket's longest state, as an index in [`STATES`]. Empty without `wall` events.
    pub states: Vec<Option<u8>>,
    /// From which bucket on the longest wait is for which class of lock, and in which of the program's own frames.
    pub waits: Vec<(usize, &'p str, &'p str)>,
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
            for (row, _) in stops.rows() {
                let lane = if name == metric::PAUSE {
                    usize::from(self.contexts[row.context as usize].leaf != Leaf::GcPause)
                } else {
                    2
                };
                buckets.spread(&row, Window::ALL, &mut lanes[lane].values);
            }
        }
        lanes.into_iter().filter(Lane::is_used).collect()
    }
}

impl Lane {
    fn is_used(&self) -> bool {
        self.values.iter().any(|&value| value != 0)
    }
}

impl<'p> Selection<'p> {
    #[inline]
    pub(crate) fn spread(&self, row: &Row, buckets: Buckets, sums: &mut [i64]) {
        for &window in self.windows_of(row) {
            buckets.spread(row, window, sums);
        }
    }

    /// Draws each event into the lane of its context, if that has one. A level's bucket shows it at the bucket's end.
    fn draw(&self, buckets: Buckets, lanes: &mut [&mut Vec<i64>], lane_of: impl Fn(usize) -> Option<usize>) {
        if !self.is_level() {
            for (row, _) in self.rows() {
                if let Some(lane) = lane_of(row.context as usize) {
                    self.spread(&row, buckets, lanes[lane]);
                }
            }
            return;
        }
        for row in self.changes() {
            if let Some(lane) = lane_of(row.context as usize) {
                let change = Row { time: row.time.max(buckets.window.from), duration: 0, ..row };
                buckets.spread(&change, Window::ALL, lanes[lane]);
            }
        }
        for values in lanes {
            let mut level = 0;
            for (from, value) in (buckets.window.from..).step_by(buckets.width as usize).zip(values.iter_mut()) {
                level += *value;
                *value = if from < self.window.to && from + buckets.width > self.window.from { level } else { 0 };
            }
        }
    }

    /// The total of each category that has a cost, as a lane of one value.
    pub fn split(&self) -> Vec<Lane> {
        let mut lanes = CATEGORIES.map(|name| Lane { name, values: vec![0] });
        for (context, (_, sum)) in (0..).zip(self.by_context()) {
            lanes[self.profile.category(context)].values[0] += sum;
        }
        lanes.into_iter().filter(Lane::is_used).collect()
    }

    /// A lane for each category that has a cost.
    pub fn categories(&self, buckets: Buckets) -> Vec<Lane> {
        let mut lanes = CATEGORIES.map(|name| Lane { name, values: buckets.zeros() });
        let lane_of: Vec<_> =
            (0..self.profile.contexts.len() as u32).map(|context| self.profile.category(context)).collect();
        self.draw(buckets, &mut lanes.each_mut().map(|lane| &mut lane.values), |context| Some(lane_of[context]));
        lanes.into_iter().filter(Lane::is_used).collect()
    }

    /// The lanes of the `limit` costliest tracks, and the number of tracks that have events here or in `others`.
    pub fn tracks(&self, others: Option<&Self>, buckets: Buckets, limit: usize) -> (Vec<TrackLane<'p>>, usize) {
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
        let lane = |&(track, total): &_| TrackLane {
            track,
            total,
            values: buckets.zeros(),
            states: Vec::new(),
            waits: Vec::new(),
        };
        let mut lanes: Vec<_> = ranked.iter().take(limit).map(lane).collect();
        let mut lane_of_track = vec![None; totals.len()];
        for (index, lane) in lanes.iter().enumerate() {
            lane_of_track[lane.track] = Some(index);
        }
        let lane_of: Vec<_> = profile.context_tracks().map(|track| lane_of_track[track as usize]).collect();
        let mut values: Vec<_> = lanes.iter_mut().map(|lane| &mut lane.values).collect();
        self.draw(buckets, &mut values, |context| lane_of[context]);
        add_states(profile, buckets, &lane_of, &mut lanes);
        add_waits(profile, buckets, &lane_of, &mut lanes);
        (lanes, ranked.len())
    }
}

fn add_states(profile: &Profile, buckets: Buckets, lane_of: &[Option<usize>], lanes: &mut [TrackLane]) {
    let Some(wall) = profile.select_metric(metric::WALL, buckets.window) else { return };
    let state_of = |context| STATES.iter().position(|&state| Some(state) == profile.state(context));
    let states: Vec<_> = profile.contexts.iter().map(state_of).collect();
    let mut times = vec![STATES.map(|_| buckets.zeros()); lanes.len()];
    for (row, _) in wall.rows() {
        if let (Some(lane), Some(state)) = (lane_of[row.context as usize], states[row.context as usize]) {
            buckets.spread(&row, Window::ALL, &mut times[lane][state]);
        }
    }
    for (lane, times) in lanes.iter_mut().zip(times) {
        let longest = |bucket: usize| {
            let present = (0..STATES.len()).rev().filter(|&state| times[state][bucket] > 0);
            present.max_by_key(|&state| times[state][bucket]).map(|state| state as u8)
        };
        lane.states = (0..buckets.count).map(longest).collect();
    }
}

/// For each lane and bucket, the longest event of a metric that is no work.
fn longest_waits(
    profile: &Profile,
    metric: &str,
    buckets: Buckets,
    lane_of: &[Option<usize>],
    lanes: usize,
) -> Vec<Vec<Option<Row>>> {
    let mut longest = vec![vec![None::<Row>; buckets.count]; lanes];
    let is_work = |context| matches!(profile.state(context), Some(state::RUNNING | state::RUNNABLE));
    let lane_of: Vec<_> =
        profile.contexts.iter().zip(lane_of).map(|(it, lane)| lane.filter(|_| !is_work(it))).collect();
    let Some(selection) = profile.select_metric(metric, buckets.window) else { return longest };
    for (row, _) in selection.rows() {
        let Some(lane) = lane_of[row.context as usize] else { continue };
        for known in &mut longest[lane][buckets.touched_by(&row)] {
            if known.is_none_or(|known| known.duration < row.duration) {
                *known = Some(row);
            }
        }
    }
    longest
}

fn add_waits<'p>(profile: &'p Profile, buckets: Buckets, lane_of: &[Option<usize>], lanes: &mut [TrackLane<'p>]) {
    let [locks, walls] =
        [metric::LOCK, metric::WALL].map(|metric| longest_waits(profile, metric, buckets, lane_of, lanes.len()));
    let mut frames = FxHashMap::default();
    for ((lane, locks), walls) in lanes.iter_mut().zip(locks).zip(walls) {
        for (bucket, (lock, wall)) in locks.into_iter().zip(walls).enumerate() {
            let class =
                lock.and_then(|row| profile.attribute(&profile.contexts[row.context as usize], Attributes::CLASS));
            let frame = lock.or(wall).map(|row| {
                let own = *frames.entry(row.stack).or_insert_with(|| profile.own_frame(profile.node_of(row.stack)));
                profile.labels.get(own).name
            });
            let wait = (class.unwrap_or_default(), frame.unwrap_or_default());
            if lane.waits.last().map_or(("", ""), |last| (last.1, last.2)) != wait {
                lane.waits.push((bucket, wait.0, wait.1));
            }
        }
    }
}
