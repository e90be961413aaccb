//! Where in a variable its cost lies, over time and for each thread.

use ascribe_model::access::{self, PARTS};
use serde::Serialize;

use super::usage::Usage;
use super::{Place, ThreadShare};
use crate::profile::Context;
use crate::timeline::Buckets;
use crate::{Profile, Selection};

/// The most threads that are drawn.
const THREADS: usize = 64;

/// Of the costliest variable in a selection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Positions<'p> {
    /// As [`super::Variable::path`].
    pub path: Vec<Place<'p>>,
    /// For each part, its buckets.
    pub over_time: Vec<Vec<i64>>,
    pub threads: Vec<ThreadShare<'p>>,
}

impl Profile {
    pub(super) fn part(&self, context: &Context) -> Option<usize> {
        self.attribute(context, access::PART)?.parse().ok().filter(|&part| part < PARTS)
    }
}

impl<'p> Selection<'p> {
    /// Meant for a selection of one variable.
    pub fn positions(&self, buckets: Buckets) -> Positions<'p> {
        let (profile, mut over_time) = (self.profile, vec![buckets.zeros(); PARTS]);
        let parts: Vec<_> = profile.contexts.iter().map(|context| profile.part(context)).collect();
        for (row, _) in self.rows() {
            if let Some(part) = parts[row.context as usize] {
                buckets.spread(&row, self.window, &mut over_time[part]);
            }
        }
        let usage: Usage = self.usages().into_iter().next().map(|(_, usage)| usage).unwrap_or_default();
        let path = usage.contexts.first().map(|(context, _)| profile.places(context.data)).unwrap_or_default();
        Positions { path, over_time, threads: usage.threads(profile, THREADS) }
    }
}
