//! Amounts that rise and fall, such as live bytes. Only their net changes go into the profile, a few times a second.

use std::hash::Hash;
use std::sync::Arc;

use ascribe_model::Track;
use rustc_hash::FxHashMap;

use crate::process::ProcessKey;
use crate::sink::{Entry, LevelChange, Sink};
use crate::time::MILLISECOND;

pub const REPORT_EVERY: u64 = 200 * MILLISECOND;

/// A value, and the samples behind it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Amount {
    pub value: u64,
    pub samples: u64,
}

impl Amount {
    pub fn add(&mut self, value: u64) {
        *self = Self { value: self.value.saturating_add(value), samples: self.samples + 1 };
    }

    pub fn remove(&mut self, value: u64) {
        *self = Self { value: self.value.saturating_sub(value), samples: self.samples.saturating_sub(1) };
    }
}

pub struct Level {
    track: Arc<Track>,
    /// Has all but the time and the amount.
    entry: Entry,
    pub amount: Amount,
    reported: Amount,
}

impl Level {
    pub fn new(track: Arc<Track>, entry: Entry) -> Self {
        Self { track, entry, amount: Amount::default(), reported: Amount::default() }
    }

    pub fn report(&mut self, time: u64, process: ProcessKey, sink: &mut Sink) {
        let (Amount { value, samples }, before) = (self.amount, self.reported);
        if value == before.value {
            return;
        }
        // An entry's value and samples have one sign.
        let is_decrease = value < before.value;
        let samples = if is_decrease { samples.min(before.samples) } else { samples.max(before.samples) };
        self.reported = Amount { value, samples };
        let (value, samples) = (value.abs_diff(before.value), samples.abs_diff(before.samples));
        let level = Some(LevelChange { process, is_decrease });
        sink.emit(&self.track, Entry { time, value, samples, level, ..self.entry.clone() });
    }
}

/// Those of one process.
pub struct Levels<K>(FxHashMap<K, Level>);

impl<K> Default for Levels<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash> Levels<K> {
    pub fn get_or_insert(&mut self, key: K, new: impl FnOnce() -> Level) -> &mut Amount {
        &mut self.0.entry(key).or_insert_with(new).amount
    }

    pub fn get(&mut self, key: &K) -> Option<&mut Amount> {
        self.0.get_mut(key).map(|level| &mut level.amount)
    }

    pub fn clear(&mut self) {
        for level in self.0.values_mut() {
            level.amount = Amount::default();
        }
    }

    pub fn report(&mut self, time: u64, process: ProcessKey, sink: &mut Sink) {
        self.0.retain(|_, level| {
            level.report(time, process, sink);
            level.amount.value > 0
        });
    }
}
