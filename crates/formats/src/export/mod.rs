//! One module for each format that ascribe writes.

pub mod collapsed;
pub mod csv;
pub mod firefox;
pub mod otlp;
pub mod perfetto;
pub mod pprof;
pub mod speedscope;
pub mod svg;

use std::hash::Hash;
use std::io;

use ascribe_model::Track;
use ascribe_query::{Amount, Axis, Paths, Selection};
use rustc_hash::FxHashMap;

/// What is to be written.
pub struct Export<'a> {
    pub selection: &'a Selection<'a>,
    pub by: &'a [Axis],
    pub title: &'a str,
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
        paths.amounts.iter().for_each(|&amount| threads[amount.track as usize].1.push(amount));
        threads.retain(|(_, amounts)| !amounts.is_empty());
        threads.iter_mut().for_each(|(_, amounts)| amounts.sort_by_key(|amount| (amount.time, amount.node)));
        threads.sort_by_cached_key(|(_, amounts)| -amounts.iter().map(|amount| amount.value).sum::<i64>());
        threads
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
