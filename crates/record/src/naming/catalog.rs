//! Remembers every definition, and writes each into the current chunk when an event there first needs it.

use ascribe_model::{
    Attributes, Batch, Diagnostic, Event, Frame, Id, Metric, Mode, Node, Role, Severity, Symbol, Track,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this many, rows are written again, which readers allow. That keeps memory flat in a long recording.
const MAX_REMEMBERED: usize = 420_000;
const MAX_PREVIOUS_PATHS: usize = 256;

#[derive(Default)]
pub(super) struct Catalog {
    symbols: FxHashMap<Id, Symbol>,
    frames: FxHashMap<Id, Frame>,
    tracks: FxHashMap<Id, Track>,
    metrics: Vec<Metric>,
    /// Those that hold for the whole recording, and so for each of its chunks.
    standing_warnings: Vec<Diagnostic>,
    markers: FxHashMap<&'static str, Id>,
    /// The rows that the current chunk has.
    written: FxHashSet<Id>,
    /// Each track's last path, as frames with their nodes. The next one usually shares most of it.
    previous_paths: FxHashMap<Id, Vec<(Id, Id)>>,
    batch: Batch,
}

impl Catalog {
    pub fn define(&mut self, mut new: Batch) {
        self.batch.take_plans(&mut new);
        self.symbols.extend(new.symbols.into_iter().map(|symbol| (symbol.id, symbol)));
        self.frames.extend(new.frames.into_iter().map(|frame| (frame.id, frame)));
        for track in new.tracks {
            self.batch.tracks.extend(self.written.contains(&track.id).then(|| track.clone()));
            self.tracks.insert(track.id, track);
        }
        self.metrics.extend_from_slice(&new.metrics);
        self.batch.metrics.append(&mut new.metrics);
        let stands = |it: &&Diagnostic| {
            it.severity == Severity::Warning && !matches!(&*it.code, "lost" | "thinned" | "rate-limited")
        };
        for warning in new.diagnostics.iter().filter(stands) {
            if !self.standing_warnings.iter().any(|known| known.message == warning.message) {
                self.standing_warnings.push(warning.clone());
            }
        }
        self.batch.diagnostics.append(&mut new.diagnostics);
        self.batch.totals.append(&mut new.totals);
    }

    pub fn frame(&mut self, symbol: Symbol, line: u32, mode: Mode) -> Id {
        let frame = Frame::new(symbol.id, line, mode);
        self.symbols.insert(symbol.id, symbol);
        self.frames.insert(frame.id, frame);
        frame.id
    }

    pub fn marker(&mut self, name: &'static str) -> Id {
        let id = self.markers.get(name).copied().unwrap_or_else(|| self.frame(Symbol::marker(name), 0, Mode::Plain));
        *self.markers.entry(name).or_insert(id)
    }

    pub fn symbol_of(&self, frame: Id) -> Option<&Symbol> {
        self.place_of(frame).map(|(symbol, _)| symbol)
    }

    /// A frame's symbol and line.
    pub fn place_of(&self, frame: Id) -> Option<(&Symbol, u32)> {
        let frame = self.frames.get(&frame)?;
        Some((self.symbols.get(&frame.symbol)?, frame.line))
    }

    pub fn track(&self, track: Id) -> Option<&Track> {
        self.tracks.get(&track)
    }

    /// Makes a track usable whose thread may have ended, or may have had no event before.
    pub fn recall_track(&mut self, track: &Track) {
        if self.tracks.get(&track.id).is_none_or(|known| known.revision < track.revision) {
            self.define(Batch { tracks: vec![track.clone()], ..Batch::default() });
        }
    }

    /// An access inside `operator[]` or an iterator belongs to the line that uses it.
    pub fn drop_inlined_library_frames(&self, path: &mut Vec<Id>) {
        let is_library = |id: &Id| {
            self.frames.get(id).is_some_and(|frame| frame.mode == Mode::Inlined)
                && self.symbol_of(*id).is_some_and(|symbol| ascribe_data::is_runtime_source(&symbol.file))
        };
        path.truncate(path.len() - path.iter().rev().take_while(|id| is_library(id)).count());
    }

    pub fn role(&self, track: Id) -> Role {
        self.tracks.get(&track).map_or(Role::Application, |track| track.role)
    }

    fn use_frame(&mut self, id: Id) {
        if self.written.insert(id)
            && let Some(&frame) = self.frames.get(&id)
        {
            self.batch.frames.push(frame);
            if self.written.insert(frame.symbol) {
                self.batch.symbols.extend(self.symbols.get(&frame.symbol).cloned());
            }
        }
    }

    /// Writes a node whose parent the chunk has, without remembering it.
    pub fn add_node(&mut self, node: Node) {
        self.use_frame(node.frame);
        self.batch.nodes.push(node);
    }

    /// The node of a path of frames, root first.
    pub fn use_path(&mut self, track: Id, frames: &[Id]) -> Option<Id> {
        if self.previous_paths.len() > MAX_PREVIOUS_PATHS {
            self.previous_paths.clear();
        }
        let mut path = self.previous_paths.remove(&track).unwrap_or_default();
        path.truncate(path.iter().zip(frames).take_while(|((previous, _), frame)| previous == *frame).count());
        for &frame in &frames[path.len()..] {
            let node = Node::new(path.last().map(|&(_, parent)| parent), frame);
            if self.written.insert(node.id) {
                self.use_frame(frame);
                self.batch.nodes.push(node);
            }
            path.push((frame, node.id));
        }
        self.previous_paths.entry(track).or_insert(path).last().map(|&(_, node)| node)
    }

    /// The node of a path of symbols, root first. They are not remembered, since a program can name ever more queries.
    pub fn use_symbols(&mut self, symbols: Vec<Symbol>) -> Option<Id> {
        symbols.into_iter().fold(None, |parent, symbol| {
            let node = Node::new(parent, Frame::new(symbol.id, 0, Mode::Plain).id);
            if self.is_new(node.id) {
                self.batch.define(symbol, 0, Mode::Plain);
                self.batch.nodes.push(node);
            }
            Some(node.id)
        })
    }

    /// Whether the current chunk lacks the rows of this id. The caller then adds them.
    pub fn is_new(&mut self, id: Id) -> bool {
        self.written.insert(id)
    }

    pub fn use_attributes(&mut self, attributes: Attributes) -> Id {
        let id = attributes.id;
        self.batch.attributes.extend(self.written.insert(id).then_some(attributes));
        id
    }

    pub fn add_event(&mut self, event: Event) {
        if self.written.insert(event.track) {
            self.batch.tracks.extend(self.tracks.get(&event.track).cloned());
        }
        self.batch.events.push(event);
    }

    pub fn forget_tracks(&mut self, ended: &[Id]) {
        for track in ended {
            self.tracks.remove(track);
            self.written.remove(track);
        }
    }

    pub fn take_batch(&mut self) -> Batch {
        if self.written.len() > MAX_REMEMBERED {
            self.written.retain(|id| self.tracks.contains_key(id));
        }
        std::mem::take(&mut self.batch)
    }

    /// A new chunk opens by itself, so it gets everything again.
    pub fn start_over(&mut self) {
        self.written.clear();
        self.previous_paths.clear();
        self.batch.metrics.clone_from(&self.metrics);
        self.batch.diagnostics.clone_from(&self.standing_warnings);
    }
}
