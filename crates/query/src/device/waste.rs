//! Commands that the recorder has found to be needless.

use std::collections::BTreeMap;

use ascribe_model::device::waste;
use ascribe_model::{Attributes, Unit, marker, metric};
use serde::Serialize;

use super::sites::{Sites, path_text};
use super::summary::add;
use super::{Scope, buffers, showing};
use crate::amount::{count, duration, human, share};
use crate::findings::Finding;
use crate::{Axis, Key, QueryText};

const FINDINGS_OF_A_KIND: usize = 3;
/// Frameworks send a few bytes of arguments again with each launch, which their users cannot change.
const LARGEST_ARGUMENTS: i64 = 64;
const LEAST_SHARE_OF_BYTES: f64 = 0.01;

#[derive(Serialize)]
pub struct Waste<'p> {
    pub kind: &'p str,
    pub path: Vec<String>,
    /// Its name, and where it was allocated.
    pub buffer: Option<String>,
    #[serde(skip)]
    leaf: Option<&'p str>,
    pub count: i64,
    pub bytes: Option<i64>,
    pub time: Option<i64>,
}

/// The most bytes first, since a small copy's time is mostly that of waiting for the queue.
pub(super) fn table<'p>(scope: Scope<'p, '_>) -> Vec<Waste<'p>> {
    let (profile, mut sites, mut table) = (scope.profile, Sites::new(scope.profile, Axis::Line), BTreeMap::new());
    let kind_of = |key| if let Key::Label(label) = key { profile.labels.get(label).name } else { marker::UNKNOWN };
    let kinds: Vec<_> = profile.context_keys(&Axis::Attribute(Attributes::WASTE)).map(kind_of).collect();
    for metric in [metric::TRANSFERS, metric::TRANSFER_BYTES, metric::TRANSFER_TIME, metric::COMPILE_TIME] {
        scope.visit(&[metric], |item| {
            let kind = kinds[item.context as usize];
            if kind == marker::UNKNOWN {
                return;
            }
            let site = sites.of(item.code);
            let buffer = buffers::identify(scope, item.context, &mut sites);
            let row = table.entry((kind, site, buffer)).or_insert_with(|| {
                let buffer = buffer.map(|(name, site)| format!("`{name}`, allocated in {}", sites.text(site)));
                Waste {
                    kind,
                    path: sites.frames(site),
                    buffer,
                    leaf: sites.leaf(site),
                    count: 0,
                    bytes: None,
                    time: None,
                }
            });
            row.count += i64::from([metric::TRANSFERS, metric::COMPILE_TIME].contains(&metric));
            match metric {
                metric::TRANSFERS => {}
                metric::TRANSFER_BYTES => add(&mut row.bytes, item.value),
                _ => add(&mut row.time, item.value),
            }
        });
    }
    let mut table: Vec<_> = table.into_values().collect();
    table.sort_by_key(|row| std::cmp::Reverse((row.bytes, row.time)));
    table
}

pub(super) fn findings(scope: Scope) -> Vec<Finding> {
    let table = table(scope);
    let copied = scope.select(metric::TRANSFER_BYTES).map_or(0, |selection| selection.sums().kept);
    let is_notable = move |row: &&Waste| {
        row.bytes
            .is_none_or(|bytes| bytes > LARGEST_ARGUMENTS * row.count || share(bytes, copied) >= LEAST_SHARE_OF_BYTES)
    };
    let of_kind = |kind| {
        table.iter().filter(move |row| row.kind == kind).filter(is_notable).take(FINDINGS_OF_A_KIND).map(finding)
    };
    [waste::UNCHANGED, waste::LIKELY_UNCHANGED, waste::ROUND_TRIP, waste::RECOMPILE]
        .into_iter()
        .flat_map(of_kind)
        .collect()
}

fn finding(row: &Waste) -> Finding {
    let times = if row.count == 1 { "once".into() } else { format!("{} times", count(row.count)) };
    let (path, bytes) = (path_text(&row.path), human(row.bytes.unwrap_or(0), Unit::Bytes));
    let (rule, sentence, remedy) = match row.kind {
        waste::UNCHANGED => (
            "unchanged-upload",
            format!(
                "Unchanged data is uploaded again: {times}, {bytes} in all, {path} sent bytes that the device already held."
            ),
            "Uploading only what has changed",
        ),
        waste::LIKELY_UNCHANGED => (
            "likely-unchanged-upload",
            format!(
                "Unchanged data is likely uploaded again: {times}, {bytes} in all, {path} sent the same bytes as before."
            ),
            "If no kernel writes to them, uploading them once",
        ),
        waste::ROUND_TRIP => (
            "round-trip",
            format!(
                "Data makes round trips: {times}, {bytes} in all, {path} uploaded bytes that had just been downloaded."
            ),
            "Besides any download that it spares, leaving them on the device",
        ),
        _ => (
            "recompile",
            format!("The same source is compiled again: {times}, {path} built a program that had been built before."),
            "Keeping the first program",
        ),
    };
    let saving = row.time.map_or("a time that was not measured".into(), |time| format!("at most {}", duration(time)));
    let metric = if row.kind == waste::RECOMPILE { metric::COMPILE_TIME } else { metric::TRANSFER_BYTES };
    Finding {
        rule,
        sentence: row.buffer.as_ref().map_or(sentence.clone(), |buffer| format!("{sentence} The buffer is {buffer}.")),
        saving: row.time.unwrap_or(0),
        advice: format!("{remedy} saves {saving}."),
        view: "flame",
        query: QueryText { conditions: vec![format!("waste=^{}$", row.kind)], ..showing(metric, row.leaf) },
    }
}
