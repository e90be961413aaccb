//! A profile's paths, numbered in preorder, so that work on many of them goes through memory in order.

use ascribe_model::{Frame, Id, Mode, Node, Symbol, SymbolKind, marker};
use rustc_hash::FxHashMap;

use crate::label::SymbolRef;
use crate::node_table::{NodeTable, PREFETCHED};
use crate::{Axis, LabelId, Labels, LoadError};

/// The parent of every root.
pub(crate) const TOP: u32 = 0;
/// The paths of events that have none.
pub(crate) const UNKNOWN: u32 = 1;
pub(crate) const NO_OPERATOR: u32 = 2;
/// Stands for a call stack whose frames are all hidden.
pub const NO_JAVA_FRAME: u32 = 3;

/// What a stack's root says about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Root {
    #[default]
    Whole,
    Truncated,
    Lost,
    UnsampledKernel,
}

/// What was running at a stack's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Leaf {
    #[default]
    Other,
    Kernel,
    Interpreted,
    GcPause,
}

/// A node, and what the ends of its path are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Path {
    pub node: u32,
    pub root: Root,
    pub leaf: Leaf,
}

/// A frame's labels, and what it would be as a path's root and as its leaf.
#[derive(Clone, Copy)]
struct FrameRef {
    name: LabelId,
    line: LabelId,
    root: Root,
    leaf: Leaf,
}

#[derive(Clone, Copy, Default)]
struct ForestNode {
    parent: u32,
    name: LabelId,
    line: LabelId,
}

#[derive(Default)]
pub(crate) struct Forest {
    nodes: Vec<ForestNode>,
    /// The node of each stack. Events hold stacks, which are the numbers that nodes had before they were sorted.
    nodes_of_stacks: Vec<u32>,
}

impl Forest {
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn node_of(&self, stack: u32) -> u32 {
        self.nodes_of_stacks[stack as usize]
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.nodes[node as usize].parent
    }

    pub fn label(&self, node: u32, axis: &Axis) -> LabelId {
        let node = &self.nodes[node as usize];
        if matches!(axis, Axis::Line) { node.line } else { node.name }
    }

    pub fn rename(&mut self, node: u32, name: LabelId) {
        let node = &mut self.nodes[node as usize];
        *node = ForestNode { name, line: name, ..*node };
    }

    /// For each node, whether a label on its path passes `test`.
    pub fn paths_with(&self, axis: &Axis, mut test: impl FnMut(LabelId) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.count()];
        for node in 1..self.count() as u32 {
            found[node as usize] = found[self.parent(node) as usize] || test(self.label(node, axis));
        }
        found
    }

    fn push(&mut self, parent: Path, FrameRef { name, line, root, leaf }: FrameRef) -> Path {
        let root = match parent {
            Path { node: TOP, .. } => root,
            Path { root: Root::UnsampledKernel, .. } => Root::Whole,
            Path { root: inherited, .. } => inherited,
        };
        self.nodes.push(ForestNode { parent: parent.node, name, line });
        Path { node: self.nodes.len() as u32 - 1, root, leaf }
    }

    /// Siblings keep their order, and so the first four nodes keep their numbers.
    fn sort_into_preorder(&mut self) {
        // First a subtree's size; once its root is placed, where the root's next child goes.
        let mut cursors = vec![1; self.count()];
        for node in (1..self.count()).rev() {
            cursors[self.nodes[node].parent as usize] += cursors[node];
        }
        cursors[TOP as usize] = 1;
        let (mut numbers, mut sorted) = (vec![TOP; self.count()], vec![ForestNode::default(); self.count()]);
        for (node, &ForestNode { parent, .. }) in self.nodes.iter().enumerate().skip(1) {
            numbers[node] = cursors[parent as usize];
            cursors[parent as usize] += cursors[node];
            cursors[node] = numbers[node] + 1;
        }
        for (&number, &node) in numbers.iter().zip(&self.nodes) {
            sorted[number as usize] = ForestNode { parent: numbers[node.parent as usize], ..node };
        }
        (self.nodes, self.nodes_of_stacks) = (sorted, numbers);
    }
}

pub(crate) struct ForestBuilder {
    forest: Forest,
    symbols: FxHashMap<Id, SymbolRef>,
    frames: FxHashMap<Id, FrameRef>,
    pub nodes: NodeTable,
    /// Nodes that came before their parent, by that parent.
    orphans: FxHashMap<Id, Vec<(Id, FrameRef)>>,
}

impl ForestBuilder {
    pub fn new(labels: &mut Labels) -> Self {
        let mut forest = Forest::default();
        for name in [marker::UNKNOWN, marker::UNKNOWN, marker::NO_OPERATOR, marker::NO_JAVA_FRAME] {
            let name = labels.add_symbol(Symbol::marker(name)).name;

            forest.push(Path::default(), FrameRef { name, line: name, root: Root::Whole, leaf: Leaf::Other });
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

            let line = labels.add_line(symbol, frame.line);
            self.frames.insert(frame.id, FrameRef { name: symbol.name, line, root, leaf });
        }
        Ok(())
    }

    pub fn add_nodes(&mut self, nodes: &[Node]) -> Result<(), LoadError> {
        let mut ready = Vec::new();
        for nodes in nodes.chunks(PREFETCHED / 2) {
            self.nodes.prefetch(nodes.iter().flat_map(|node| [node.id, node.parent.unwrap_or_default()]));
            let frames: Option<Vec<_>> = nodes.iter().map(|node| self.frames.get(&node.frame).copied()).collect();
            for (node, frame) in nodes.iter().zip(frames.ok_or(LoadError::Dangling("a node has a frame"))?) {
                match node.parent.map_or(Ok(Path::default()), |parent| self.nodes.get(parent).ok_or(parent)) {
                    Ok(parent) => ready.push((node.id, parent, frame)),
                    Err(parent) => self.orphans.entry(parent).or_default().push((node.id, frame)),
                }
                while let Some((id, parent, frame)) = ready.pop() {
                    let path = self.nodes.get_or_insert(id, || self.forest.push(parent, frame));
                    if !self.orphans.is_empty() {
                        let children = self.orphans.remove(&id).unwrap_or_default();
                        ready.extend(children.into_iter().map(|(child, frame)| (child, path, frame)));
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn path(&self, id: Option<Id>, absent: u32) -> Option<Path> {
        id.map_or(Some(Path { node: absent, ..Path::default() }), |id| self.nodes.get(id))
    }

    /// What [`ForestBuilder::path`] has given are stacks from now on: see [`Forest::node_of`].
    pub fn finish(mut self) -> Result<Forest, LoadError> {
        // The nodes of a cycle all wait for each other, so a cycle is found here too.
        if !self.orphans.is_empty() {
            return Err(LoadError::Dangling("a node has a root"));
        }
        drop(self.nodes);
        self.forest.sort_into_preorder();
        Ok(self.forest)
    }
}
