//! Writes what calling context trees have gained. A tree can have millions of nodes, so they are written in pieces.

use std::sync::Arc;

use ascribe_calls::{Arena, Reader, Sink, Zone};
use ascribe_model::{Batch, Diagnostic, Event, Id, Mode, Node, Symbol, Total, marker};

use super::frames::Namer;
use super::store::{Store, bounded};
use crate::error::Error;
use crate::sink::{Functions, Purpose, Reading};

const ROWS_PER_FLUSH: usize = 1 << 16;

struct Tree {
    arena: Arc<Arena>,
    reader: Reader,
    functions: Functions,
}

/// The arenas that will be read again.
#[derive(Default)]
pub struct TreeWriter(Vec<Tree>);

struct Writing<'a> {
    namer: &'a mut Namer,
    store: &'a mut Store,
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
            let flushed = self.store.flush();
            if self.result.is_ok() {
                self.result = flushed;
            }
        }
    }
}

impl Sink for Writing<'_> {
    fn function(&mut self, method: u32) -> Option<(Symbol, u32)> {
        let place = self.functions.get(&method).copied().or((self.reading.purpose == Purpose::Last).then_some(None))?;
        let (namer, catalog) = (&mut *self.namer, &mut self.store.catalog);
        let frame = place.and_then(|(module, address)| namer.native(module, address, catalog)?.first().copied());
        let place = frame.and_then(|frame| catalog.place_of(frame)).map(|(symbol, line)| (symbol.clone(), line));
        Some(place.unwrap_or((Symbol::marker(marker::UNKNOWN), 0)))
    }

    fn has_thread(&self, thread: u32) -> bool {
        (thread as usize) < self.reading.tracks.len() || self.reading.purpose == Purpose::Last
    }

    fn frame(&mut self, symbol: Symbol, line: u32) -> Id {
        self.store.catalog.frame(symbol, line, Mode::Plain)
    }

    fn node(&mut self, node: Node) {
        self.store.catalog.add_node(node);
        self.count_row();
    }

    fn calls(&mut self, thread: u32, node: Id, calls: u64, zone: Zone) {
        let (Reading { since, until, tracks, metric, .. }, value) = (self.reading, bounded(calls));
        match zone {
            Zone::Full => {}
            Zone::Folded => self.folded = self.folded.saturating_add(value),
            Zone::Overflow => self.overflowed = self.overflowed.saturating_add(value),
        }
        self.store.catalog.add_event(Event {
            time: self.store.since_epoch(*since),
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

impl TreeWriter {
    pub fn start_over(&mut self) {
        for tree in &mut self.0 {
            tree.reader.start_over();
        }
    }

    fn take_tree(&mut self, reading: &Reading) -> Tree {
        if let Some(index) = self.0.iter().position(|tree| Arc::ptr_eq(&tree.arena, &reading.arena)) {
            return self.0.swap_remove(index);
        }
        let reader = Reader::new(reading.arena.clone(), reading.filter.clone());
        Tree { arena: reading.arena.clone(), reader, functions: Functions::default() }
    }

    pub fn write(&mut self, mut reading: Reading, namer: &mut Namer, store: &mut Store) -> Result<(), Error> {
        let mut tree = self.take_tree(&reading);
        tree.functions.extend(reading.functions.drain());
        if reading.purpose == Purpose::Skip {
            tree.reader.skip();
        } else {
            for track in &reading.tracks {
                store.catalog.recall_track(track);
            }
            let functions = &tree.functions;
            let mut writing = Writing {
                namer,
                store,
                reading: &reading,
                functions,
                rows: 0,
                folded: 0,
                overflowed: 0,
                result: Ok(()),
            };
            tree.reader.read(reading.purpose == Purpose::Last, &mut writing);
            let Writing { folded, overflowed, result, .. } = writing;
            result?;
            let totals = vec![Total::new(Total::FOLDED_CALLS, folded), Total::new(Total::OVERFLOWED_CALLS, overflowed)];
            let mut rows = Batch { totals, ..Batch::default() };
            if folded > 0 || overflowed > 0 {
                let advice = "some calls lie under [recursion] or [overflow], without their full context; the methods' totals are exact. Raise --memory-budget, or narrow the count with --include";
                rows.diagnostics.push(Diagnostic { count: 0, ..Diagnostic::warning("calls-budget", advice) });
            }
            store.catalog.define(rows);
        }
        if reading.purpose != Purpose::Last {
            self.0.push(tree);
        }
        Ok(())
    }
}
