//! Writes what calling context trees have gained. A tree can have millions of nodes, so they are written in pieces.

use std::sync::Arc;

use ascribe_calls::{Arena, Filter, Reader, Sink, Zone};
use ascribe_model::{Batch, Diagnostic, Event, Id, Mode, Node, Symbol, Total, Track, marker};
use ascribe_native::ModuleId;
use rustc_hash::FxHashMap;

use super::{Scribe, bounded};
use crate::Error;

const ROWS_PER_FLUSH: usize = 1 << 16;

/// By a function's number: its module and its address there, if it has one.
type Functions = FxHashMap<u32, Option<(ModuleId, u64)>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The calls so far are not part of the recording.
    Skip,
    Interim,
    Last,
}

/// Asks for an arena to be read.
#[derive(Clone)]
pub(crate) struct Reading {
    pub arena: Arc<Arena>,
    pub purpose: Purpose,
    pub since: u64,
    pub until: u64,
    /// By the threads' numbers in the arena. The first stands for the whole process.
    pub tracks: Vec<Track>,
    /// Those found since the last reading.
    pub functions: Functions,
    pub filter: Filter,
    pub metric: Id,
}

impl Reading {
    pub fn new(arena: Arc<Arena>, filter: Filter, metric: Id, since: u64) -> Self {
        let (tracks, functions) = Default::default();
        Self { arena, purpose: Purpose::Interim, since, until: since, tracks, functions, filter, metric }
    }
}

/// The arenas that will be read again.
#[derive(Default)]
pub(super) struct Trees(Vec<(Arc<Arena>, Reader, Functions)>);

impl Trees {
    pub fn start_over(&mut self) {
        self.0.iter_mut().for_each(|(_, reader, _)| reader.start_over());
    }
}

struct Writing<'a> {
    scribe: &'a mut Scribe,
    reading: &'a Reading,
    functions: &'a Functions,
    rows: usize,
    folded: i64,
    overflowed: i64,
    result: Result<(), Error>,
}

impl Writing<'_> {
    fn count_row(&mut self) {
        self.rows += 1;
        if self.rows.is_multiple_of(ROWS_PER_FLUSH) {
            let flushed = self.scribe.flush();
            self.result = std::mem::replace(&mut self.result, Ok(())).and(flushed);
        }
    }
}

impl Sink for Writing<'_> {
    fn function(&mut self, method: u32) -> Option<(Symbol, u32)> {
        let place = self.functions.get(&method).copied().or((self.reading.purpose == Purpose::Last).then_some(None))?;
        let Scribe { namer, catalog, .. } = self.scribe;
        let frame = place.and_then(|(module, address)| namer.native(module, address, catalog).first().copied());
        let place = frame.and_then(|frame| catalog.place_of(frame)).map(|(symbol, line)| (symbol.clone(), line));
        Some(place.unwrap_or((Symbol::marker(marker::UNKNOWN), 0)))
    }

    fn has_thread(&self, thread: u32) -> bool {
        (thread as usize) < self.reading.tracks.len() || self.reading.purpose == Purpose::Last
    }

    fn frame(&mut self, symbol: Symbol, line: u32) -> Id {
        self.scribe.catalog.frame(symbol, line, Mode::Plain)
    }

    fn node(&mut self, node: Node) {
        self.scribe.catalog.add_node(node);
        self.count_row();
    }

    fn calls(&mut self, thread: u32, node: Id, calls: u64, zone: Zone) {
        let (Reading { since, until, tracks, metric, .. }, value) = (self.reading, bounded(calls));
        match zone {
            Zone::Full => {}
            Zone::Folded => self.folded = self.folded.saturating_add(value),
            Zone::Overflow => self.overflowed = self.overflowed.saturating_add(value),
        }
        self.scribe.catalog.add_event(Event {
            time: (*since as i64).saturating_add(self.scribe.epoch_offset),
            duration: Some(bounded(until.saturating_sub(*since))),
            track: tracks.get(thread as usize).unwrap_or(&tracks[0]).id,
            metric: *metric,
            value,
            code: Some(node),
            ..Event::default()
        });
        self.count_row();
    }
}

impl Scribe {
    pub(super) fn read_trees(&mut self, mut reading: Reading) -> Result<(), Error> {
        let known = self.trees.0.iter().position(|(arena, ..)| Arc::ptr_eq(arena, &reading.arena));
        let (arena, mut reader, mut functions) =
            known.map(|index| self.trees.0.swap_remove(index)).unwrap_or_else(|| {
                (
                    reading.arena.clone(),
                    Reader::new(reading.arena.clone(), reading.filter.clone()),
                    Functions::default(),
                )
            });
        functions.extend(reading.functions.drain());
        if reading.purpose == Purpose::Skip {
            reader.skip();
        } else {
            reading.tracks.iter().for_each(|track| self.catalog.recall_track(track));
            let mut writing = Writing {
                scribe: self,
                reading: &reading,
                functions: &functions,
                rows: 0,
                folded: 0,
                overflowed: 0,
                result: Ok(()),
            };
            reader.read(reading.purpose == Purpose::Last, &mut writing);
            let Writing { folded, overflowed, result, .. } = writing;
            result?;
            let totals = vec![Total::new(Total::FOLDED_CALLS, folded), Total::new(Total::OVERFLOWED_CALLS, overflowed)];
            let advice = "some calls lie under [recursion] or [overflow], without their full context; the methods' totals are exact. Raise --memory-budget, or narrow the count with --include";
            let warning = Diagnostic { count: 0, ..Diagnostic::warning("calls-budget", advice) };
            let diagnostics = Vec::from_iter((folded > 0 || overflowed > 0).then_some(warning));
            self.catalog.define(Batch { totals, diagnostics, ..Batch::default() });
        }
        self.trees.0.extend((reading.purpose != Purpose::Last).then_some((arena, reader, functions)));
        Ok(())
    }
}
