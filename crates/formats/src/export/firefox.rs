//! The Firefox Profiler's processed format, in a version that it upgrades as it loads.

use std::io::{self, Write};

use ascribe_model::{SymbolKind, Track, Unit};
use ascribe_query::{Amount, Paths};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::{Export, Table};

const VERSION: u32 = 55;
/// The profiler takes the first grey one for its default.
const CATEGORIES: [(&str, &str); 4] = [("Other", "grey"), ("Java", "blue"), ("Native", "yellow"), ("Kernel", "orange")];

fn category(kind: Option<SymbolKind>) -> usize {
    match kind {
        Some(SymbolKind::Java | SymbolKind::Python | SymbolKind::Jit) => 1,
        Some(SymbolKind::Native | SymbolKind::Stub) => 2,
        Some(SymbolKind::Kernel) => 3,
        _ => 0,
    }
}

fn milliseconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn empty_table(columns: &[&str]) -> Value {
    columns.iter().map(|&column| (column, json!([]))).chain([("length", json!(0))]).collect()
}

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (profile, paths) = (export.selection.profile, export.paths_with_lines());
    let interval = profile.runs.iter().map(|run| run.interval).find(|&interval| interval > 0).map_or(1.0, milliseconds);
    let categories =
        CATEGORIES.map(|(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] }));
    let meta = json!({
        "preprocessedProfileVersion": VERSION, "version": 24, "product": export.title, "importedFrom": "ascribe",
        "interval": interval, "startTime": milliseconds(profile.origin), "categories": categories, "processType": 0,
        "symbolicated": true, "markerSchema": [], "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
    });
    write!(out, r#"{{"meta":{meta},"libs":[],"pages":[],"counters":[],"threads":["#)?;
    let mut ids = FxHashSet::default();
    for (index, (track, amounts)) in export.threads(&paths).into_iter().enumerate() {
        let mut thread = thread(export, &paths, track, &amounts, interval);
        // The profiler wants each id once, and threads of several hosts may share one.
        let is_new = ids.insert(track.tid);
        thread["tid"] = if is_new { track.tid.into() } else { format!("{}.{index}", track.tid).into() };
        out.write_all(if index > 0 { b"," } else { b"" })?;
        serde_json::to_writer(&mut *out, &thread)?;
    }
    writeln!(out, "]}}")
}

fn thread(export: &Export, paths: &Paths, track: &Track, amounts: &[Amount], interval: f64) -> Value {
    let profile = export.selection.profile;
    let (mut stacks, mut frames, mut functions, mut strings) = (Table::new(), Table::new(), Table::new(), Table::new());
    let stack_of = |amount: &Amount| {
        let unknown: Vec<_> =
            paths.upwards(amount.node).take_while(|node| !stacks.indexes.contains_key(node)).collect();
        for node in unknown.into_iter().rev() {
            stacks.index(node);
        }
        stacks.indexes[&amount.node]
    };
    let sample_stacks: Vec<_> = amounts.iter().map(stack_of).collect();
    let links = stacks.items.iter().map(|&node| paths.nodes[node as usize]);
    let (prefixes, stack_frames): (Vec<_>, Vec<_>) =
        links.map(|(parent, label)| (stacks.indexes.get(&parent), frames.index(label))).unzip();
    let labels: Vec<_> = frames.items.iter().map(|&label| profile.labels.get(label)).collect();
    let frame_functions: Vec<_> = labels.iter().map(|label| functions.index((label.name, label.file))).collect();
    let named = functions
        .items
        .iter()
        .map(|&(name, file)| (strings.index(name), (!file.is_empty()).then(|| strings.index(file))));
    let (names, files): (Vec<_>, Vec<_>) = named.unzip();

    let (weight_type, weight): (_, fn(i64) -> Value) = match export.selection.unit {
        Unit::Nanoseconds => ("tracing-ms", |value| milliseconds(value).into()),
        Unit::Bytes => ("bytes", Value::from),
        _ => ("samples", Value::from),
    };
    let time = |(index, amount): (usize, &Amount)| match profile.span {
        Some(_) => milliseconds(amount.time.saturating_sub(profile.origin).max(0)),
        None => index as f64 * interval,
    };
    let per_frame = |value: Value| vec![value; labels.len()];
    let per_function = |value: Value| vec![value; names.len()];
    json!({
        "name": export.thread_name(track), "processName": track.process, "pid": track.pid.to_string(),
        "isMainThread": track.pid == track.tid, "processType": "default", "pausedRanges": [],
        "processStartupTime": 0, "processShutdownTime": null, "registerTime": 0, "unregisterTime": null,
        "samples": {
            "length": amounts.len(), "stack": sample_stacks, "weightType": weight_type,
            "time": amounts.iter().enumerate().map(time).collect::<Vec<_>>(),
            "weight": amounts.iter().map(|amount| weight(amount.value)).collect::<Vec<_>>(),
        },
        "stackTable": { "length": prefixes.len(), "prefix": prefixes, "frame": stack_frames },
        "frameTable": {
            "length": labels.len(), "func": frame_functions, "address": per_frame(json!(-1)),
            "category": labels.iter().map(|label| category(label.kind)).collect::<Vec<_>>(),
            "line": labels.iter().map(|label| Some(label.line).filter(|&line| line != 0)).collect::<Vec<_>>(),
            "subcategory": per_frame(json!(0)), "inlineDepth": per_frame(json!(0)), "innerWindowID": per_frame(json!(0)),
            "nativeSymbol": per_frame(Value::Null), "column": per_frame(Value::Null),
        },
        "funcTable": {
            "length": names.len(), "name": names, "fileName": files, "resource": per_function(json!(-1)),
            "isJS": per_function(json!(false)), "relevantForJS": per_function(json!(false)),
            "lineNumber": per_function(Value::Null), "columnNumber": per_function(Value::Null),
        },
        "markers": empty_table(&["category", "data", "endTime", "name", "phase", "startTime"]),
        "resourceTable": empty_table(&["lib", "name", "host", "type"]),
        "nativeSymbols": empty_table(&["address", "functionSize", "libIndex", "name"]),
        "stringArray": strings.items,
    })
}
