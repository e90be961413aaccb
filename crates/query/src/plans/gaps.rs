//! The times in which only a driver works.

use std::collections::BTreeMap;

use ascribe_model::QueryRun;
use serde::Serialize;

use crate::{Profile, Window};

/// Between a driver's first query and its last.
#[derive(Debug, Serialize)]
pub struct Gaps {
    /// The time in which no stage ran.
    pub idle: i64,
    pub elapsed: i64,
    pub longest: i64,
    /// Such as `before "query 3"`.
    pub longest_lies: String,
    #[serde(skip)]
    pub window: Window,
}

impl Profile {
    fn gaps_between(&self, runs: &[&QueryRun], window: Window) -> Option<Gaps> {
        let (from, to) = (runs.iter().map(|run| run.started).min()?, runs.iter().map(|run| run.ended).max()?);
        let range = Window { from: from.max(0), to: to.max(0) }.intersect(window);
        let (mut gaps, mut idle_since) = (Vec::new(), range.from);
        for &(started, ended) in self.plans.busy.iter().chain([&(range.to, range.to)]) {
            if idle_since < started.min(range.to) {
                gaps.push(Window { from: idle_since, to: started.min(range.to) });
            }
            idle_since = idle_since.max(ended);
        }
        let longest = *gaps.iter().max_by_key(|gap| gap.length())?;
        let next = *runs.iter().filter(|run| run.ended >= longest.to).min_by_key(|run| run.ended)?;
        let is_before = next.started.saturating_sub(longest.from) > longest.length() / 2;
        Some(Gaps {
            idle: gaps.iter().map(|gap| gap.length()).sum(),
            elapsed: range.length(),
            longest: longest.length(),
            longest_lies: format!("{} \"{}\"", if is_before { "before" } else { "in" }, next.name),
            window: longest,
        })
    }

    /// Those of the driver that has the most.
    pub(super) fn driver_gaps(&self, window: Window) -> Option<Gaps> {
        let mut by_driver = BTreeMap::<_, Vec<_>>::new();
        for shape in self.plans.shapes.values().filter(|shape| !shape.stages.is_empty()) {
            for run in shape.runs.iter().filter(|run| !run.is_running) {
                by_driver.entry(run.driver).or_default().push(run);
            }
        }
        by_driver.values().filter_map(|runs| self.gaps_between(runs, window)).max_by_key(|gaps| gaps.idle)
    }
}
