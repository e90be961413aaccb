//! OpenTelemetry's `ProfilesData` of `profiles/v1development`, which is also the body of an export request.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ascribe_model::{RunInfo, metric};
use ascribe_query::Axis;
use prost::Message;

use super::{Export, LabelledSum, Table};

/// What each sample says beside its labels.
const SAMPLE_AXES: [(Axis, &str); 4] =
    [(Axis::Thread, "thread.name"), (Axis::Process, "process"), (Axis::State, "state"), (Axis::Class, "class")];

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&encode(std::slice::from_ref(export), &BTreeMap::new()))
}

/// One profile for each export, all of which are of the same recordings. `attributes` are added to the resource's.
pub fn encode(exports: &[Export], attributes: &BTreeMap<String, String>) -> Vec<u8> {
    let Some(first) = exports.first() else { return Vec::new() };
    let mut resource = attributes.clone();
    resource.extend(shared_attributes(&first.selection.profile.runs));
    let mut tables = Tables::new();
    let profiles = exports.iter().map(|export| tables.profile(export, &resource)).collect();
    let scope = Scope { name: "ascribe".into(), version: env!("CARGO_PKG_VERSION").into() };
    let attribute = |(key, text)| KeyValue { key, value: Some(AnyValue { text: Some(text) }) };
    let resource_profiles = Some(ResourceProfiles {
        resource: Some(Resource { attributes: resource.into_iter().map(attribute).collect() }),
        scope_profiles: Some(ScopeProfiles { scope: Some(scope), profiles }),
    });
    ProfilesData { resource_profiles, dictionary: Some(tables.into_dictionary()) }.encode_to_vec()
}

/// Of a receiver's answer: how many profiles it has rejected, and what it says.
pub fn partial_success(answer: &[u8]) -> Option<(i64, String)> {
    let partial = Answer::decode(answer).ok()?.partial_success?;
    Some((partial.rejected_profiles, partial.error_message))
}

/// Only what holds for all of the recordings.
fn shared_attributes(runs: &[RunInfo]) -> Vec<(String, String)> {
    let pairs = runs.iter().map(|run| {
        let host = Some(("host.name".to_owned(), run.host.clone())).filter(|(_, name)| !name.is_empty());
        Vec::from_iter(host.into_iter().chain(run.labels.clone()))
    });
    pairs.reduce(|shared, own| shared.into_iter().filter(|pair| own.contains(pair)).collect()).unwrap_or_default()
}

struct Tables {
    strings: Table<String>,
    mappings: Table<Mapping>,
    functions: Table<Function>,
    locations: Table<Location>,
    attributes: Table<Attribute>,
    stacks: Table<Stack>,
}

impl Tables {
    fn new() -> Self {
        Self {
            strings: Table::from_one(),
            mappings: Table::from_one(),
            functions: Table::from_one(),
            locations: Table::from_one(),
            attributes: Table::from_one(),
            stacks: Table::from_one(),
        }
    }

    fn string(&mut self, text: &str) -> u32 {
        self.strings.index(text.into())
    }

    fn location(&mut self, label: ascribe_query::Label) -> u32 {
        let function = Function { name: self.string(label.name), filename: self.string(label.file) };
        let mapping = Mapping { filename: self.string(label.module) };
        let line = Line { function: self.functions.index(function), line: label.line };
        self.locations.index(Location { mapping: self.mappings.index(mapping), line: Some(line) })
    }

    fn attribute(&mut self, key: &str, text: &str) -> u32 {
        let attribute = Attribute { key: self.string(key), value: Some(AnyValue { text: Some(text.into()) }) };
        self.attributes.index(attribute)
    }

