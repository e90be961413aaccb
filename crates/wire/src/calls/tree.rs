//! Calling context trees, each with one writer.
//!
//! A node's children form a binary trie on the bits of their keys, so a link is written once and never moved. The
//! agent's Java probe follows the same links, and comes here only when one is missing.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::Arena;

/// Marks a node whose calls go on at another node, the one in its first link.
const ALIAS: u32 = 1 << 31;
const LINE: u32 = 1 << 30;
const ROOT: u32 = 1 << 29;
const RECURSION: u32 = ROOT + 1;
const OVERFLOW: u32 = ROOT + 2;
const ZONE_SHIFT: u32 = 30;

/// The context of calls that no tree has room for. It never gets a child.
const NOWHERE: u32 = 0;
const LARGEST_CHUNK: u32 = 2048;
/// How many callers are searched for a recursion.
const FOLD_REACH: usize = 1024;

/// How much of their context the calls in a node have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Full,
    /// They lie under a recursion, whose levels share their nodes.
    Folded,
    /// Their caller at most.
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// With the thread's number.
    Root(u32),
    Method(u32),
    /// The line of the parent from which the children were called.
    Line(u16),
    Recursion,
    Overflow,
}

#[repr(C)]
pub struct Node {
    count: AtomicU64,
    /// Written last, and 0 while the node is empty.
    key: AtomicU32,
    /// The zone, above the parent's index or a root's thread.
    parent: AtomicU32,
    children: [AtomicU32; 2],
    siblings: [AtomicU32; 2],
}

impl Node {
    /// Nodes from one multiple of this to the next belong to one tree.
    pub const RUN: usize = 16;

    pub fn key(&self) -> Option<Key> {
        Some(match self.key.load(Acquire) & !ALIAS {
            0 => return None,
            ROOT => Key::Root(self.parent()),
            RECURSION => Key::Recursion,
            OVERFLOW => Key::Overflow,
            key if key & LINE != 0 => Key::Line(key as u16),
            method => Key::Method(method),
        })
    }

    pub fn parent(&self) -> u32 {
        self.parent.load(Relaxed) & ((1 << ZONE_SHIFT) - 1)
    }

    pub fn zone(&self) -> Zone {
        [Zone::Full, Zone::Folded, Zone::Overflow, Zone::Overflow][(self.parent.load(Relaxed) >> ZONE_SHIFT) as usize]
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Returns the context of what the node at `index` calls.
    #[inline(always)]
    fn add(&self, index: u32, calls: u64) -> u32 {
        self.count.store(self.count().wrapping_add(calls), Relaxed);
        if self.key.load(Relaxed) & ALIAS == 0 { index } else { self.children[0].load(Relaxed) }
    }
}

/// The writer of one tree. It takes nodes from the arena in chunks that grow.
pub struct Tree {
    root: u32,
    next: u32,
    end: u32,
    chunk: u32,
}

/// The child of `parent` with `key`, or else the link that would lead to it.
#[inline(always)]
fn find(nodes: &[Node], parent: u32, key: u32) -> Result<(u32, &Node), Option<&AtomicU32>> {
    let mut link = &nodes.get(parent as usize).ok_or(None)?.children[key as usize & 1];
    for bit in 1..u32::BITS {
        let index = link.load(Relaxed);
        let node = nodes.get(index as usize).filter(|_| index != NOWHERE).ok_or(Some(link))?;
        if node.key.load(Relaxed) & !ALIAS == key {
            return Ok((index, node));
        }
        link = &node.siblings[(key >> bit) as usize & 1];
    }
    Err(None)
}

impl Tree {
    pub fn new(arena: &Arena, thread: u32) -> Tree {
        let mut tree = Tree { root: NOWHERE, next: 0, end: 0, chunk: Node::RUN as u32 };
        tree.root = tree.add(arena, thread, Zone::Full, ROOT).unwrap_or(NOWHERE);
        tree
    }

    pub fn root(&self) -> u32 {
        self.root
    }

    /// Adds `calls` to those of `method` in the context `parent`. Returns the context of what it calls.
    #[inline(always)]
    pub fn enter(&mut self, arena: &Arena, parent: u32, method: u32, calls: u64) -> u32 {
        let found = find(arena.nodes(), parent, method).ok().or_else(|| self.grow(arena, parent, method));
        let Some((index, node)) = found else {
            for _ in 0..calls {
                arena.names().spill(method);
            }
            return NOWHERE;
        };
        node.add(index, calls)
    }

    /// The node that counts the calls of `method` in the context `parent`, if there is one. It and [`Tree::count`]
    /// make no call themselves, which keeps a hook short.
    #[inline(always)]
    pub fn existing_node(arena: &Arena, parent: u32, method: u32) -> Option<u32> {
        find(arena.nodes(), parent, method).ok().map(|(index, _)| index)
    }

    /// Adds one call to a node. Returns the context of what it calls.
    #[inline(always)]
    pub fn count(arena: &Arena, node: u32) -> Option<u32> {
        Some(arena.nodes().get(node as usize)?.add(node, 1))
    }

