//! Remembers every definition, and writes each into the current chunk when an event there first needs it.

use std::collections::BTreeMap;

use ascribe_model::{
    Attributes, Batch, Diagnostic, Event, Frame, Id, Metric, Mode, Node, Severity, Symbol, Track, marker,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this many, rows are written again, which readers allow. That keeps memory flat in a long recording.
const MAX_REMEMBERED: usize = 420_000;
const MAX_PREVIOUS_PATHS: usize = 256;

/// A definition, and how many still need it.
struct Counted<T> {
    value: T,
    users: u32,
}

/// As many users as this never leave.
const FOR_GOOD: u32 = u32::MAX;

/// Returns whether the definition is new.
fn add_users<T>(definitions: &mut FxHashMap<Id, Counted<T>>, id: Id, value: T, users: u32) -> bool {
    let count = definitions.len();
    let counted = definitions.entry(id).or_insert(Counted { value, users: 0 });
    counted.users = counted.users.saturating_add(users);
    definitions.len() > count
}

/// Returns the definition if that was its last user.
fn remove_user<T>(definitions: &mut FxHashMap<Id, Counted<T>>, id: Id) -> Option<T> {
    let counted = definitions.get_mut(&id).filter(|counted| counted.users != FOR_GOOD)?;
    counted.users = counted.users.saturating_sub(1);
    if counted.users > 0 { None } else { definitions.remove(&id).map(|counted| counted.value) }
}

#[derive(Default)]
pub struct Catalog {
    /// A symbol's frames are among its users.
    symbols: FxHashMap<Id, Counted<Symbol>>,
    frames: FxHashMap<Id, Counted<Frame>>,
    tracks: FxHashMap<Id, Track>,
    metrics: Vec<Metric>,
    /// Those that hold for the whole recording, and so for each of its chunks.
    standing: BTreeMap<String, Diagnostic>,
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
        self.add_symbols(new.symbols);
        for frame in new.frames {
            self.add_frame(frame, FOR_GOOD);
        }
        for track in new.tracks {
            if self.written.contains(&track.id) {
                self.batch.tracks.push(track.clone());
            }
            self.tracks.insert(track.id, track);
        }
        self.metrics.extend_from_slice(&new.metrics);
        self.batch.metrics.append(&mut new.metrics);
        let stands = |it: &&Diagnostic| {
            it.severity == Severity::Warning && !matches!(&*it.code, "lost" | "rate-limited")
                || it.code == Diagnostic::INLINED_METHODS
        };
        for diagnostic in new.diagnostics.iter().filter(stands) {
            self.standing.entry(diagnostic.message.clone()).or_insert_with(|| diagnostic.clone());
        }
        self.batch.diagnostics.append(&mut new.diagnostics);
        self.batch.totals.append(&mut new.totals);
    }

    pub fn add_symbols(&mut self, symbols: impl IntoIterator<Item = Symbol>) {
        for symbol in symbols {
            add_users(&mut self.symbols, symbol.id, symbol, 0);
        }
    }

    fn add_frame(&mut self, frame: Frame, users: u32) -> Id {
        if add_users(&mut self.frames, frame.id, frame, users)
            && let Some(symbol) = self.symbols.get_mut(&frame.symbol)
        {
            symbol.users += 1;
        }
        frame.id
    }

    /// A frame that stays defined.
    pub fn frame(&mut self, symbol: Symbol, line: u32, mode: Mode) -> Id {
        let frame = Frame::new(symbol.id, line, mode);
        self.add_symbols([symbol]);
        self.add_frame(frame, FOR_GOOD)
    }

    /// Defines a frame of a known symbol until each call has been matched by [`Self::release`].
    pub fn hold(&mut self, frame: Frame) -> Id {
        self.add_frame(frame, 1)
    }

    /// The same for a symbol whose frames come later.
    pub fn hold_symbol(&mut self, symbol: Symbol) {
        add_users(&mut self.symbols, symbol.id, symbol, 1);
    }

    pub fn release(&mut self, frame_or_symbol: Id) {
        let frame = remove_user(&mut self.frames, frame_or_symbol);
        remove_user(&mut self.symbols, frame.map_or(frame_or_symbol, |frame| frame.symbol));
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
        let frame = self.frames.get(&frame)?.value;
        Some((&self.symbols.get(&frame.symbol)?.value, frame.line))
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
            self.frames.get(id).is_some_and(|frame| frame.value.mode == Mode::Inlined)
                && self.symbol_of(*id).is_some_and(|symbol| ascribe_data::is_runtime_source(&symbol.file))
        };
        path.truncate(path.len() - path.iter().rev().take_while(|id| is_library(id)).count());
    }

    fn use_frame(&mut self, id: Id) {
        if !self.written.insert(id) {
            return;
        }
        // A frame may be used so late that its definition has been released.
        let unknown = || Symbol::marker(marker::UNKNOWN);
        let known = self.frames.get(&id).map(|it| it.value).filter(|frame| self.symbols.contains_key(&frame.symbol));
        let frame = known.unwrap_or_else(|| Frame { id, ..Frame::new(unknown().id, 0, Mode::Plain) });
        self.batch.frames.push(frame);
        if self.written.insert(frame.symbol) {
            self.batch.symbols.push(self.symbols.get(&frame.symbol).map_or_else(unknown, |it| it.value.clone()));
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
        if self.written.insert(id) {
            self.batch.attributes.push(attributes);
        }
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
        // Each event brings its track along, and some tracks are of no thread whose end would be told.
        self.tracks.clear();
        self.previous_paths.clear();
        self.batch.metrics.clone_from(&self.metrics);
        self.batch.diagnostics = self.standing.values().cloned().collect();
    }
}
