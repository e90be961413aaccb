//! The events of one metric, in columns.

use std::sync::{Mutex, PoisonError};
use std::thread;

use ascribe_model::Unit;
use bytemuck::{Pod, Zeroable};

use crate::Window;
use crate::sorter::Sorted;

/// An event with its ids turned into indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub time: i64,
    /// Zero for an instant.
    pub duration: i64,
    pub value: i64,
    pub samples: i64,
    /// Stands for all that seldom varies: the track, the attributes, the other paths, and the kind of call stack.
    pub context: u32,
    /// Its call stack: [`crate::Profile::node_of`] gives the node.
    pub stack: u32,
}

/// Takes no memory for a tail of rows that equal the usual value, and four bytes a row while values are small.
struct Column {
    usual: i64,
    narrow: Vec<u32>,
    wide: Vec<i64>,
}

impl Column {
    fn new(usual: u32) -> Self {
        Self { usual: usual.into(), narrow: Vec::new(), wide: Vec::new() }
    }

    #[inline]
    fn get(&self, row: usize) -> i64 {
        if row >= self.narrow.len() + self.wide.len() {
            return self.usual;
        }
        match self.narrow.get(row) {
            Some(&value) => value.into(),
            None => self.wide[row - self.narrow.len()],
        }
    }

    #[inline]
    fn push(&mut self, row: usize, value: i64) {
        match u32::try_from(value) {
            _ if value == self.usual => {}
            Ok(value) if self.wide.is_empty() => {
                self.narrow.resize(row, self.usual as u32);
                self.narrow.push(value);
            }
            _ => {
                self.wide.resize(row - self.narrow.len(), self.usual);
                self.wide.push(value);
            }
        }
    }
}

/// Events are kept together by ranges of this many stacks, so that summing them by stack stays in the cache.
pub(crate) const STACKS_PER_SHARD: usize = 1 << 16;
const MAX_THREADS: usize = 8;

pub(crate) struct Shard {
    /// Time, context and stack.
    keys: Vec<(i64, u32, u32)>,
    durations: Column,
    values: Column,
    samples: Column,
}

impl Shard {
    /// Samples at a fixed interval mostly weigh the same as the first.
    fn new(first: &Row) -> Self {
        let values = Column::new(first.value.try_into().unwrap_or(0));
        Self { keys: Vec::new(), durations: Column::new(0), values, samples: Column::new(1) }
    }

    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.keys.iter().enumerate().map(|(index, &(time, context, stack))| {
            let (duration, value, samples) =
                (self.durations.get(index), self.values.get(index), self.samples.get(index));
            Row { time, duration, value, samples, context, stack }
        })
    }
}

/// The sums of value and of samples for each context, up to the last that has any.
type ByContext = Vec<(i64, i64)>;

pub(crate) struct Series {
    pub name: String,
    pub unit: Unit,
    /// Their events are in no order of time.
    pub shards: Vec<Shard>,
    /// Each event, where the shards hold only sums and those are not enough for a report.
    pub log: Option<Sorted<Row>>,
    /// It answers most unfiltered questions without a scan.
    pub by_context: ByContext,
    /// One picture asks several questions about the same window.
    last_window: Mutex<Option<(Window, ByContext)>>,
    /// Its sums cannot be worked out again from the rows.
    loaded_window: Option<(Window, ByContext)>,
}

impl Series {
    pub fn new(name: String, unit: Unit) -> Self {
        Self {
            name,
            unit,
            shards: Vec::new(),
            log: None,
            by_context: Vec::new(),
            last_window: Mutex::default(),
            loaded_window: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shards.is_empty()
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        let (shard, context) = (row.stack as usize / STACKS_PER_SHARD, row.context as usize);
        if shard >= self.shards.len() || context >= self.by_context.len() {
            self.shards.resize_with(self.shards.len().max(shard + 1), || Shard::new(&row));
            self.by_context.resize(self.by_context.len().max(context + 1), (0, 0));
        }
        let (shard, sums) = (&mut self.shards[shard], &mut self.by_context[context]);
        let index = shard.keys.len();
        shard.keys.push((row.time, row.context, row.stack));
        shard.durations.push(index, row.duration);
        shard.values.push(index, row.value);
        shard.samples.push(index, row.samples);
        *sums = (sums.0 + row.value, sums.1 + row.samples);
    }

    /// For rows that do not all lie under their own contexts.
    pub fn set_by_context(&mut self, whole: ByContext, window: Window, inside: ByContext) {
        (self.by_context, self.loaded_window) = (whole, Some((window, inside)));
    }

    pub fn by_context_in(&self, window: Window) -> ByContext {
        if window == Window::ALL {
            return self.by_context.clone();
        }
        if let Some((_, sums)) = self.loaded_window.as_ref().filter(|(loaded, _)| *loaded == window) {
            return sums.clone();
        }
        let mut last = self.last_window.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(known, _)| *known != window);
        let scan = || {
            let add = |sum: &mut (i64, i64), (value, samples)| *sum = (sum.0 + value, sum.1 + samples);
            let zeros = vec![(0, 0); self.by_context.len()];
            let parts = self.fold_shards(zeros.clone(), |sums, shard| {
                for row in shard.rows() {
                    let portion = |amount| window.portion(row.time, row.duration, amount);
                    add(&mut sums[row.context as usize], (portion(row.value), portion(row.samples)));
                }
            });
            let mut sums = zeros;
            for part in parts {
                for (sum, part) in sums.iter_mut().zip(part) {
                    add(sum, part);
                }
            }
            (window, sums)
        };
        last.get_or_insert_with(scan).1.clone()
    }

    /// Deals the shards out to several threads, and returns what each made of its copy of `start`.
    pub fn fold_shards<T: Clone + Send>(&self, start: T, fold: impl Fn(&mut T, &Shard) + Sync) -> Vec<T> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(self.shards.len());
        let mut results = vec![start; threads];
        thread::scope(|scope| {
            for (first, result) in results.iter_mut().enumerate() {
                let (shards, fold) = (self.shards.iter().skip(first).step_by(threads), &fold);
                scope.spawn(move || {
                    for shard in shards {
                        fold(result, shard);
                    }
                });
            }
        });
        results
    }
}
