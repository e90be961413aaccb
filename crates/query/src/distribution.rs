//! Exact percentiles of any number of values, in groups.

use rustc_hash::FxHashMap;

use crate::sorter::{Sorted, Sorter};

pub(crate) struct Distribution {
    /// Each value and its group.
    sorted: Sorted<[i64; 2]>,
    counts: FxHashMap<u32, usize>,
}

/// A value, and where it stands in its group.
pub(crate) struct Ranked {
    pub group: u32,
    pub value: i64,
    /// From one to `count`.
    pub rank: usize,
    pub count: usize,
}

impl Ranked {
    /// Whether it is the least that `percent` of its group do not exceed.
    pub fn is_percentile(&self, percent: f64) -> bool {
        self.rank == ((self.count as f64 * percent / 100.0).ceil() as usize).clamp(1, self.count)
    }
}

impl Distribution {
    pub fn new(values: impl Iterator<Item = (u32, i64)>) -> Self {
        let (mut sorter, mut counts) = (Sorter::<[i64; 2]>::new(|&[value, _]| (value, 0)), FxHashMap::default());
        for (group, value) in values {
            sorter.push([value, group.into()]);
            *counts.entry(group).or_default() += 1;
        }
        Self { sorted: sorter.finish(), counts }
    }

    /// The least first.
    pub fn ranked(&self) -> impl Iterator<Item = Ranked> {
        let mut ranks = FxHashMap::<u32, usize>::default();
        self.sorted.iter().map(move |[value, group]| {
            let group = group as u32;
            let rank = ranks.entry(group).or_default();
            *rank += 1;
            Ranked { group, value, rank: *rank, count: self.counts[&group] }
        })
    }
}
