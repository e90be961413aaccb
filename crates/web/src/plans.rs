//! What the plan view shows of a query beside its costs.

use std::collections::BTreeMap;

use ascribe_query::plans::{Stage, Step};
use ascribe_query::{Profile, Selection};
use serde::Serialize;

use crate::about::Range;

/// In an exported file: the costliest queries, and the bytes of their source before compression.
const EXPORTED_QUERIES: usize = 500;
const EXPORTED_BYTES: usize = 20_000_000;

#[derive(Default, Serialize)]
pub(crate) struct Described<'p> {
    range: Option<Range>,
    elapsed: Option<i64>,
    steps: &'p [Step],
    stages: &'p [Stage],
    listings: Vec<Listing<'p>>,
}

#[derive(Serialize)]
struct Listing<'p> {
    file: &'p str,
    text: &'p str,
    /// First line, last line, operator and expression.
    regions: Vec<(i64, i64, &'p str, &'p str)>,
}

pub(crate) fn describe<'p>(profile: &'p Profile, query: &str) -> Described<'p> {
    let Some(shape) = profile.shape(query) else { return Described::default() };
    let listings = shape.regions.chunk_by(|one, other| one.file == other.file).filter_map(|regions| {
        let file = &regions[0].file;
        let regions = regions.iter().map(|it| (it.first, it.last, &*it.operator, &*it.expression)).collect();
        Some(Listing { file, text: profile.listing(file)?, regions })
    });
    let (starts, ends) = (shape.runs.iter().map(|run| run.started), shape.runs.iter().map(|run| run.ended));
    let offset = |time: i64| time.saturating_sub(profile.origin);
    Described {
        range: starts
            .min()
            .zip(ends.max())
            .filter(|_| !shape.is_running())
            .map(|(from, to)| Range { from: offset(from), to: offset(to) }),
        elapsed: shape.elapsed(),
        steps: &shape.steps,
        stages: &shape.stages,
        listings: listings.collect(),
    }
}

/// Only the queries that the selected events belong to.
pub(crate) fn exported<'p>(selection: &Selection<'p>) -> BTreeMap<&'p str, Described<'p>> {
    let mut room = EXPORTED_BYTES;
    let plans = selection.plans().into_iter().take(EXPORTED_QUERIES).map(|plan| {
        let mut described = describe(selection.profile, plan.name);
        described.listings.retain(|listing| room.checked_sub(listing.text.len()).map(|left| room = left).is_some());
        (plan.name, described)
    });
    plans.collect()
}
