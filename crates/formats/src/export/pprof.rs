//! pprof's `profile.proto`, gzipped.

use std::io::{self, Write};

use ascribe_model::{Unit, metric};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::{Export, LabelledSum, Table};

/// Messages that follow each other read as one, so the samples are written one by one.
pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (selection, paths) = (export.selection, export.paths_with_lines());
    let (profile, (axes, keys)) = (selection.profile, export.label_axes());
    let mut out = io::BufWriter::new(GzEncoder::new(out, Compression::default()));
    let (mut strings, mut locations) = (Table::from_one(), Table::from_one());
    let mut value_type = |name, unit: Unit| ValueType { name: strings.index(name), unit: strings.index(unit.as_str()) };
    let (counts, values) = (value_type(metric::SAMPLES, Unit::Count), value_type(selection.metric, selection.unit));
    let mut head = Profile {
        sample_type: vec![values.clone()],
        time_nanos: profile.origin.max(selection.window.from),
        duration_nanos: profile.span.map_or(0, |span| span.intersect(selection.window).length()),
        comment: strings.index(export.title),
        default_sample_type: strings.index(selection.metric),
        ..Profile::default()
    };
    let has_counts = matches!(selection.metric, metric::CPU | metric::WALL);
    if has_counts {
        head.sample_type.insert(0, counts);
        head.period_type = Some(values);
        head.period = profile.runs.first().map_or(0, |run| run.interval);
    }
    out.write_all(&head.encode_to_vec())?;

    for LabelledSum { end, labels, value, samples } in export.labelled_sums(&paths, &axes) {
        let label = |(axis, text): (usize, _)| Label { key: strings.index(&*keys[axis]), text: strings.index(text) };
        let label = labels.into_iter().map(label).collect();
        let location_id = paths.upwards(end).map(|node| locations.index(paths.nodes[node as usize].1)).collect();
        let sample = Sample { location_id, label, value: if has_counts { vec![samples, value] } else { vec![value] } };
        out.write_all(&Profile { sample: vec![sample], ..Profile::default() }.encode_to_vec())?;
    }

    let (mut tail, mut functions, mut mappings) = (Profile::default(), Table::from_one(), Table::from_one());
    // pprof takes the first mapping for the program's.
    mappings.index(export.title.split(' ').next().unwrap_or(export.title));
    for (id, &label) in (0..).zip(&locations.items).skip(1) {
        let label = profile.labels.get(label);
        let line = Line { function_id: functions.index((label.name, label.file)), line: label.line };
        tail.location.push(Location { id, mapping_id: mappings.index(label.module), line: Some(line) });
    }
    for (id, &module) in (0..).zip(&mappings.items).skip(1) {
        // With all of these, pprof looks for no binary.
        let [has_functions, has_filenames, has_line_numbers, has_inline_frames] = [true; 4];
        let filename = strings.index(module);
        tail.mapping.push(Mapping { id, filename, has_functions, has_filenames, has_line_numbers, has_inline_frames });
    }
    for (id, &(name, file)) in (0..).zip(&functions.items).skip(1) {
        tail.function.push(Function { id, name: strings.index(name), filename: strings.index(file) });
    }
    tail.string_table = strings.items.into_iter().map(String::from).collect();
    out.write_all(&tail.encode_to_vec())?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
}

// The fields that are written. An index is encoded alike as `uint32` and as the schema's wider types.

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
    #[prost(uint32, tag = "13")]
    comment: u32,
    #[prost(uint32, tag = "14")]
    default_sample_type: u32,
}

#[derive(Clone, Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    name: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

#[derive(Message)]
struct Sample {
    #[prost(uint32, repeated, tag = "1")]
    location_id: Vec<u32>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint32, tag = "1")]
    key: u32,
    #[prost(uint32, tag = "2")]
    text: u32,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "5")]
    filename: u32,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    has_inline_frames: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    mapping_id: u32,
    #[prost(message, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint32, tag = "1")]
    function_id: u32,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    name: u32,
    #[prost(uint32, tag = "4")]
    filename: u32,
}
