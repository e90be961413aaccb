//! A table for spreadsheets: the self and total of each name on the last axis, within each value of the others.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use ascribe_query::text::printable;
use ascribe_query::{Axis, Cost, LabelId};
use rustc_hash::FxHashMap;

use super::{Export, Table};

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let text = format!("{guard}{}", printable(text));
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

pub fn write(export: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (selection, labels) = (export.selection, &export.selection.profile.labels);
    // Each lists the same events in the same order.
    let levels: Vec<_> = export.by.iter().map(|axis| selection.paths(std::slice::from_ref(axis))).collect();
    let Some((last, outer)) = levels.split_last() else { return Ok(()) };
    let (mut groups, mut sums) = (Table::new(), FxHashMap::default());
    for (index, amount) in last.amounts.iter().enumerate() {
        let group = groups.index(outer.iter().map(|level| level.amounts[index].node).collect::<Vec<_>>());
        *sums.entry((group, amount.node)).or_insert(0) += amount.value;
    }
    let mut costs = BTreeMap::<(u32, LabelId), Cost>::new();
    for ((group, end), value) in sums {
        let mut path: Vec<_> = last.upwards(end).map(|node| last.nodes[node as usize].1).collect();
        costs.entry((group, path[0])).or_default().own += value;
        path.sort_unstable();
        path.dedup();
        for label in path {
            costs.entry((group, label)).or_default().total += value;
        }
    }
    let group_cells = groups.items.iter().map(|ends| {
        let cells = outer.iter().zip(ends).map(|(level, &end)| {
            let mut names: Vec<_> =
                level.upwards(end).map(|node| labels.get(level.nodes[node as usize].1).text()).collect();
            names.reverse();
            cell(&names.join(";")) + ","
        });
        cells.collect::<String>()
    });
    let (group_cells, mut rows) = (group_cells.collect::<Vec<_>>(), costs.into_iter().collect::<Vec<_>>());
    rows.sort_by_key(|&((group, label), Cost { own, total })| {
        (Reverse((own, total)), &group_cells[group as usize], labels.get(label).name)
    });
    let axes: Vec<_> = export.by.iter().map(Axis::to_string).map(|axis| cell(&axis)).collect();
    writeln!(out, "{},self,total,metric,unit,module,file", axes.join(","))?;
    let (metric, unit) = (cell(selection.metric), selection.unit.as_str());
    for ((group, label), Cost { own, total }) in rows {
        let label = labels.get(label);
        let [name, module, file] = [&label.text(), label.module, label.file].map(cell);
        writeln!(out, "{}{name},{own},{total},{metric},{unit},{module},{file}", group_cells[group as usize])?;
    }
    Ok(())
}