    fn profile(&mut self, export: &Export, resource: &BTreeMap<String, String>) -> Profile {
        let (selection, paths) = (export.selection, export.paths_with_lines());
        let (profile, (mut axes, mut keys)) = (selection.profile, export.label_axes());
        for (axis, key) in SAMPLE_AXES {
            if !keys.iter().any(|label| label == key) {
                axes.push(axis);
                keys.push(key.into());
            }
        }
        let (mut location_of, mut samples) = (vec![None; profile.labels.count()], Vec::new());
        for LabelledSum { end, mut labels, value, .. } in export.labelled_sums(&paths, &axes) {
            let frames = paths.upwards(end).map(|node| paths.nodes[node as usize].1);
            let location = |id: ascribe_query::LabelId| {
                *location_of[id.index()].get_or_insert_with(|| self.location(profile.labels.get(id)))
            };
            let stack = Stack { locations: frames.map(location).collect() };
            labels.retain(|&(axis, text)| resource.get(&keys[axis]).is_none_or(|shared| shared != text));
            let attributes = labels.into_iter().map(|(axis, text)| self.attribute(&keys[axis], text)).collect();
            samples.push(Sample { stack: self.stacks.index(stack), attributes, values: vec![value] });
        }
        let sample_type = ValueType { name: self.string(selection.metric), unit: self.string(selection.unit.as_str()) };
        let is_timed = matches!(selection.metric, metric::CPU | metric::WALL);
        Profile {
            period_type: Some(sample_type.clone()),
            period: profile.runs.first().filter(|_| is_timed).map_or(1, |run| run.interval),
            sample_type: Some(sample_type),
            samples,
            time_unix_nano: profile.origin.max(selection.window.from),
            duration_nano: profile.span.map_or(0, |span| span.intersect(selection.window).length()),
        }
    }

    fn into_dictionary(self) -> Dictionary {
        Dictionary {
            mappings: self.mappings.items,
            locations: self.locations.items,
            functions: self.functions.items,
            links: vec![()],
            strings: self.strings.items,
            attributes: self.attributes.items,
            stacks: self.stacks.items,
        }
    }
}

#[derive(Message)]
struct Answer {
    #[prost(message, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_profiles: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

// The fields that are written. One message is encoded as a list of one is, and an index as the schema's `int32` is.

#[derive(Message)]
struct ProfilesData {
    #[prost(message, tag = "1")]
    resource_profiles: Option<ResourceProfiles>,
    #[prost(message, tag = "2")]
    dictionary: Option<Dictionary>,
}

#[derive(Message)]
struct ResourceProfiles {
    #[prost(message, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, tag = "2")]
    scope_profiles: Option<ScopeProfiles>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Attribute {
    #[prost(uint32, tag = "1")]
    key: u32,
    #[prost(message, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
}

#[derive(Message)]
struct ScopeProfiles {
    #[prost(message, tag = "1")]
    scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    profiles: Vec<Profile>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
struct Profile {
    #[prost(message, tag = "1")]
    sample_type: Option<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(sfixed64, tag = "3")]
    time_unix_nano: i64,
    #[prost(int64, tag = "4")]
    duration_nano: i64,
    #[prost(message, tag = "5")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "6")]
    period: i64,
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
    #[prost(uint32, tag = "1")]
    stack: u32,
    #[prost(uint32, repeated, tag = "2")]
    attributes: Vec<u32>,
    #[prost(int64, repeated, tag = "4")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Dictionary {
    #[prost(message, repeated, tag = "1")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "2")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "3")]
    functions: Vec<Function>,
    #[prost(message, repeated, tag = "4")]
    links: Vec<()>,
    #[prost(string, repeated, tag = "5")]
    strings: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    attributes: Vec<Attribute>,
    #[prost(message, repeated, tag = "7")]
    stacks: Vec<Stack>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Mapping {
    #[prost(uint32, tag = "4")]
    filename: u32,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Location {
    #[prost(uint32, tag = "1")]
    mapping: u32,
    #[prost(message, tag = "3")]
    line: Option<Line>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Line {
    #[prost(uint32, tag = "1")]
    function: u32,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Function {
    #[prost(uint32, tag = "1")]
    name: u32,
    #[prost(uint32, tag = "3")]
    filename: u32,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
struct Stack {
    #[prost(uint32, repeated, tag = "1")]
    locations: Vec<u32>,
}
