//! The shared memory in which a process counts its calls. It outlives the process, so a crash loses no count.
//!
//! Every word in it is atomic and every index is checked, so neither side can be harmed by what the other writes.

mod names;
mod packets;
mod tree;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use names::{Callee, MethodKind, Names};
pub use packets::{Call, Packet, Packets};
pub use tree::{Key, Node, Tree, Zone};

use crate::mapping::Mapping;
use crate::pattern::{self, Filter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builder {
    /// Each thread updates a tree of its own.
    Tree,
    /// Threads write packets, and the recorder merges them.
    Packets,
    /// Packets that also hold the line of each call.
    Sites,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub builder: Builder,
    /// The most bytes of a process's trees.
    pub budget: u64,
    pub filter: Filter,
}

impl Config {
    pub(crate) fn to_text(&self) -> String {
        let [include, exclude] = [&self.filter.include, &self.filter.exclude].map(|list| pattern::to_text(list));
        format!("{};{};{include};{exclude}", self.builder as u8, self.budget)
    }

    pub(crate) fn parse(text: &str) -> Option<Config> {
        let mut fields = text.split(';');
        Some(Config {
            builder: *[Builder::Tree, Builder::Packets, Builder::Sites].get(fields.next()?.parse::<usize>().ok()?)?,
            budget: fields.next()?.parse().ok()?,
            filter: Filter { include: pattern::parse(fields.next()?)?, exclude: pattern::parse(fields.next()?)? },
        })
    }
}

/// What precedes the nodes. Only the pages that are used become resident.
#[repr(C, align(4096))]
struct Tables {
    nodes_taken: AtomicU32,
    names: Names,
    packets: Packets,
}

pub struct Arena(Mapping);

impl Arena {
    pub const SMALLEST_BUDGET: u64 = 16 << 10;
    pub const LARGEST_BUDGET: u64 = 8 << 30;

    pub(crate) fn size(budget: u64) -> usize {
        size_of::<Tables>() + budget.clamp(Self::SMALLEST_BUDGET, Self::LARGEST_BUDGET) as usize
    }

    pub(crate) fn map(file: BorrowedFd, offset: usize, size: usize) -> io::Result<Arena> {
        if !(Arena::size(0)..=Arena::size(u64::MAX)).contains(&size) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Mapping::new(file, offset, size).map(Arena)
    }

    fn tables(&self) -> &Tables {
        // SAFETY: the mapping is aligned and larger than the tables, which are made of atomics alone.
        unsafe { &*self.0.base().cast() }
    }

    pub fn names(&self) -> &Names {
        &self.tables().names
    }

    pub fn packets(&self) -> &Packets {
        &self.tables().packets
    }

    /// The room for nodes. The first [`Node::RUN`] stay empty.
    #[inline]
    pub fn nodes(&self) -> &[Node] {
        let count = (self.0.size() - size_of::<Tables>()) / size_of::<Node>();
        // SAFETY: they fill the rest of the mapping, and are made of atomics alone.
        unsafe { std::slice::from_raw_parts(self.0.base().add(size_of::<Tables>()).cast(), count) }
    }

    /// The nodes that trees have taken. Each comes after its parent, and some are still empty.
    pub fn taken_nodes(&self) -> &[Node] {
        let taken = self.tables().nodes_taken.load(Relaxed) as usize;
        self.nodes().get(..taken).unwrap_or(self.nodes())
    }
}
