//! What a selection says of each variable: where it is allocated, its fields, its lines and its threads.

mod faults;
pub(crate) mod findings;
pub(crate) mod names;
mod positions;
mod usage;

use std::collections::{BTreeMap, BTreeSet};

use ascribe_model::access::{self, Recovery};
use ascribe_model::{Unit, metric};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::forest::TOP;
use crate::{Axis, LabelId, Profile, Query, Selection, Window};
use faults::FaultCosts;
pub use positions::Positions;
pub use usage::LEAST_PLACED;
use usage::{Tally, Usage, shares};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Share<'p> {
    pub name: &'p str,
    pub total: i64,
}

/// A line of a function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place<'p> {
    pub name: &'p str,
    pub file: &'p str,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LineShare<'p> {
    #[serde(flatten)]
    pub place: Place<'p>,
    pub total: i64,
    /// In a list of lines, the variables of each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<Share<'p>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ThreadShare<'p> {
    pub name: &'p str,
    pub tid: i64,
    pub rank: Option<i64>,
    pub total: i64,
    /// For each of the variable's equal parts. Empty if no offset is known.
    pub parts: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FirstTouch<'p> {
    pub faults: i64,
    /// Their share of the CPU time that all page faults took, in nanoseconds.
    pub time: Option<i64>,
    pub threads: Vec<ThreadShare<'p>>,
    /// The call path with the most faults, root first.
    pub path: Vec<Place<'p>>,
}

/// Over all ranks of the job, also those that never touch the variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct RankSpread {
    pub ranks: usize,
    pub least: i64,
    pub mean: i64,
    pub most: i64,
    pub costliest: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Variable<'p> {
    pub name: &'p str,
    pub total: i64,
    pub storage: Option<&'p str>,
    /// Of its costliest blocks, to three digits.
    pub size: Option<i64>,
    /// Root first: the allocation's call path if it has one, then the variable where it is named.
    pub path: Vec<Place<'p>>,
    /// The most bytes that its large blocks took at once, added over processes.
    pub peak: Option<i64>,
    /// The part of `total` whose offset is known.
    pub placed: i64,
    pub local: i64,
    pub remote: i64,
    pub fields: Vec<Share<'p>>,
    pub levels: Vec<Share<'p>>,
    pub lines: Vec<LineShare<'p>>,
    pub threads: Vec<ThreadShare<'p>>,
    pub first_touch: Option<FirstTouch<'p>>,
    pub ranks: Option<RankSpread>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Object<'p> {
    pub name: &'p str,
    pub total: i64,
    pub members: Vec<Share<'p>>,
}

/// Groups `Domain::m_x`, `grid->cells` and `mesh%cells` under what comes before the member.
fn objects<'p>(variables: impl Iterator<Item = (&'p str, i64)>) -> Vec<Object<'p>> {
    let mut members = BTreeMap::<&str, Tally<&str>>::new();
    for (name, total) in variables.filter(|(name, _)| !name.starts_with('[')) {
        let bare = name.split(" (").next().unwrap_or(name);
        let link = ["::", "->", "%", "."].iter().filter_map(|link| Some((bare.rfind(link)?, link.len()))).max();
        if let Some((at, length)) =
            link.filter(|_| !(bare.contains(' ') || (bare.ends_with("[]") && bare.contains('.'))))
        {
            members.entry(&name[..at]).or_default().add(&name[at + length..], total);
        }
    }
    let several = members.into_iter().filter(|(_, tally)| tally.0.len() > 1);
    let mut objects: Vec<_> =
        several.map(|(name, tally)| Object { name, total: tally.0.values().sum(), members: shares(&tally) }).collect();
    objects.sort_by_key(|object| -object.total);
    objects
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Variables<'p> {
    pub metric: &'p str,
    pub unit: Unit,
    pub total: i64,
    /// The parts of the total that have a variable by a certain address, and by an inferred one.
    pub exact: i64,
    pub inferred: i64,
    /// The costliest first.
    pub list: Vec<Variable<'p>>,
    /// The classes, structs and modules that have several variables here, the costliest first.
    pub objects: Vec<Object<'p>>,
    /// The CPU time of each variable's page faults.
    pub faults: Vec<Share<'p>>,
    pub peaks: Vec<Share<'p>>,
    pub lines: Vec<LineShare<'p>>,
}

