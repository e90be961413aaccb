//! Work against waiting, for each OpenMP region and each MPI rank.

use std::collections::BTreeMap;

use ascribe_model::parallel::{ACTIVITIES, ACTIVITY, REGION, SERIAL};
use ascribe_model::{Unit, metric};
use serde::Serialize;

use crate::imbalance::Imbalance;
use crate::{Profile, Query};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Split {
    pub name: String,
    pub total: i64,
    /// In the order of [`Parallelism::activities`].
    pub values: [i64; ACTIVITIES.len()],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Parallelism<'p> {
    pub metric: &'p str,
    pub unit: Unit,
    pub activities: [&'static str; ACTIVITIES.len()],
    /// The costliest first. Empty without OpenMP.
    pub regions: Vec<Split>,
    /// Those that work most first, since the others wait for them.
    pub ranks: Vec<Split>,
    pub imbalances: Vec<Imbalance<'p>>,
}

impl Profile {
    /// Of `wall` if the query asks for it, and else of `cpu`. None for a program that uses neither OpenMP nor MPI.
    pub fn parallelism(&self, query: &Query, top: usize) -> Option<Parallelism<'_>> {
        self.attributes.iter().find(|set| set.contains_key(ACTIVITY))?;
        let wall = self.select(query).ok().filter(|selection| selection.metric == metric::WALL);
        let selection = wall.or_else(|| self.select(&query.with_metric(metric::CPU)).ok())?;
        let (mut regions, mut ranks) = (BTreeMap::<&str, Split>::new(), BTreeMap::<i64, Split>::new());
        for (context, value) in selection.by_context().filter(|&(_, value)| value != 0) {
            let activity = ACTIVITIES.iter().position(|&it| Some(it) == self.attribute(context, ACTIVITY)).unwrap_or(0);
            let region = self.attribute(context, REGION).unwrap_or(SERIAL);
            let rank = self.track(context).rank.map(|rank| ranks.entry(rank).or_insert_with(|| named(rank)));
            for split in rank.into_iter().chain([regions.entry(region).or_insert_with(|| named(region))]) {
                split.total += value;
                split.values[activity] += value;
            }
        }
        let has_regions = regions.keys().any(|&region| region != SERIAL);
        let mut regions: Vec<_> = regions.into_values().filter(|_| has_regions || ranks.is_empty()).collect();
        let mut ranks: Vec<_> = ranks.into_values().collect();
        regions.sort_by_key(|region| -region.total);
        ranks.sort_by_key(|rank| -rank.values[0]);
        regions.truncate(top);
        ranks.truncate(top);
        let imbalances = selection.imbalances().into_iter().take(top).collect();
        Some(Parallelism {
            metric: selection.metric,
            unit: selection.unit,
            activities: ACTIVITIES,
            regions,
            ranks,
            imbalances,
        })
    }
}

fn named(name: impl ToString) -> Split {
    Split { name: name.to_string(), ..Split::default() }
}
