//! What each meter measured.

use std::collections::BTreeMap;

use ascribe_model::metric;
use serde::Serialize;

use super::{Item, Scope, by_track_and_start};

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

#[derive(Default)]
struct Meter {
    in_window: i64,
    /// Of the whole readings that touch the window.
    energy: i64,
    length: i64,
    max: f64,
}

pub(super) fn table<'p>(scope: Scope<'p, '_>) -> Vec<Power<'p>> {
    let mut meters = BTreeMap::<u32, Meter>::new();
    let mut parts = scope.sorted(&[metric::ENERGY, metric::SYSTEM_ENERGY], by_track_and_start).iter().peekable();
    while let Some(Item { track, start, end, mut value, mut whole_value, .. }) = parts.next() {
        // The parts of one reading start together. Without times, each event is a reading.
        while let Some(part) = parts.next_if(|part| (part.track, part.start) == (track, start) && start > 0) {
            value = value.saturating_add(part.value);
            whole_value = whole_value.saturating_add(part.whole_value);
        }
        let meter = meters.entry(track).or_default();
        meter.in_window = meter.in_window.saturating_add(value);
        meter.energy = meter.energy.saturating_add(whole_value);
        meter.length = meter.length.saturating_add(end - start);
        if scope.profile.span.is_none() || end - start >= SHORTEST_INTERVAL {
            meter.max = meter.max.max(watts(whole_value, end - start));
        }
    }
    let power = |(track, meter): (u32, Meter)| {
        let (name, mean) = (&scope.profile.tracks[track as usize].track.name, watts(meter.energy, meter.length));
        Power { meter: name, energy: meter.in_window, mean, max: meter.max.max(mean) }
    };
    meters.into_iter().map(power).collect()
}
