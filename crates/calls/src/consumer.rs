//! What is built from packets.

use ascribe_wire::calls::{Arena, Call, Packet, Tree};
use rustc_hash::FxHashMap;

/// Each merging thread has one of its own, and gives it packets of any thread in any order.
pub trait Consumer: Send {
    fn consume(&mut self, arena: &Arena, packet: Packet);
}

/// One tree for each thread. Other mergers have theirs, and equal contexts add up when they are read.
#[derive(Default)]
struct Trees {
    by_thread: FxHashMap<u32, Tree>,
    /// The contexts of the calls in progress, from the root.
    stack: Vec<u32>,
}

impl Trees {
    /// `place` picks the context of a call, given that of its caller.
    fn replay(&mut self, arena: &Arena, packet: Packet, place: impl Fn(&mut Tree, u32, Call) -> u32) {
        let tree = self.by_thread.entry(packet.thread()).or_insert_with(|| Tree::new(arena, packet.thread()));
        self.stack.clear();
        self.stack.push(tree.root());
        for call in packet.calls() {
            self.stack.truncate(call.depth.max(1));
            let context = place(tree, self.stack[self.stack.len() - 1], call);
            self.stack.push(tree.enter(arena, context, call.method, call.is_new.into()));
        }
    }
}

/// A node for each chain of methods.
#[derive(Default)]
pub struct ContextTrees(Trees);

impl Consumer for ContextTrees {
    fn consume(&mut self, arena: &Arena, packet: Packet) {
        self.0.replay(arena, packet, |_, caller, _| caller);
    }
}

/// A node for each chain of call sites.
#[derive(Default)]
pub struct SiteTrees(Trees);

impl Consumer for SiteTrees {
    fn consume(&mut self, arena: &Arena, packet: Packet) {
        let place = |tree: &mut Tree, caller, call: Call| match call.line {
            0 => caller,
            line => tree.line(arena, caller, line),
        };
        self.0.replay(arena, packet, place);
    }
}
