//! OpenTelemetry's `ProfilesData` of `profiles/v1development`, which is also the body of an export request.
//! The numbers in this file are those of its fields.

use std::io::{self, Write};

use super::{Export, Table};
use crate::protobuf::Message;

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (selection, paths) = (export.selection, export.paths_with_lines());
    let (profile, new) = (selection.profile, Message::default);
    let mut strings = Table::from_one();
    let [mut mappings, mut locations, mut functions, mut stacks] = [(); 4].map(|()| Table::<Message>::from_one());
    let mut location_of = vec![None; profile.labels.count()];
    let sample_type =
        new().number(1, strings.index(selection.metric)).number(2, strings.index(selection.unit.as_str()));
    let mut measured = new().bytes(1, sample_type);
    for (end, (value, _)) in (0..).zip(paths.own()).filter(|(_, (value, _))| *value != 0) {
        let stack = paths.upwards(end).map(|node| paths.nodes[node as usize].1).map(|id| {
            *location_of[id.index()].get_or_insert_with(|| {
                let label = profile.labels.get(id);
                let function = new().number(1, strings.index(label.name)).number(3, strings.index(label.file));
                let line = new().number(1, functions.index(function)).number(2, label.line);
                let mapping = mappings.index(new().number(4, strings.index(label.module)));
                locations.index(new().number(1, mapping).bytes(3, line)).into()
            })
        });
        let stack = new().packed(1, stack);
        measured = measured.bytes(2, new().number(1, stacks.index(stack)).packed(4, [value]));
    }
    let duration = profile.span.map_or(0, |span| span.intersect(selection.window).length());
    measured = measured.fixed(3, profile.origin.max(selection.window.from)).number(4, duration);

    // Only what holds for all of the recordings describes the resource.
    let pairs = profile.runs.iter().map(|run| {
        let labels = run.labels.iter().map(|(key, value)| (key.as_str(), value));
        labels.chain((!run.host.is_empty()).then_some(("host.name", &run.host))).collect::<Vec<_>>()
    });
    let shared = pairs.reduce(|shared, own| shared.into_iter().filter(|pair| own.contains(pair)).collect());
    let attribute = |(key, value)| new().bytes(1, key).bytes(2, new().bytes(1, value));
    let resource = shared.into_iter().flatten().fold(new(), |resource, pair| resource.bytes(1, attribute(pair)));
    let scope = new().bytes(1, new().bytes(1, "ascribe").bytes(2, env!("CARGO_PKG_VERSION"))).bytes(2, measured);

    let (links, attributes) = (Table::from_one(), Table::from_one());
    let tables = [(1, mappings), (2, locations), (3, functions), (4, links), (6, attributes), (7, stacks)];
    let dictionary = tables.iter().fold(new(), |dictionary, (field, table)| {
        table.items.iter().fold(dictionary, |dictionary, item| dictionary.bytes(*field, item))
    });
    let dictionary = strings.items.iter().fold(dictionary, |dictionary, string| dictionary.bytes(5, string));
    out.write_all(&new().bytes(1, new().bytes(1, resource).bytes(2, scope)).bytes(2, dictionary).0)
}
