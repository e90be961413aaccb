//! One module for each format that ascribe writes.

pub mod collapsed;
pub mod csv;
pub mod firefox;
pub mod jfr;
pub mod otlp;
pub mod perfetto;
pub mod pprof;
pub mod speedscope;
pub mod svg;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::io;

use ascribe_model::{Track, marker};
use ascribe_query::{Amount, Axis, Key, Paths, Selection};
use rustc_hash::FxHashMap;

/// What is to be written.
pub struct Export<'a> {
    pub selection: &'a Selection<'a>,
    pub by: &'a [Axis],
    pub title: &'a str,
}

struct LabelledSum<'a> {
    end: u32,
    /// The index of an axis, and the value on it.
    labels: Vec<(usize, &'a str)>,
    value: i64,
    samples: i64,
}

impl<'a> Export<'a> {
    /// For a format that adds a function's lines up by itself.
    fn paths_with_lines(&self) -> Paths {
        let by = self.by.iter().map(|axis| if *axis == Axis::Code { Axis::Line } else { axis.clone() });
        self.selection.paths(&by.collect::<Vec<_>>())
    }

    /// Each thread's amounts in order of time. The costliest thread is first.
    fn threads(&self, paths: &Paths) -> Vec<(&'a Track, Vec<Amount>)> {
        let mut threads: Vec<_> = self.selection.profile.tracks().map(|track| (track, Vec::new())).collect();
        for &amount in &paths.amounts {
            threads[amount.track as usize].1.push(amount);
        }
        threads.retain(|(_, amounts)| !amounts.is_empty());
        for (_, amounts) in &mut threads {
            amounts.sort_by_key(|amount| (amount.time, amount.node));
        }
        threads.sort_by_cached_key(|(_, amounts)| -amounts.iter().map(|amount| amount.value).sum::<i64>());
        threads
    }

    /// The value and the samples of each path's end, for each set of values on `axes`.
    fn labelled_sums(&self, paths: &Paths, axes: &[Axis]) -> Vec<LabelledSum<'a>> {
        let profile = self.selection.profile;
        let keys: Vec<Vec<Key>> = axes.iter().map(|axis| profile.context_keys(axis).collect()).collect();
        let (mut sets, mut set_of_context, mut sums) = (Table::new(), FxHashMap::default(), BTreeMap::new());
        for amount in &paths.amounts {
            let values = || keys.iter().map(|keys| keys[amount.context as usize]).collect::<Vec<_>>();
            let set = *set_of_context.entry(amount.context).or_insert_with(|| sets.index(values()));
            let sum = sums.entry((amount.node, set)).or_insert((0, 0));
            *sum = (sum.0 + amount.value, sum.1 + amount.samples);
        }
        let labels = |set: u32| {
            let named = sets.items[set as usize].iter().enumerate().filter_map(|(axis, key)| match *key {
                Key::Label(label) => Some((axis, profile.labels.get(label).name)),
                Key::Path(_) => None,
            });
            named.filter(|(_, value)| *value != marker::UNKNOWN).collect()
        };
        let sums = sums.into_iter().filter(|(_, (value, _))| *value != 0);
        sums.map(|((end, set), (value, samples))| LabelledSum { end, labels: labels(set), value, samples }).collect()
    }

    /// The axes of the profile's labels, with their keys.
    fn label_axes(&self) -> (Vec<Axis>, Vec<String>) {
        let key = |axis: Axis| match &axis {
            Axis::Label(key) => Some((axis.clone(), key.clone())),
            _ => None,
        };
        self.selection.profile.axes().into_iter().filter_map(key).unzip()
    }

    fn thread_name(&self, track: &'a Track) -> &'a str {
        if track.name.is_empty() { self.selection.metric } else { &track.name }
    }
}

/// For the formats that lay values out as lengths.
fn refuse_negative(paths: &Paths) -> io::Result<()> {
    match paths.amounts.iter().any(|amount| amount.value < 0) {
        true => Err(io::Error::other("this format cannot hold negative values: choose pprof or csv")),
        false => Ok(()),
    }
}

/// Numbers distinct items in the order of their first use.
struct Table<T> {
    items: Vec<T>,
    indexes: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Table<T> {
    fn new() -> Self {
        Self { items: Vec::new(), indexes: FxHashMap::default() }
    }

    fn index(&mut self, item: T) -> u32 {
        *self.indexes.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

impl<T: Clone + Eq + Hash + Default> Table<T> {
    /// In pprof and OTLP, zero stands for nothing.
    fn from_one() -> Self {
        let mut table = Self::new();
        table.index(T::default());
        table
    }
}
