//! A profile's paths, numbered so that a parent comes before its children.

use ascribe_model::{Frame, Id, Mode, Node, Symbol, SymbolKind, marker};
use rustc_hash::FxHashMap;

use crate::label::SymbolRef;
use crate::{Axis, LabelId, Labels, LoadError};

/// The parent of every root.
pub(crate) const TOP: u32 = 0;
/// The paths of events that have none.
pub(crate) const UNKNOWN: u32 = 1;
pub(crate) const NO_OPERATOR: u32 = 2;

/// What a stack's root says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    Whole,
    Truncated,
    Lost,
    UnsampledKernel,
}

/// What was running at a stack's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leaf {
    Other,
    Kernel,
    Interpreted,
    GcPause,
}

#[derive(Clone, Copy)]
struct FrameRow {
    name: LabelId,
    line: LabelId,
    root: Root,
    leaf: Leaf,
}

#[derive(Default)]
pub(crate) struct Forest {
    frames: Vec<FrameRow>,
    /// Parent and frame.
    nodes: Vec<(u32, u32)>,
    /// Apart from the nodes, so that a scan of all events finds them in the processor's cache.
    ends: Vec<(Root, Leaf)>,
}

impl Forest {
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.nodes[node as usize].0
    }

    pub fn label(&self, node: u32, axis: &Axis) -> LabelId {
        let frame = &self.frames[self.nodes[node as usize].1 as usize];
        if matches!(axis, Axis::Line) { frame.line } else { frame.name }
    }

    pub fn root(&self, node: u32) -> Root {
        self.ends[node as usize].0
    }

    pub fn leaf(&self, node: u32) -> Leaf {
        self.ends[node as usize].1
    }

    /// For each node, whether a label on its path passes `test`.
    pub fn paths_with(&self, axis: &Axis, mut test: impl FnMut(LabelId) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.count()];
        for node in 1..self.count() as u32 {
            found[node as usize] = found[self.parent(node) as usize] || test(self.label(node, axis));
        }
        found
    }

    fn push(&mut self, parent: u32, frame: u32) -> u32 {
        let FrameRow { root, leaf, .. } = self.frames[frame as usize];
        let root = match (parent, self.ends.get(parent as usize)) {
            (TOP, _) | (_, None) => root,
            (_, Some((Root::UnsampledKernel, _))) => Root::Whole,
            (_, Some(&(inherited, _))) => inherited,
        };
        self.nodes.push((parent, frame));
        self.ends.push((root, leaf));
        self.nodes.len() as u32 - 1
    }
}

pub(crate) struct ForestBuilder {
    pub forest: Forest,
    symbols: FxHashMap<Id, SymbolRef>,
    frames: FxHashMap<Id, u32>,
    nodes: FxHashMap<Id, u32>,
    /// Nodes that came before their parent, by that parent.
    orphans: FxHashMap<Id, Vec<(Id, u32)>>,
}

impl ForestBuilder {
    pub fn new(labels: &mut Labels) -> Self {
        let mut forest = Forest::default();
        for (frame, name) in (0..).zip([marker::UNKNOWN, marker::UNKNOWN, marker::NO_OPERATOR]) {
            let name = labels.add_symbol(Symbol::marker(name)).name;
            forest.frames.push(FrameRow { name, line: name, root: Root::Whole, leaf: Leaf::Other });
            forest.push(TOP, frame);
        }
        let (symbols, frames, nodes, orphans) = Default::default();
        Self { forest, symbols, frames, nodes, orphans }
    }

    pub fn add_symbols(&mut self, symbols: Vec<Symbol>, labels: &mut Labels) {
        for symbol in symbols {
            self.symbols.entry(symbol.id).or_insert_with(|| labels.add_symbol(symbol));
        }
    }

    pub fn add_frames(&mut self, frames: &[Frame], labels: &mut Labels) -> Result<(), LoadError> {
        for frame in frames {
            if self.frames.contains_key(&frame.id) {
                continue;
            }
            let symbol = *self.symbols.get(&frame.symbol).ok_or(LoadError::Dangling("a frame has a symbol"))?;
            let (root, leaf) = match (labels.get(symbol.name).name, symbol.kind, frame.mode) {
                (marker::TRUNCATED, ..) => (Root::Truncated, Leaf::Other),
                (marker::LOST, ..) => (Root::Lost, Leaf::Other),
                (marker::KERNEL, ..) => (Root::UnsampledKernel, Leaf::Kernel),
                (marker::GC_PAUSE, ..) => (Root::Whole, Leaf::GcPause),
                (_, SymbolKind::Kernel, _) => (Root::Whole, Leaf::Kernel),
                (.., Mode::Interpreted) => (Root::Whole, Leaf::Interpreted),
                _ => (Root::Whole, Leaf::Other),
            };
            self.frames.insert(frame.id, self.forest.frames.len() as u32);
            let line = labels.add_line(symbol, frame.line);
            self.forest.frames.push(FrameRow { name: symbol.name, line, root, leaf });
        }
        Ok(())
    }

    pub fn add_nodes(&mut self, nodes: &[Node]) -> Result<(), LoadError> {
        let mut ready = Vec::new();
        for node in nodes {
            let frame = *self.frames.get(&node.frame).ok_or(LoadError::Dangling("a node has a frame"))?;
            match node.parent.map_or(Ok(TOP), |parent| self.nodes.get(&parent).copied().ok_or(parent)) {
                Ok(parent) => ready.push((node.id, parent, frame)),
                Err(parent) => self.orphans.entry(parent).or_default().push((node.id, frame)),
            }
            while let Some((id, parent, frame)) = ready.pop() {
                let index = *self.nodes.entry(id).or_insert_with(|| self.forest.push(parent, frame));
                if !self.orphans.is_empty() {
                    let children = self.orphans.remove(&id).unwrap_or_default();
                    ready.extend(children.into_iter().map(|(child, frame)| (child, index, frame)));
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn path(&self, id: Option<Id>, absent: u32) -> Option<u32> {
        id.map_or(Some(absent), |id| self.nodes.get(&id).copied())
    }

    /// The nodes of a cycle all wait for each other, so a cycle is found here too.
    pub fn finish(self) -> Result<Forest, LoadError> {
        if self.orphans.is_empty() { Ok(self.forest) } else { Err(LoadError::Dangling("a node has a root")) }
    }
}
