//! speedscope's own format, with a sampled profile for each thread.

use std::io::{self, Write};

use ascribe_model::Unit;
use serde::Serialize;
use serde_json::json;

use super::{Export, Table, refuse_negative};

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (selection, paths) = (export.selection, export.selection.paths(export.by));
    refuse_negative(&paths)?;
    let mut labels = Table::new();
    let frame_of: Vec<_> = paths.nodes[1..].iter().map(|&(_, label)| labels.index(label)).collect();
    let frames = labels.items.iter().map(|&label| selection.profile.labels.get(label));
    let frames: Vec<_> = frames
        .map(|it| Frame { name: it.name, file: it.file, line: Some(it.line).filter(|&line| line != 0) })
        .collect();
    // Written piece by piece, since the stacks of a long run are far larger as JSON values than as text.
    write!(out, r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"ascribe","#)?;
    write!(out, r#""name":{},"shared":{},"profiles":["#, json!(export.title), json!({ "frames": frames }))?;
    for (index, (track, mut amounts)) in export.threads(&paths).into_iter().enumerate() {
        amounts.dedup_by(|next, kept| {
            let is_same = next.node == kept.node;
            if is_same {
                (kept.value, kept.samples) = (kept.value + next.value, kept.samples + next.samples);
            }
            is_same
        });
        let (weights, samples): (Vec<_>, Vec<_>) = amounts.iter().map(|amount| (amount.value, amount.samples)).unzip();
        let unit =
            if matches!(selection.unit, Unit::Nanoseconds | Unit::Bytes) { selection.unit.as_str() } else { "none" };
        let head = json!({
            "type": "sampled", "name": export.thread_name(track), "unit": unit,
            "startValue": 0, "endValue": weights.iter().sum::<i64>(), "weights": weights,
            "metric": { "name": selection.metric, "unit": selection.unit, "samples": samples },
        })
        .to_string();
        write!(out, r#"{}{},"samples":["#, if index > 0 { "," } else { "" }, &head[..head.len() - 1])?;
        for (index, amount) in amounts.iter().enumerate() {
            let mut stack: Vec<_> = paths.upwards(amount.node).map(|node| frame_of[node as usize - 1]).collect();
            stack.reverse();
            out.write_all(if index > 0 { b"," } else { b"" })?;
            serde_json::to_writer(&mut *out, &stack)?;
        }
        write!(out, "]}}")?;
    }
    writeln!(out, "]}}")
}
