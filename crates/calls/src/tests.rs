//! Random programs through both builders and the reader, against a tree that is kept in the plainest way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_model::{Frame, Id, Mode, Node, Symbol};
use ascribe_wire::Ring;
use ascribe_wire::calls::{MethodKind, Tree};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const METHODS: u32 = 6;
const AMPLE: u64 = 8 << 20;

/// Each call with the methods in progress, itself the last.
type Program = Vec<Vec<u32>>;
type Counts = BTreeMap<String, u64>;

fn programs() -> impl Strategy<Value = Program> {
    vec((1..=METHODS, prop_oneof![4 => Just(0), 3 => 1..4usize]), 1..1500).prop_map(|steps| {
        let mut stack = Vec::new();
        let call = |(method, returns): (u32, usize)| {
            stack.truncate(stack.len().saturating_sub(returns));
            stack.push(method);
            stack.clone()
        };
        steps.into_iter().map(call).collect()
    })
}

fn expected(program: &Program) -> Counts {
    let mut counts = Counts::new();
    for stack in program {
        *counts.entry(stack.iter().map(|method| format!(";C.m{method}")).collect()).or_default() += 1;
    }
    counts
}

fn by_method(counts: &Counts) -> Counts {
    let mut totals = Counts::new();
    for (path, calls) in counts {
        *totals.entry(path.rsplit(';').next().unwrap().into()).or_default() += calls;
    }
    totals
}

fn arena(budget: u64) -> Arc<Arena> {
    let (ring, _) =
        Ring::create_for(Some(&Config { builder: Builder::Tree, budget, filter: Filter::default() })).unwrap();
    let (arena, names) = (ring.arena().unwrap(), ring.arena().unwrap().names());
    for method in 1..=METHODS {
        names.add_method(MethodKind::Java, ["C", &format!("m{method}"), ""].map(|text| names.add_text(text)), 0);
    }
    arena.clone()
}

#[derive(Default)]
struct Paths {
    frames: BTreeMap<Id, String>,
    nodes: BTreeMap<Id, String>,
    counts: Counts,
}

impl Sink for Paths {
    fn function(&mut self, _: u32) -> Option<(Symbol, u32)> {
        None
    }

    fn has_thread(&self, _: u32) -> bool {
        true
    }

    fn frame(&mut self, symbol: Symbol, line: u32) -> Id {
        let id = Frame::new(symbol.id, line, Mode::Plain).id;
        self.frames.insert(id, symbol.name);
        id
    }

    fn node(&mut self, node: Node) {
        let above = node.parent.map_or("", |parent| &self.nodes[&parent]);
        self.nodes.insert(node.id, format!("{above};{}", self.frames[&node.frame]));
    }

    fn calls(&mut self, _: u32, node: Id, calls: u64, zone: Zone) {
        assert_eq!(zone != Zone::Full, self.nodes[&node].contains('['), "{}", self.nodes[&node]);
        *self.counts.entry(self.nodes[&node].clone()).or_default() += calls;
    }
}

/// Builds the tree as a thread does, with a reading in the middle.
fn through_tree(program: &Program, budget: u64) -> Counts {
    let arena = arena(budget);
    let (mut reader, mut paths) = (Reader::new(arena.clone(), Filter::default()), Paths::default());
    let mut tree = Tree::new(&arena, 1);
    let mut contexts = vec![tree.root()];
    for (index, stack) in program.iter().enumerate() {
        contexts.truncate(stack.len());
        contexts.push(tree.enter(&arena, contexts[stack.len() - 1], stack[stack.len() - 1], 1));
        if index == program.len() / 2 {
            reader.read(false, &mut paths);
        }
    }
    reader.read(true, &mut paths);
    paths.counts
}

/// Hands the packets in from the last to the second, and leaves the first unfinished.
fn through_packets(program: &Program, calls_per_packet: usize) -> Counts {
    let arena = arena(AMPLE);
    let word = |depth: usize, method: u32| (depth as u64) << 40 | u64::from(method);
    let mergers = Mergers::start::<ContextTrees>(&arena);
    for (index, calls) in program.chunks(calls_per_packet).enumerate().rev() {
        arena.packets().beat();
        let callers = calls[0].split_last().unwrap().1;
        let packet = arena.packets().take(1, callers.len(), true).unwrap();
        let copy = (1..).zip(callers).map(|(depth, &method)| word(depth, method));
        let words = copy.chain(calls.iter().map(|stack| 1 << 63 | word(stack.len(), stack[stack.len() - 1])));
        for (slot, word) in packet.room().iter().zip(words) {
            slot.store(word, Relaxed);
        }
        if index > 0 {
            arena.packets().hand_in(packet);
        }
    }
    drop(mergers);
    let mut paths = Paths::default();
    Reader::new(arena, Filter::default()).read(true, &mut paths);
    paths.counts
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn both_builders_give_the_true_tree(program in programs(), calls_per_packet in 20..200usize) {
        prop_assert_eq!(through_tree(&program, AMPLE), expected(&program));
        prop_assert_eq!(through_packets(&program, calls_per_packet), expected(&program));
    }

    #[test]
    fn a_small_budget_keeps_totals_and_unmarked_contexts_exact(program in programs()) {
        let (counts, truth) = (through_tree(&program, Arena::SMALLEST_BUDGET), expected(&program));
        prop_assert_eq!(by_method(&counts), by_method(&truth));
        for (path, calls) in counts.iter().filter(|(path, _)| !path.contains('[')) {
            prop_assert_eq!(Some(calls), truth.get(path), "{}", path);
        }
    }
}

#[test]
fn recursion_is_folded_before_anything_overflows() {
    let program: Program = (1..=5000).map(|depth| (0..depth).map(|level| 1 + level % 2).collect()).collect();
    let counts = through_tree(&program, Arena::SMALLEST_BUDGET);
    assert!(counts.keys().all(|path| !path.contains("[overflow]")));
    assert!(counts.iter().any(|(path, &calls)| path.contains("[recursion]") && calls > 2000), "{counts:?}");
}
