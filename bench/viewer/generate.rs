//! Writes a synthetic profile for the viewer's benchmark: `viewer-profile DIR SAMPLES STACKS`.
//! It has exactly that many distinct stacks of names, on 16 threads that all run all of them.

use std::collections::HashSet;
use std::path::Path;

use anyhow::bail;
use ascribe_model::{
    Batch, Event, Frame, Id, IdHasher, Metric, Mode, Node, Role, RunInfo, Symbol, SymbolKind, Track, Unit, metric,
};
use ascribe_store::Writer;

const THREADS: usize = 16;
const METHODS: usize = 20_000;
const INTERVAL: i64 = 1_000_000;
const STARTED: i64 = 1_700_000_000_000_000_000;
const SAMPLES_PER_BATCH: usize = 8_000;

struct Generator {
    draws: i64,
    /// Each method's frames.
    frames: Vec<[Id; 4]>,
    /// Each node with its parent's index.
    nodes: Vec<(Id, Option<usize>)>,
    node_ids: HashSet<Id>,
    leaves: Vec<usize>,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.draws += 1;
        IdHasher::new("draw").number(self.draws).finish().0.unsigned_abs() as usize % limit
    }

    /// Small numbers are much more likely, as hot methods and stacks are.
    fn skewed_below(&mut self, limit: usize) -> usize {
        let uniform = self.below(1 << 30) as f64 / f64::from(1 << 30);
        (uniform.powi(3) * limit as f64) as usize
    }

    /// Branches off an earlier stack near its end, and goes on for up to six frames.
    fn new_stack(&mut self, batch: &mut Batch) -> usize {
        let earlier = self.below(self.leaves.len().max(1));
        let mut end = self.leaves.get(earlier).copied();
        for _ in 0..self.below(3) {
            end = end.and_then(|node| self.nodes[node].1);
        }
        let length = self.nodes.len() + 1 + self.below(6);
        while self.nodes.len() < length {
            let (parent, method) = (end.map(|node| self.nodes[node].0), self.skewed_below(METHODS));
            // The line follows from the caller, so that different nodes are different paths of names.
            let node = Node::new(parent, self.frames[method][parent.unwrap_or_default().0 as usize % 4]);
            if self.node_ids.insert(node.id) {
                batch.nodes.push(node);
                self.nodes.push((node.id, end));
                end = Some(self.nodes.len() - 1);
            }
        }
        self.leaves.push(self.nodes.len() - 1);
        self.nodes.len() - 1
    }
}

fn define_methods(batch: &mut Batch) -> Vec<[Id; 4]> {
    let define = |number: usize| {
        let class = format!("com.example.part{}.Class{}", number % 40, number / 10);
        let file = format!("{}.java", class.replace('.', "/"));
        let symbol = Symbol::new(SymbolKind::Java, format!("{class}.method{number}"), "", file);
        let frames = [10, 20, 30, 40].map(|line| Frame::new(symbol.id, line, Mode::Compiled));
        batch.symbols.push(symbol);
        batch.frames.extend(frames);
        frames.map(|frame| frame.id)
    };
    (0..METHODS).map(define).collect()
}

fn track(tid: i64) -> Track {
    let (host, process, name) = ("host".into(), "java".into(), format!("worker-{tid}"));
    Track { id: Id(tid), revision: 0, host, pid: 1, tid, process, name, role: Role::Application, rank: None }
}

fn main() -> anyhow::Result<()> {
    let [_, dir, samples, stacks] = &std::env::args().collect::<Vec<_>>()[..] else { bail!("give DIR SAMPLES STACKS") };
    let (samples, stacks): (usize, usize) = (samples.parse()?, stacks.parse()?);
    let info =
        RunInfo { command: vec!["synthetic".into()], started: STARTED, interval: INTERVAL, ..RunInfo::default() };
    let (mut writer, cpu) = (Writer::create(Path::new(dir), &info)?, Metric::new(metric::CPU, Unit::Nanoseconds));
    let blank = Event { metric: cpu.id, value: INTERVAL, samples: 1, ..Event::default() };
    let mut batch = Batch { metrics: vec![cpu], tracks: (1..=THREADS as i64).map(track).collect(), ..Batch::default() };
    let frames = define_methods(&mut batch);
    let mut generator = Generator { draws: 0, frames, nodes: Vec::new(), node_ids: HashSet::new(), leaves: Vec::new() };
    for sample in 0..samples {
        let leaf = if generator.leaves.len() * samples <= sample * stacks {
            generator.new_stack(&mut batch)
        } else {
            let known = generator.skewed_below(generator.leaves.len());
            generator.leaves[known]
        };
        let time = STARTED + (sample / THREADS) as i64 * INTERVAL + generator.below(INTERVAL as usize) as i64;
        let track = Id(1 + (sample % THREADS) as i64);
        batch.events.push(Event { time, track, code: Some(generator.nodes[leaf].0), ..blank });
        if batch.events.len() == SAMPLES_PER_BATCH || sample + 1 == samples {
            writer.append(&std::mem::take(&mut batch))?;
        }
    }
    println!("{samples} samples, {} stacks, {} nodes", generator.leaves.len(), generator.nodes.len());
    Ok(writer.seal()?)
}
