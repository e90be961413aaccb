//! The levels that are above zero. Each chunk opens with them, so that it needs none of the chunks before it.

use std::sync::Arc;

use ascribe_model::{Event, Track};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::process::ProcessKey;
use crate::sink::{Entry, LevelChange};

struct OpenLevel {
    track: Arc<Track>,
    entry: Entry,
    process: ProcessKey,
    value: i64,
    samples: i64,
}

#[derive(Default)]
pub struct OpenLevels {
    /// By all that their events say, but for time and amount.
    levels: FxHashMap<Event, OpenLevel>,
    ended: FxHashSet<ProcessKey>,
}

impl OpenLevels {
    pub fn add(&mut self, track: &Arc<Track>, entry: &Entry, event: Event) {
        let Some(LevelChange { process, .. }) = entry.level else { return };
        let key = Event { time: 0, value: 0, samples: 0, ..event };
        let new = || OpenLevel { track: track.clone(), entry: entry.clone(), process, value: 0, samples: 0 };
        let level = self.levels.entry(key).or_insert_with(new);
        level.value = level.value.saturating_add(event.value);
        level.samples = level.samples.saturating_add(event.samples);
        if level.value == 0 {
            self.levels.remove(&key);
        }
    }

    pub fn note_ended(&mut self, process: ProcessKey) {
        if !self.levels.is_empty() {
            self.ended.insert(process);
        }
    }

    /// Those of an ended process go on only until another process has some, since they may be why it ended.
    pub fn take_openings(&mut self, time: u64) -> Vec<(Arc<Track>, Entry)> {
        let is_living = |level: &OpenLevel| !self.ended.contains(&level.process);
        let replaced: FxHashSet<_> =
            self.levels.values().filter(|it| is_living(it)).map(|it| it.entry.metric).collect();
        self.levels.retain(|_, level| level.value > 0 && (is_living(level) || !replaced.contains(&level.entry.metric)));
        let with_levels: FxHashSet<_> = self.levels.values().map(|level| level.process).collect();
        self.ended.retain(|process| with_levels.contains(process));
        let opening = |OpenLevel { track, entry, process, value, samples }| {
            let level = Some(LevelChange { process, is_decrease: false });
            (track, Entry { time, value: value as u64, samples: samples.max(0) as u64, level, ..entry })
        };
        std::mem::take(&mut self.levels).into_values().map(opening).collect()
    }
}
