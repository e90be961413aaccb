//! pprof's `profile.proto`, gzipped. The numbers in this file are those of its fields.

use std::io::{self, Write};

use ascribe_model::{Unit, metric};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Export, Table};
use crate::protobuf::Message;

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (selection, paths) = (export.selection, export.paths_with_lines());
    let (profile, new) = (selection.profile, Message::default);
    let mut out = io::BufWriter::new(GzEncoder::new(out, Compression::default()));
    let (mut strings, mut locations) = (Table::from_one(), Table::from_one());
    let mut value_type =
        |name, unit: Unit| new().number(1, strings.index(name)).number(2, strings.index(unit.as_str()));
    let (counts, values) = (value_type(metric::SAMPLES, Unit::Count), value_type(selection.metric, selection.unit));
    let has_counts = matches!(selection.metric, metric::CPU | metric::WALL);
    let mut head = if has_counts { new().bytes(1, counts).bytes(1, &values) } else { new().bytes(1, &values) };
    if has_counts {
        head = head.bytes(11, &values).number(12, profile.runs.first().map_or(0, |run| run.interval));
    }
    let duration = profile.span.map_or(0, |span| span.intersect(selection.window).length());
    head = head.number(9, profile.origin.max(selection.window.from)).number(10, duration);
    out.write_all(&head.number(13, strings.index(export.title)).number(14, strings.index(selection.metric)).0)?;

    for (end, (value, samples)) in (0..).zip(paths.own()).filter(|(_, (value, _))| *value != 0) {
        let stack = paths.upwards(end).map(|node| locations.index(paths.nodes[node as usize].1).into());
        let sample = new().packed(1, stack).packed(2, has_counts.then_some(samples).into_iter().chain([value]));
        out.write_all(&new().bytes(2, sample).0)?;
    }
    let (mut functions, mut mappings) = (Table::from_one(), Table::from_one());
    // pprof takes the first mapping for the program's.
    mappings.index(export.title.split(' ').next().unwrap_or(export.title));
    for (id, &label) in (0_u32..).zip(&locations.items).skip(1) {
        let label = profile.labels.get(label);
        let line = new().number(1, functions.index((label.name, label.file))).number(2, label.line);
        let location = new().number(1, id).number(2, mappings.index(label.module)).bytes(4, line);
        out.write_all(&new().bytes(4, location).0)?;
    }
    for (id, &module) in (0_u32..).zip(&mappings.items).skip(1) {
        // It has functions, files, lines and inlined frames already, so pprof looks for no binary.
        let mapping =
            (7..=10).fold(new().number(1, id).number(5, strings.index(module)), |it, flag| it.number(flag, 1));
        out.write_all(&new().bytes(3, mapping).0)?;
    }
    for (id, &(name, file)) in (0_u32..).zip(&functions.items).skip(1) {
        let function = new().number(1, id).number(2, strings.index(name)).number(4, strings.index(file));
        out.write_all(&new().bytes(5, function).0)?;
    }
    strings.items.iter().try_for_each(|string| out.write_all(&new().bytes(6, string).0))?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
}
