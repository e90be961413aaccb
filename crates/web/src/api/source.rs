//! The answers that quote source code.

use std::collections::BTreeMap;

use ascribe_query::timeline::Buckets;
use ascribe_query::{Axis, Query, QueryError, Recursion};
use serde_json::{Value, json};

use super::Viewer;

impl Viewer {
    /// The file is looked up through a frame, so only files that the profile names can be asked for.
    pub(super) fn source(&self, query: &Query, frame: &str, file: Option<&str>) -> Result<Value, QueryError> {
        let labels = &self.profile.labels;
        let tree = self.tree(query, &[Axis::Line], Recursion::Keep)?;
        let costs = tree.costs(labels);
        let places =
            || costs.iter().map(|&(label, _)| (label, labels.get(label))).filter(|(_, place)| place.kind.is_some());
        let own = costs.iter().map(|&(label, cost)| (labels.get(label), cost.total));
        let hottest = own
            .filter(|(place, _)| place.kind.is_some() && place.name == frame)
            .min_by_key(|&(place, total)| (file.is_some_and(|file| file != place.file), place.line == 0, -total));
        let (file, hottest) = hottest.map_or(("", 0), |(place, _)| (place.file, place.line));
        // Several methods may share a line, and a stack that passes it twice counts once.
        let (mut slots, mut slot_of) = (BTreeMap::new(), vec![None; labels.count()]);
        for (label, place) in places().filter(|(_, place)| place.line != 0 && place.file == file) {
            if !file.is_empty() || place.name == frame {
                let next = slots.len();
                slot_of[label.index()] = Some(*slots.entry(place.line).or_insert(next));
            }
        }
        let costs = tree.costs_by(slots.len(), |label| slot_of[label.index()]);
        let lines: Vec<_> = slots.into_iter().map(|(line, slot)| (line, costs[slot].total, costs[slot].own)).collect();
        Ok(
            json!({ "file": file, "hottest": hottest, "lines": lines, "found": self.sources.find_for(&self.profile, file) }),
        )
    }

    pub(super) fn positions(&self, query: &Query, buckets: Buckets) -> Result<Value, QueryError> {
        let positions = self.profile.select(query)?.positions(buckets);
        let mut answer = json!(positions);
        answer["statement"] = json!(positions.path.last().and_then(|named| self.statement(named.file, named.line)));
        Ok(answer)
    }

    fn statement(&self, file: &str, line: u32) -> Option<String> {
        let found = self.sources.find_for(&self.profile, file)?;
        Some(found.text.lines().nth(line.checked_sub(1)? as usize)?.trim().to_owned())
    }
}
