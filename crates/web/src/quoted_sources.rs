//! The source files that an exported page carries.

use std::collections::{BTreeMap, BTreeSet};

use ascribe_query::amount::share;
use ascribe_query::{Axis, Profile, Recursion, Selection};

use crate::Sources;
use crate::sources::Found;

/// Before compression. The costliest files are whole, and of the others only the lines near a cost are kept.
const WHOLE_FILES_BYTES: usize = 1_500_000;
const LINES_AROUND: u32 = 6;

#[derive(Default)]
struct Usage {
    /// The sum of its shares of each metric's self cost.
    weight: f64,
    lines: BTreeSet<u32>,
}

#[derive(Default)]
pub(crate) struct QuotedSources<'p>(BTreeMap<&'p str, Usage>);

impl<'p> QuotedSources<'p> {
    pub fn add(&mut self, selection: &Selection<'p>) {
        let (labels, tree) = (&selection.profile.labels, selection.tree(&[Axis::Line], Recursion::Keep));
        for (label, cost) in tree.costs(labels) {
            let place = labels.get(label);
            let usage = self.0.entry(place.file).or_default();
            usage.weight += share(cost.own, tree.total());
            usage.lines.insert(place.line);
        }
    }

    pub fn read(self, profile: &Profile, sources: &Sources) -> BTreeMap<&'p str, Found> {
        let mut files = Vec::from_iter(self.0);
        files.sort_by(|a, b| b.1.weight.total_cmp(&a.1.weight));
        let (mut room, mut quoted) = (WHOLE_FILES_BYTES, BTreeMap::new());
        for (file, usage) in files {
            let Some(Found { text, .. }) = sources.find_for(profile, file) else { continue };
            // Where the exporter keeps it is of no use to the reader.
            let found = match room.checked_sub(text.len()) {
                Some(left) => {
                    room = left;
                    Found { path: file.into(), text }
                }
                None => {
                    Found { path: format!("{file} (only the lines near a cost)"), text: excerpt(&text, &usage.lines) }
                }
            };
            quoted.insert(file, found);
        }
        quoted
    }
}

/// The other lines are left empty, so that each keeps its number.
fn excerpt(text: &str, lines: &BTreeSet<u32>) -> String {
    let mut kept = String::new();
    for (number, line) in (1_u32..).zip(text.lines()) {
        if lines.range(number.saturating_sub(LINES_AROUND).max(1)..=number + LINES_AROUND).next().is_some() {
            kept.push_str(line);
        }
        kept.push('\n');
    }
    kept
}
