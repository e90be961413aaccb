//! What each meter measured.

use std::collections::BTreeMap;

use ascribe_model::metric;
use serde::Serialize;

use super::{Item, Scope};

/// A recording's last interval can be too short for a counter to have moved in step with it.
const SHORTEST_INTERVAL: i64 = 50_000_000;

#[derive(Serialize)]
pub struct Power<'p> {
    pub meter: &'p str,
    /// In microjoules.
    pub energy: i64,
    /// In watts.
    pub mean: f64,
    pub max: f64,
}

fn watts(microjoules: i64, nanoseconds: i64) -> f64 {
    microjoules as f64 * 1e3 / nanoseconds.max(1) as f64
}

pub(super) fn table<'p>(scope: Scope<'p, '_>) -> Vec<Power<'p>> {
    // By track: the energy in the window, and each reading's energy and length.
    let mut meters = BTreeMap::<u32, (i64, Vec<(i64, i64)>)>::new();
    let mut items = scope.items(&[metric::ENERGY, metric::SYSTEM_ENERGY]);
    items.sort_by_key(|item| item.track);
    // The parts of one reading start together. Without times, each event is a reading.
    for parts in items.chunk_by(|one, other| (one.track, one.start) == (other.track, other.start) && one.start > 0) {
        let (Item { track, start, end, .. }, sum) =
            (parts[0], |of: fn(&Item) -> i64| parts.iter().map(of).fold(0, i64::saturating_add));
        let (energy, readings) = meters.entry(track).or_default();
        *energy = energy.saturating_add(sum(|part| part.value));
        readings.push((sum(|part| part.whole_value), end - start));
    }
    let is_timed = scope.profile.span.is_some();
    let power = |(track, (energy, readings)): (u32, (i64, Vec<(i64, i64)>))| {
        let all =
            readings.iter().fold((0i64, 0i64), |sum, it| (sum.0.saturating_add(it.0), sum.1.saturating_add(it.1)));
        let (mean, whole) = (watts(all.0, all.1), readings.iter().filter(|it| !is_timed || it.1 >= SHORTEST_INTERVAL));
        let max = whole.map(|&(energy, length)| watts(energy, length)).fold(mean, f64::max);
        Power { meter: &scope.profile.tracks[track as usize].track.name, energy, mean, max }
    };
    meters.into_iter().map(power).collect()
}
