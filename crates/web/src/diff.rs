//! The profile in the viewer, compared with an earlier one.

use std::collections::BTreeSet;

use ascribe_query::diff::{Basis, Diff, Side};
use ascribe_query::{Axis, Limits, Profile, Query, QueryError, QueryText, pattern};
use serde_json::{Value, json};

/// Deep enough to zoom in some way, since the page does that by itself.
const TREE: Limits = Limits { min_share: 0.0002, max_rows: 6_000 };
const MAX_NAMES: usize = 1_000;

/// What `--base` names.
pub struct Base {
    pub title: String,
    /// One for each run.
    pub before: Vec<Profile>,
    /// The runs of the profile itself, if it has several.
    pub after: Vec<Profile>,
}

impl Base {
    pub(crate) fn answer(&self, profile: &Profile, query: &Query, normalise: bool) -> Result<Value, QueryError> {
        let query = with_threads_by_name(profile, &query.with_metric(profile.select(query)?.metric))?;
        let mut diff = Diff::new(&query, if normalise { Basis::Normalised } else { Basis::Absolute });
        let after = if self.after.is_empty() { std::slice::from_ref(profile) } else { &self.after };
        for run in &self.before {
            diff.add(Side::Before, run).map_err(|error| match error {
                QueryError::Metric { name, present } => {
                    QueryError::BaseMetric { title: self.title.clone(), name, present }
                }
                error => error,
            })?;
        }
        for run in after {
            diff.add(Side::After, run)?;
        }
        Ok(diff.compare().map_or(Value::Null, |comparison| {
            let names: Vec<_> = comparison.names().into_iter().take(MAX_NAMES).collect();
            json!({ "summary": comparison.summary, "tree": comparison.tree(TREE), "names": names, "fixed": false })
        }))
    }

    /// For an exported file: each metric that both sides have, on the query's axes and by operator.
    pub(crate) fn answers(&self, profile: &Profile, query: &Query) -> Result<Vec<Value>, QueryError> {
        let mut groupings = vec![query.by.clone()];
        // The table of changes ends its paths in the code, where self time is.
        let up_to_code = query.by.iter().position(Axis::is_call_stack).map(|level| query.by[..=level].to_vec());
        let by_operator = profile.axes().contains(&Axis::Operator).then(|| vec![Axis::Operator]);
        for by in [up_to_code, by_operator].into_iter().flatten() {
            if !groupings.contains(&by) {
                groupings.push(by);
            }
        }
        // Its failure is the user's to know, unlike that of the other metrics.
        self.answer(profile, query, false)?;
        let mut answers = Vec::new();
        for (metric, by) in
            profile.metrics().into_iter().flat_map(|metric| groupings.iter().map(move |by| (metric, by)))
        {
            let by: Vec<_> = by.iter().map(Axis::to_string).collect();
            let query = Query::parse(QueryText { metric: Some(metric.into()), by: by.clone(), ..query.text.clone() })?;
            let both = [false, true].into_iter().filter_map(|normalise| self.answer(profile, &query, normalise).ok());
            answers.extend(both.map(|answer| json!({ "by": by, "answer": answer })));
        }
        Ok(answers)
    }
}

/// A thread has another id in each run, so the threads that were picked by id are compared by their names.
fn with_threads_by_name(profile: &Profile, query: &Query) -> Result<Query, QueryError> {
    let mut text = query.text.clone();
    for condition in &mut text.conditions {
        let Some(ids) = condition.strip_prefix("tid=") else { continue };
        let ids = pattern("--where", ids)?;
        let picked = profile.tracks().filter(|track| ids.is_match(&track.tid.to_string()));
        let names: BTreeSet<_> = picked.map(|track| regex::escape(&track.name)).collect();
        *condition = format!("thread=^({})$", Vec::from_iter(names).join("|"));
    }
    Query::parse(text)
}
