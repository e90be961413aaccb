//! Spans as a timeline draws them: nested in rows, and joined where they are too short to tell apart.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{LabelId, Selection};

/// Spans that are nested deeper are not drawn.
const MAX_DEPTH: usize = 4;

/// One span, or several short ones in a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mark<'p> {
    /// Offsets from the profile's origin.
    pub from: i64,
    pub to: i64,
    pub depth: usize,
    pub count: usize,
    /// Of the longest.
    pub name: &'p str,
    pub longest: i64,
}

pub struct SpanLane<'p> {
    /// Its index in [`crate::Profile::tracks`].
    pub track: usize,
    pub marks: Vec<Mark<'p>>,
}

/// Start, duration and name.
type Span = (i64, i64, LabelId);

impl<'p> Selection<'p> {
    /// For a selection of spans: the `limit` tracks with the most time in them. A row of a lane has about one mark in
    /// `resolution` nanoseconds at most.
    pub fn span_lanes(&self, resolution: i64, limit: usize) -> Vec<SpanLane<'p>> {
        let tracks: Vec<_> = self.profile.context_tracks().collect();
        let mut by_track = FxHashMap::<_, Vec<Span>>::default();
        for (name, row) in self.spans() {
            by_track.entry(tracks[row.context as usize] as usize).or_default().push((row.time, row.duration, name));
        }
        let mut by_track: Vec<_> = by_track.into_iter().collect();
        by_track
            .sort_by_cached_key(|(track, spans)| (-spans.iter().map(|span| i128::from(span.1)).sum::<i128>(), *track));
        by_track
            .into_iter()
            .take(limit)
            .map(|(track, spans)| SpanLane { track, marks: self.marks(spans, resolution) })
            .collect()
    }

    fn marks(&self, mut spans: Vec<Span>, resolution: i64) -> Vec<Mark<'p>> {
        spans.sort_unstable_by_key(|&(start, duration, _)| (start, -duration));
        let mut rows: [Vec<Mark>; MAX_DEPTH] = Default::default();
        for (start, duration, name) in spans {
            let (from, name) = (start - self.profile.origin, self.profile.labels.get(name).name);
            let Some(depth) = rows.iter().position(|row| row.last().is_none_or(|last| last.to <= from)) else {
                continue;
            };
            let mark = Mark { from, to: from + duration, depth, count: 1, name, longest: duration };
            match rows[depth].last_mut().filter(|last| mark.to - last.from <= resolution) {
                Some(last) if last.longest >= duration => (last.to, last.count) = (mark.to, last.count + 1),
                Some(last) => *last = Mark { from: last.from, count: last.count + 1, ..mark },
                None => rows[depth].push(mark),
            }
        }
        rows.concat()
    }
}