impl Profile {
    fn place(&self, label: LabelId) -> Place<'_> {
        let label = self.labels.get(label);
        Place { name: label.name, file: label.file, line: label.line }
    }

    fn places(&self, node: u32) -> Vec<Place<'_>> {
        let nodes = std::iter::successors(Some(node), |&it| Some(self.forest.parent(it))).take_while(|&it| it != TOP);
        let mut places: Vec<_> = nodes.map(|it| self.place(self.forest.label(it, &Axis::Line))).collect();
        places.reverse();
        places
    }

    /// The variables of the query's metric, or else those of `memory`. `top` bounds the lists of variables and lines.
    pub fn variables(&self, query: &Query, top: usize) -> Option<Variables<'_>> {
        (!self.variable_labels.is_empty()).then_some(())?;
        let of = |query: &Query| {
            self.select(query)
                .ok()
                .map(|it| (it.usages(), it))
                .filter(|(usages, _)| usages.iter().any(|(label, _)| *label != self.unknown()))
        };
        let (usages, selection) = of(query).or_else(|| of(&query.with_metric(metric::MEMORY)))?;
        let touches = self.select_metric(metric::FIRST_TOUCH, selection.window);
        let touches: FxHashMap<_, _> = touches.iter().flat_map(Selection::usages).collect();
        let ranks: BTreeSet<i64> = self.tracks().filter_map(|track| track.rank).collect();

        let (mut exact, mut inferred, mut lines) = (0, 0, FxHashMap::<LabelId, Tally<&str>>::default());
        for (label, usage) in &usages {
            for &(context, value) in
                usage.contexts.iter().filter(|(it, _)| self.attribute(it, access::STORAGE).is_some())
            {
                let recovery = self.attribute(context, access::RECOVERY).and_then(Recovery::from_name);
                *if recovery.is_none_or(Recovery::is_exact) { &mut exact } else { &mut inferred } += value;
            }
            for (&line, &value) in &usage.lines(self).0 {
                lines.entry(line).or_default().add(self.labels.get(*label).name, value);
            }
        }
        let totals = Tally(lines.iter().map(|(&line, tally)| (line, tally.0.values().sum())).collect());
        let line = |(line, total)| LineShare { place: self.place(line), total, variables: shares(&lines[&line]) };
        let costs = FaultCosts::new(self, selection.window);
        let peaks = self.select_metric(metric::PEAK, Window { from: i64::MIN, ..selection.window });
        let peaks: Vec<_> = peaks.iter().flat_map(Selection::usages).collect();
        let variable = |(label, usage): &(LabelId, Usage<'_>)| {
            let mut variable = usage.describe(self, *label, touches.get(label), &ranks);
            variable.peak = peaks.iter().find(|(other, _)| other == label).map(|(_, peak)| peak.total);
            if let Some(touch) = &mut variable.first_touch {
                touch.time = costs.map(|costs| costs.time_of(touch.faults));
            }
            variable
        };
        let name = |label: &LabelId| self.labels.get(*label).name;
        let fault_times = touches.iter().filter_map(|(label, usage)| Some((name(label), costs?.time_of(usage.total))));
        Some(Variables {
            metric: selection.metric,
            unit: selection.unit,
            total: usages.iter().map(|(_, usage)| usage.total).sum(),
            exact,
            inferred,
            list: usages.iter().take(top).map(variable).collect(),
            objects: objects(usages.iter().map(|(label, usage)| (name(label), usage.total)))
                .into_iter()
                .take(top)
                .collect(),
            faults: shares(&Tally(fault_times.collect())),
            peaks: shares(&Tally(peaks.iter().map(|(label, usage)| (name(label), usage.total)).collect())),
            lines: totals.ranked().into_iter().take(top).map(line).collect(),
        })
    }
}
