//! How far a profile can be trusted.

use std::collections::BTreeSet;
use std::fmt;

use ascribe_model::{Diagnostic, Status, Total, Unit, metric};
use serde::Serialize;

use crate::Profile;
use crate::amount::{count, human, percent, share};

use crate::forest::Root;

/// It describes the whole profile, whatever the query. Shown, it is the line that a report opens with.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Quality {
    pub status: Status,
    pub samples: i64,
    pub lost: i64,
    /// How much of each metric lies under `[lost]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost_amounts: Vec<LostAmount>,
    /// The share of samples whose stack reaches its root.
    pub complete: Option<f64>,
    /// The share of the processes' CPU time that samples stand for.
    pub covered: Option<f64>,
    /// The share of it that was spent in a kernel that could not be sampled.
    pub unsampled_kernel: Option<f64>,
    /// How many calls were counted, and the share of them that lies under no `[recursion]` or `[overflow]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_context: Option<f64>,
    pub engine: String,
    #[serde(skip)]
    was_command_killed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LostAmount {
    pub metric: String,
    pub unit: Unit,
    pub value: i64,
}

fn lost_amounts(profile: &Profile) -> Vec<LostAmount> {
    let amounts = profile.series.iter().map(|series| {
        let lost = profile.contexts.iter().zip(&series.by_context).filter(|(context, _)| context.root == Root::Lost);
        LostAmount { metric: series.name.clone(), unit: series.unit, value: lost.map(|(_, sums)| sums.0).sum() }
    });
    amounts.filter(|amount| amount.value > 0).collect()
}

impl Quality {
    pub(crate) fn new(status: Status) -> Self {
        Self {
            status,
            samples: 0,
            lost: 0,
            lost_amounts: Vec::new(),
            complete: None,
            covered: None,
            unsampled_kernel: None,
            calls: None,
            full_context: None,
            engine: String::new(),
            was_command_killed: false,
        }
    }

    pub(crate) fn measured(&self, profile: &Profile) -> Self {
        let first = || profile.series_named(profile.metrics().first()?);
        let series = profile.sampled().or_else(first);
        let (mut samples, mut values) = ([0; 4], [0; 4]);
        for (context, sums) in profile.contexts.iter().zip(series.map_or(&[][..], |series| &series.by_context)) {
            values[context.root as usize] += sums.0;
            samples[context.root as usize] += sums.1;
        }
        let (all, lost): (i64, i64) = (samples.iter().sum(), samples[Root::Lost as usize]);
        let (cpu, kernel): (i64, i64) = (values.iter().sum(), values[Root::UnsampledKernel as usize]);
        let is_cpu = series.is_some_and(|series| series.name == metric::CPU);
        let process_cpu = profile.totals.get(Total::PROCESS_CPU).copied().filter(|&total| is_cpu && total > 0);
        // Records whose weight is not known have no event.
        let noted_as_lost = profile.diagnostics.iter().filter(|diagnostic| diagnostic.code == "lost");
        let calls = profile.series_named(metric::CALLS).map(|calls| calls.by_context.iter().map(|sums| sums.0).sum());
        let cut = [Total::FOLDED_CALLS, Total::OVERFLOWED_CALLS].map(|name| profile.totals.get(name).copied());
        let cut = cut[0].zip(cut[1]).map(|(folded, overflowed)| folded.saturating_add(overflowed));
        let engines: BTreeSet<_> = profile.runs.iter().map(|run| run.engine.as_str()).collect();
        let was_command_killed = profile.diagnostics.iter().any(|diagnostic| diagnostic.code == Diagnostic::KILLED);
        Self {
            status: if was_command_killed { Status::Incomplete } else { self.status },
            was_command_killed,
            samples: all,
            lost: lost.max(noted_as_lost.map(|diagnostic| diagnostic.count).sum()),
            lost_amounts: lost_amounts(profile),
            complete: (all > 0).then(|| share(all - lost - samples[Root::Truncated as usize], all)),
            covered: process_cpu.map(|total| share(cpu - kernel - values[Root::Lost as usize], total)),
            unsampled_kernel: (is_cpu && kernel > 0).then(|| share(kernel, process_cpu.unwrap_or(cpu))),
            calls,
            full_context: calls.zip(cut).filter(|&(calls, _)| calls > 0).map(|(calls, cut)| 1.0 - share(cut, calls)),
            engine: engines.into_iter().filter(|engine| !engine.is_empty()).collect::<Vec<_>>().join(" and "),
        }
    }
}

impl fmt::Display for Quality {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let status = match self.status {
            Status::Complete => None,
            Status::Recording => Some("still recording".into()),
            Status::Incomplete if self.was_command_killed => Some("incomplete: the command was killed".into()),
            Status::Incomplete => Some("incomplete: the recorder did not finish".into()),
        };
        let is_sampled = self.samples > 0 || self.calls.is_none();
        // Only all of them may round to 100%.
        let full_context = self.full_context.map(|share| percent(if share < 1.0 { share.min(0.999) } else { share }));
        let lost =
            Vec::from_iter(self.lost_amounts.iter().map(|it| format!("{} of {}", human(it.value, it.unit), it.metric)));
        let parts = [
            Some(format!("{} sample{}", count(self.samples), if self.samples == 1 { "" } else { "s" }))
                .filter(|_| is_sampled),
            self.complete.map(|share| format!("{} complete stacks", percent(share))),
            self.covered.map(|share| format!("{} of CPU time covered", percent(share))),
            self.unsampled_kernel.map(|share| format!("{} unsampled in [kernel]", percent(share))),
            self.calls.map(|calls| format!("{} calls", count(calls))),
            full_context.map(|share| format!("{share} with a full context")),
            Some(format!("{} lost", count(self.lost))),
            Some(format!("{} in [lost]", lost.join(" and "))).filter(|_| !lost.is_empty()),
            Some(self.engine.clone()).filter(|engine| is_sampled && !engine.is_empty()),
            status,
        ];
        out.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
