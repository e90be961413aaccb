//! The profile in the viewer, compared with an earlier one.

use ascribe_query::diff::{Basis, Diff, Side};
use ascribe_query::{Axis, Limits, Profile, Query, QueryError, QueryText};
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
        let query = query.with_metric(profile.select(query)?.metric);
        let mut diff = Diff::new(&query, if normalise { Basis::Normalised } else { Basis::Absolute });
        let after = if self.after.is_empty() { std::slice::from_ref(profile) } else { &self.after };
        self.before.iter().try_for_each(|run| diff.add(Side::Before, run))?;
        after.iter().try_for_each(|run| diff.add(Side::After, run))?;
        Ok(diff.compare().map_or(Value::Null, |comparison| {
            let names: Vec<_> = comparison.names().into_iter().take(MAX_NAMES).collect();
            json!({ "summary": comparison.summary, "tree": comparison.tree(TREE), "names": names, "fixed": false })
        }))
    }

    /// For an exported file: each metric that both sides have, on the query's axes and by operator.
    pub(crate) fn answers(&self, profile: &Profile, query: &Query) -> Result<Vec<Value>, QueryError> {
        let mut groupings = vec![query.by.clone()];
        if profile.axes().contains(&Axis::Operator) && query.by != [Axis::Operator] {
            groupings.push(vec![Axis::Operator]);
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
