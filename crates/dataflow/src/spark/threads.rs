//! What each thread worked on when. A sample may be asked about seconds after it was taken.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::stage::Stage;
use crate::engine::Thread;

/// Nanoseconds. The longest waits come in pieces of 4 s.
const REMEMBERED: u64 = 10_000_000_000;

pub(crate) struct Task {
    pub name: Option<String>,
    pub stage: Rc<Stage>,
    /// When it began to compute which input of a union.
    branches: RefCell<Vec<(u64, usize)>>,
    /// The operator that last got a Python worker.
    python: Cell<Option<usize>>,
    ended: Cell<u64>,
}

impl Task {
    pub fn new(name: Option<String>, stage: Rc<Stage>) -> Self {
        Self { name, stage, branches: RefCell::default(), python: Cell::default(), ended: Cell::new(u64::MAX) }
    }

    /// False for a node in an input of a union that the task was not reading at `time`.
    pub fn runs(&self, node: usize, time: u64) -> bool {
        let (branches, nodes) = (self.branches.borrow(), &self.stage.nodes);
        let so_far = &branches[..branches.partition_point(|&(since, _)| since <= time)];
        self.stage.ancestry(node).all(|node| {
            let latest = so_far.iter().rev().find(|&&(_, branch)| nodes[branch].parent == nodes[node].parent);
            latest.is_none_or(|&(_, branch)| branch == node)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// It runs the task, and may be inside the RDD of an operator.
    Runner { computing: Option<usize> },
    /// It works for the task from this operator downwards.
    Helper(Option<usize>),
    /// A Python process, all of whose work is this operator's.
    Worker(Option<usize>),
}

struct Moment {
    since: u64,
    task: Rc<Task>,
    part: Part,
}

#[derive(Default)]
struct History {
    moments: VecDeque<Moment>,
    /// For each RDD being computed, its operator.
    computing: Vec<Option<usize>>,
}

#[derive(Default)]
pub(crate) struct Threads {
    /// A worker's threads all lie under the tid 0.
    histories: FxHashMap<Thread, History>,
    /// By process and id.
    running: FxHashMap<(u32, i64), Rc<Task>>,
    tidied_at: u64,
}

impl Threads {
    fn push(&mut self, thread: Thread, since: u64, task: Rc<Task>, part: Part) {
        self.histories.entry(thread).or_default().moments.push_back(Moment { since, task, part });
    }

    /// The task that a thread has begun and not ended, and the operator whose RDD it is directly inside.
    pub fn current(&self, thread: Thread) -> Option<(Rc<Task>, Option<usize>)> {
        let history = self.histories.get(&thread)?;
        let task = &history.moments.back().filter(|moment| moment.task.ended.get() == u64::MAX)?.task;
        Some((task.clone(), history.computing.last().copied().flatten()))
    }

    pub fn at(&self, thread: Thread, time: u64) -> Option<(&Task, Part)> {
        let moments = &self.histories.get(&thread).or(self.histories.get(&Thread { tid: 0, ..thread }))?.moments;
        let moment = &moments[moments.partition_point(|moment| moment.since <= time).checked_sub(1)?];
        (time < moment.task.ended.get()).then_some((&moment.task, moment.part))
    }

    pub fn begin(&mut self, thread: Thread, time: u64, id: Option<i64>, task: Task) {
        let task = Rc::new(task);
        if let Some(id) = id {
            self.running.insert((thread.pid, id), task.clone());
        }
        let part = if id.is_some() { Part::Runner { computing: None } } else { Part::Helper(task.stage.sink()) };
        self.histories.entry(thread).or_default().computing.clear();
        self.push(thread, time, task, part);
    }

    pub fn end(&mut self, thread: Thread, time: u64) {
        if let Some((task, _)) = self.current(thread) {
            task.ended.set(time);
        }
        self.running.retain(|_, task| task.ended.get() == u64::MAX);
        if time.saturating_sub(self.tidied_at) > REMEMBERED {
            self.tidied_at = time;
            self.histories.retain(|_, history| {
                history.moments.retain(|moment| moment.task.ended.get() >= time - REMEMBERED);
                !history.moments.is_empty()
            });
        }
    }

    /// The thread enters an RDD, or leaves the innermost.
    pub fn compute(&mut self, thread: Thread, time: u64, rdd: Option<i64>) -> Option<()> {
        let (task, history) = (self.current(thread)?.0, self.histories.get_mut(&thread)?);
        match rdd.map(|rdd| task.stage.node_of_rdd(rdd)) {
            Some(node) => {
                let is_union = |node: usize| task.stage.nodes[node].class == "UnionExec";
                let branch = node.filter(|&node| task.stage.nodes[node].parent.is_some_and(is_union));
                if let Some(branch) = branch {
                    task.branches.borrow_mut().push((time, branch));
                }
                history.computing.push(node);
            }
            None => _ = history.computing.pop(),
        }
        let part = Part::Runner { computing: history.computing.iter().rev().find_map(|&node| node) };
        let before = history.moments.back()?.part;
        (matches!(before, Part::Runner { .. }) && before != part).then(|| self.push(thread, time, task, part))
    }

    pub fn add_worker(&mut self, thread: Thread, time: u64, pid: u32) -> Option<()> {
        let (task, _) = self.current(thread)?;
        let node = self.histories.get(&thread)?.computing.iter().rev().find_map(|&node| node);
        task.python.set(node);
        self.push(Thread { pid, tid: 0 }, time, task, Part::Worker(node));
        Some(())
    }

    pub fn add_helper(&mut self, thread: Thread, time: u64, id: i64) -> Option<()> {
        let task = self.running.get(&(thread.pid, id))?.clone();
        let part = Part::Helper(task.python.get().or(task.stage.sink()));
        self.push(thread, time, task, part);
        Some(())
    }
}