    /// The context of the calls that `parent` makes from one of its lines. Without room, that is `parent` itself.
    pub fn line(&mut self, arena: &Arena, parent: u32, line: u16) -> u32 {
        let key = LINE | u32::from(line);
        let zone = arena.nodes().get(parent as usize).map(Node::zone).filter(|_| pressure(arena) != Zone::Overflow);
        let found = find(arena.nodes(), parent, key).ok().map(|(index, _)| index);
        found.or_else(|| self.child(arena, parent, zone?, key)).unwrap_or(parent)
    }

    fn add(&mut self, arena: &Arena, parent: u32, zone: Zone, key: u32) -> Option<u32> {
        if self.next == self.end {
            let (room, run) = (arena.nodes().len() as u32, Node::RUN as u32);
            // Small chunks keep a few threads from taking all of a small budget.
            let size = self.chunk.min(room / 64 / run * run).max(run);
            let grown = |taken: u32| taken.max(run).checked_add(size).filter(|&end| end <= room);
            self.next = arena.tables().nodes_taken.fetch_update(Relaxed, Relaxed, grown).ok()?.max(run);
            self.end = self.next + size;
            self.chunk = (self.chunk * 2).min(LARGEST_CHUNK);
        }
        let node = &arena.nodes()[self.next as usize];
        node.parent.store((zone as u32) << ZONE_SHIFT | parent, Relaxed);
        node.key.store(key, Release);
        self.next += 1;
        Some(self.next - 1)
    }

    /// Finds or adds a child.
    fn child(&mut self, arena: &Arena, parent: u32, zone: Zone, key: u32) -> Option<u32> {
        match find(arena.nodes(), parent, key & !ALIAS) {
            Ok((index, _)) => Some(index),
            Err(link) => {
                let link = link.filter(|_| parent != NOWHERE)?;
                self.add(arena, parent, zone, key).inspect(|&index| link.store(index, Relaxed))
            }
        }
    }

    fn alias(&mut self, arena: &Arena, parent: u32, zone: Zone, method: u32, target: u32) -> Option<u32> {
        let alias = self.child(arena, parent, zone, method | ALIAS)?;
        arena.nodes()[alias as usize].children[0].store(target, Relaxed);
        Some(alias)
    }

    /// Finds a node for a call in a context that the tree has not seen.
    #[cold]
    fn grow<'a>(&mut self, arena: &'a Arena, parent: u32, method: u32) -> Option<(u32, &'a Node)> {
        let zone = arena.nodes().get(parent as usize)?.zone();
        let index = match pressure(arena) {
            _ if zone == Zone::Overflow || parent == NOWHERE => None,
            Zone::Full => self.child(arena, parent, zone, method),
            Zone::Folded => self.fold(arena, parent, zone, method),
            Zone::Overflow => None,
        };
        let index = index.or_else(|| self.overflow(arena, parent, zone, method))?;
        Some((index, &arena.nodes()[index as usize]))
    }

    /// Sends a recursive call back to a caller. Nodes with full contexts stay exact, because it goes on in a copy.
    fn fold(&mut self, arena: &Arena, parent: u32, zone: Zone, method: u32) -> Option<u32> {
        let with_node = |index: u32| Some((index, arena.nodes().get(index as usize)?));
        let callers = std::iter::successors(with_node(parent), |(_, node)| with_node(node.parent()));
        let mut same_method = callers
            .take(FOLD_REACH)
            .take_while(|(_, node)| node.zone() == zone && node.key.load(Relaxed) != ROOT)
            .filter_map(|(index, node)| (node.key.load(Relaxed) == method).then_some(index));
        let caller = if zone == Zone::Folded { same_method.next() } else { same_method.last() };
        let target = match caller {
            None => return self.child(arena, parent, zone, method),
            Some(caller) if zone == Zone::Folded => caller,
            Some(outermost) => {
                let marker = self.child(arena, outermost, Zone::Folded, RECURSION)?;
                self.child(arena, marker, Zone::Folded, method)?
            }
        };
        self.alias(arena, parent, zone, method, target)
    }

    /// Under the root's marker lies one node for each method, and under that one for each method that it calls.
    fn overflow(&mut self, arena: &Arena, parent: u32, zone: Zone, method: u32) -> Option<u32> {
        let marker = self.child(arena, self.root, Zone::Overflow, OVERFLOW)?;
        let target = self.child(arena, marker, Zone::Overflow, method)?;
        let pair = (zone == Zone::Overflow).then(|| self.alias(arena, parent, zone, method, target));
        pair.flatten().or(Some(target))
    }
}

/// The best zone that new contexts can have, by how much of the budget is taken.
fn pressure(arena: &Arena) -> Zone {
    match 8 * arena.taken_nodes().len() / arena.nodes().len() {
        ..5 => Zone::Full,
        5 | 6 => Zone::Folded,
        _ => Zone::Overflow,
    }
}
