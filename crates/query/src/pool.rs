//! Lets a large fleet's threads share their sums by call stack, wherever a query cannot tell them apart.
//! Otherwise memory would follow threads times stacks. Each thread's own total stays exact.

use std::collections::BTreeMap;

use ascribe_model::{Track, metric};
use rustc_hash::FxHashMap;

use crate::profile::Context;
use crate::{Axis, Query, spread};

/// The metrics with so many events that it matters.
pub(crate) const METRICS: [&str; 4] = [metric::CPU, metric::WALL, metric::ALLOC, metric::SAMPLES];
/// A smaller profile needs none of this.
const FREE_RUNS: usize = 64;
const FREE_TRACKS: u32 = 4096;

#[derive(Default)]
pub(crate) struct Pool {
    /// The axes that the query puts together with call stacks. Nothing if there is no pooling.
    tied: Option<Vec<Axis>>,
    has_many_runs: bool,
    /// The first context that had each key.
    firsts: FxHashMap<([u32; 5], Vec<String>), u32>,
    /// For each context, the one that holds its sums by stack.
    pub holders: Vec<u32>,
}

impl Pool {
    pub fn new(query: &Query, runs: usize) -> Self {
        let mut tied: Vec<_> = query.conditions.iter().map(|condition| condition.axis.clone()).collect();
        if tied.iter().any(Axis::is_call_stack) {
            tied.extend(spread::AXES.into_iter().chain(query.by.clone()));
        } else if query.by.iter().any(Axis::is_call_stack) {
            tied.extend(query.by.clone());
        }
        Self { tied: Some(tied), has_many_runs: runs > FREE_RUNS, ..Self::default() }
    }

    /// Takes the next context, from a recording with these labels.
    pub fn add(&mut self, context: &Context, track: &Track, labels: Option<&BTreeMap<String, String>>) {
        let index = self.holders.len() as u32;
        let Some(tied) = self.tied.as_ref().filter(|_| self.has_many_runs || context.track >= FREE_TRACKS) else {
            return self.holders.push(index);
        };
        let value = |axis: &Axis| match axis {
            Axis::Host => track.host.clone(),
            Axis::Rank => format!("{:?}", track.rank),
            Axis::Label(key) => format!("{:?}", labels.and_then(|labels| labels.get(key))),
            // A later row may still rename it.
            Axis::Thread | Axis::Tid | Axis::Role | Axis::Process => context.track.to_string(),
            _ => String::new(),
        };
        let ends = (context.root as u32) << 8 | context.leaf as u32;
        let shared = [context.attributes[0], context.operator, context.data, context.kernel, ends];
        self.holders.push(*self.firsts.entry((shared, tied.iter().map(value).collect())).or_insert(index));
    }
}
