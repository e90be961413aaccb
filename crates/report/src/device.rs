//! The sections on accelerators.

use ascribe_model::Unit;
use ascribe_query::amount::{count, duration, human};
use ascribe_query::device::{Split, Summary, path_text};

use crate::page::Page;
use crate::text::{DIM, PLAIN};

const NOT_MEASURED: &str = "not measured";
/// Narrower than this, a table has only its first columns.
const WIDE: usize = 110;
const FIRST_COLUMNS: usize = 3;

fn amount(value: Option<i64>, unit: Unit) -> String {
    value.map_or(NOT_MEASURED.into(), |value| human(value, unit))
}

fn time(value: Option<i64>) -> String {
    amount(value, Unit::Nanoseconds)
}

/// Each row is its cells, its name and a note. A column that has no measurement is named below the table.
fn table<const N: usize>(page: &mut Page, titles: [&str; N], subject: &str, rows: Vec<([String; N], String, String)>) {
    let shown = if page.width() >= WIDE { N } else { FIRST_COLUMNS.min(N) };
    let (columns, absent): (Vec<_>, Vec<_>) =
        (0..shown).partition(|&at| rows.iter().any(|row| row.0[at] != NOT_MEASURED));
    let width =
        |at: usize| rows.iter().map(|row| row.0[at].chars().count()).max().unwrap_or(0).max(titles[at].len()) + 2;
    let widths: Vec<_> = columns.iter().map(|&at| (at, width(at))).collect();
    let line = |cells: [&str; N]| {
        widths.iter().map(|&(at, width)| format!("{:>width$}", cells[at])).collect::<String>() + "  "
    };
    page.row(&line(titles), subject, "", DIM);
    for (cells, name, note) in &rows {
        page.row(&line(cells.each_ref().map(String::as_str)), name, note, PLAIN);
    }
    if !absent.is_empty() {
        let titles: Vec<_> = absent.iter().map(|&at| titles[at]).collect();
        page.paragraph("  ", &format!("{}: {NOT_MEASURED}", titles.join(", ")), DIM);
    }
}

/// The split and the costliest kernels.
pub(crate) fn brief(page: &mut Page, summary: &Summary) {
    let parts = summary.split.parts().into_iter().filter(|&(_, value)| value != Some(0));
    let waited = summary.wait.map(|wait| format!("; the host waited {}", duration(wait))).unwrap_or_default();
    let parts: Vec<_> = parts.map(|(name, value)| format!("{name} {}", time(value))).collect();
    page.paragraph("", &format!("{}{waited}", parts.join(", ")), PLAIN);
    let has_devices = summary.kernels.iter().any(|kernel| kernel.device != summary.kernels[0].device);
    let rows = summary.kernels.iter().map(|kernel| {
        let of = |measure: fn(ascribe_query::device::Statistics) -> i64| time(kernel.statistics.map(measure));
        let cells = [
            time(kernel.time),
            count(kernel.launches),
            of(|it| it.mean),
            of(|it| it.median),
            of(|it| it.min),
            of(|it| it.max),
            of(|it| it.deviation),
            time(kernel.queued),
            amount(kernel.energy, Unit::Microjoules),
        ];
        let names = [has_devices.then_some(kernel.device), kernel.task, Some(kernel.name)];
        (cells, names.into_iter().flatten().collect::<Vec<_>>().join(" > "), path_text(&kernel.path))
    });
    if !summary.kernels.is_empty() {
        let titles = ["time", "launches", "mean", "median", "min", "max", "deviation", "queued", "energy (estimate)"];
        table(page, titles, "kernel", rows.collect());
    }
}

pub(crate) fn render(page: &mut Page, summary: &Summary) {
    page.heading("Device");
    brief(page, summary);
    if !summary.graphs.is_empty() {
        page.heading("Task graphs");
        let rows = summary.graphs.iter().map(|graph| {
            let Split { kernel, dispatch, copy_in, copy_out, compile, .. } = graph.split;
            let [kernel, copy_in, copy_out, dispatch, compile, elapsed] =
                [kernel, copy_in, copy_out, dispatch, compile, graph.elapsed].map(time);
            let [bytes_in, bytes_out] = [graph.bytes_in, graph.bytes_out].map(|bytes| amount(bytes, Unit::Bytes));
            let executions = graph.executions.map(|it| format!("{} executions", count(it))).unwrap_or_default();
            (
                [kernel, copy_in, copy_out, dispatch, compile, elapsed, bytes_in, bytes_out],
                graph.name.into(),
                executions,
            )
        });
        let titles = ["kernel", "copy in", "copy out", "dispatch", "compile", "elapsed", "bytes in", "bytes out"];
        table(page, titles, "graph", rows.collect());
    }
    if !summary.transfers.is_empty() {
        page.heading("Transfers");
        let rows = summary.transfers.iter().map(|it| {
            let bandwidth = it.bandwidth.map_or(NOT_MEASURED.into(), |rate| format!("{}/s", human(rate, Unit::Bytes)));
            let cells = [
                time(it.time),
                amount(it.count, Unit::Count),
                amount(it.bytes, Unit::Bytes),
                bandwidth,
                time(it.queued),
            ];
            (cells, it.name.into(), it.device.into())
        });
        table(page, ["time", "count", "bytes", "bandwidth", "queued"], "kind", rows.collect());
    }
    if !summary.buffers.is_empty() {
        page.heading("Buffers");
        let rows = summary.buffers.iter().map(|it| {
            let [sent, unchanged, read, size] =
                [it.bytes_in, it.unchanged, it.bytes_out, it.size].map(|bytes| human(bytes, Unit::Bytes));
            ([sent, unchanged, read, time(it.time), count(it.transfers), size], it.name.into(), path_text(&it.path))
        });
        table(page, ["in", "unchanged", "out", "time", "count", "size"], "buffer", rows.collect());
    }
    if let Some(memory) = &summary.memory {
        let bytes = |value| human(value, Unit::Bytes);
        let (peak, live) = (bytes(memory.all.peak), bytes(memory.all.live));
        page.heading(&match memory.is_timed {
            true => format!("Device memory: {peak} at its peak, {live} live at the end"),
            false => format!("Device memory: at least {peak} at its peak"),
        });
        let rows = memory.paths.iter().map(|it| {
            let cells =
                [bytes(it.usage.peak), bytes(it.usage.live), count(it.usage.allocations), bytes(it.usage.allocated)];
            (cells, path_text(&it.path), String::new())
        });
        table(page, ["peak", "live", "allocations", "allocated"], "call path", rows.collect());
    }
    page.heading("Energy and power");
    let rows = summary.power.iter().map(|it| {
        let cells = [human(it.energy, Unit::Microjoules), format!("{:.1} W", it.mean), format!("{:.1} W", it.max)];
        (cells, it.meter.into(), String::new())
    });
    if summary.power.is_empty() {
        page.paragraph("  ", NOT_MEASURED, PLAIN);
    } else {
        table(page, ["energy", "mean", "max"], "meter", rows.collect());
    }
}
