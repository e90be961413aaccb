//! The sections of a report, in order.

use anstyle::{AnsiColor, Style};
use ascribe_model::{Severity, Unit, metric};
use ascribe_query::Window;
use ascribe_query::amount::{count, duration, human, percent, share};
use ascribe_query::calls::PerCall;
use ascribe_query::moment::clock_range;
use ascribe_query::text::command_line;

use crate::call_tree::{self, Item};
use crate::calls::Columns;
use crate::page::Page;
use crate::report::Row;
use crate::{Report, Terminal, calls};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
/// Narrower than this, a table shows shares and no amounts.
pub(crate) const WIDE_TABLE: usize = 72;

/// With `verbose`, the notes on how the profile was made are shown too.
pub fn render(report: &Report, terminal: Terminal, verbose: bool) -> String {
    let mut page = Page::new(terminal);
    quality(&mut page, report, verbose);
    scope(&mut page, report);
    match &report.callers {
        _ if report.total == 0 => page.paragraph("", why_empty(report), PLAIN),
        Some(callers) if callers.is_empty() => page.paragraph("", "No frame matches --callers.", PLAIN),
        Some(callers) => {
            page.heading("Callers (each frame is followed by what called it)");
            tree(&mut page, report, callers, false);
        }
        None => costs(&mut page, report),
    }
    if report.callers.is_none() {
        crate::spans::render(&mut page, report);
        calls::gaps(&mut page, report);
        other_metrics(&mut page, report);
    }
    page.text
}

/// The few lines that end a recording.
pub fn summary(report: &Report, terminal: Terminal) -> String {
    let mut page = Page::new(terminal);
    quality(&mut page, report, false);
    let device = report.device.as_ref().filter(|summary| !summary.kernels.is_empty());
    // The other two tables tell nothing of these metrics.
    let is_about_time = [metric::CPU, metric::WALL].contains(&report.metric);
    if report.total != 0 && (is_about_time || report.variables.is_none() && device.is_none()) {
        let hot = report.methods.iter().take_while(|row| row.own != 0).count();
        table(&mut page, report, &report.methods[..hot], &format!("method ({})", report.metric));
        crate::inlined::section(&mut page, report);
    }
    if let Some(variables) = &report.variables {
        crate::variables::table(&mut page, variables);
    }
    if let Some(summary) = device {
        crate::device::brief(&mut page, summary);
    }
    if let Some(it) = &report.parallel {
        crate::parallel::section(&mut page, it);
    }
    page.text
}

fn quality(page: &mut Page, report: &Report, verbose: bool) {
    page.paragraph("", &report.quality.to_string(), PLAIN);
    for diagnostic in &report.diagnostics {
        let times = if diagnostic.count > 1 { format!(" ({} times)", count(diagnostic.count)) } else { String::new() };
        let text = format!("{}{times}", diagnostic.message);
        match diagnostic.severity {
            Severity::Warning => page.paragraph("warning: ", &text, WARNING),
            Severity::Info if verbose => page.paragraph("note: ", &text, DIM),
            Severity::Info => {}
        }
    }
}

fn scope(page: &mut Page, report: &Report) {
    if let Some(run) = report.runs.first().filter(|run| !run.command.is_empty()) {
        let others = report.runs.len() - 1;
        let note = if others > 0 { format!("and {others} more recordings") } else { String::new() };
        page.row("", &command_line(&run.command), &note, DIM);
    }
    let amount = |value| human(value, report.unit);
    let mut text = format!("{}: {}", report.metric, amount(report.total));
    if let Some(elapsed) = report.elapsed {
        let relation = if metric::LEVELS.contains(&report.metric) { "after" } else { "in" };
        text += &format!(" {relation} {} elapsed", duration(elapsed));
    }
    if report.total != report.keepable {
        let (part, options) = (percent(share(report.total, report.keepable)), command_line(&report.query.options()));
        text += &format!(", {part} of the profile's {} ({options})", amount(report.keepable));
    }
    page.paragraph("", &text, PLAIN);
    let range = report.start.zip(report.elapsed).map(|(from, elapsed)| Window { from, to: from + elapsed });
    if let Some(clock) = range.filter(|range| range.length() > 0).and_then(clock_range) {
        page.paragraph("", &clock, DIM);
    }
    if report.idle != 0 {
        let text = format!("{} of idle threads is folded away; --idle includes it.", amount(report.idle));
        page.paragraph("", &text, DIM);
    }
}

fn why_empty(report: &Report) -> &'static str {
    match report.unfiltered {
        0 if report.elapsed == Some(0) => "The range lies outside the recording.",
        0 => "Nothing was recorded for this metric. If the program ran only briefly, give it more work.",
        _ => "No event passes these filters.",
    }
}

fn costs(page: &mut Page, report: &Report) {
    // Someone who names axes wants their tree first.
    let has_axes = !report.query.by.is_empty() && report.query.by != ["code"];
    if !has_axes {
        crate::job::section(page, report);
    }
    if !report.findings.is_empty() {
        page.heading("Findings");
    }
    for finding in &report.findings {
        page.paragraph("  * ", &format!("{} {}", finding.sentence, finding.advice), PLAIN);
        page.paragraph("    ", &format!("See: {}", command_line(&finding.query.options())), DIM);
    }
    if has_axes {
        page.heading(&format!("By {}", report.query.by.join(", then ")));
        tree(page, report, &report.tree, true);
    } else {
        crate::plans::section(page, report);
    }
    if let Some(it) = &report.variables {
        crate::variables::sections(page, it);
    }
    if let Some(it) = &report.parallel {
        crate::parallel::section(page, it);
    }
    crate::memory::section(page, report);
    crate::spread::section(page, report);
    crate::tags::render(page, report);
    if let Some(summary) = &report.device {
        crate::device::render(page, summary);
    }
    page.heading("Hottest methods");
    table(page, report, &report.methods, "method");
    crate::inlined::section(page, report);
    if !has_axes {
        page.heading("Call tree (a frame calls the one below it)");
        tree(page, report, &report.tree, true);
    }
    if !report.lines.is_empty() {
        page.heading("Hot lines");
        table(page, report, &report.lines, "line");
    }
}

fn other_metrics(page: &mut Page, report: &Report) {
    for breakdown in &report.breakdowns {
        page.heading(&format!("{} by {}", breakdown.metric, breakdown.axis));
        for row in &breakdown.rows {
            page.row(&format!("{}  ", cell(row.total, breakdown.total, Some(breakdown.unit))), row.name, "", PLAIN);
        }
    }
    let others: Vec<_> = report.metrics.iter().filter(|metric| metric.name != report.metric).collect();
    if !others.is_empty() {
        page.heading("Other metrics (--metric NAME)");
    }
    for metric in others {
        page.row(&format!("{:>17}  ", human(metric.total, metric.unit)), &metric.name, "", PLAIN);
    }
}

pub(crate) fn cell(value: i64, whole: i64, unit: Option<Unit>) -> String {
    let part = percent(share(value, whole));
    let width = |unit| human(whole, unit).chars().count().max(9);
    unit.map_or(format!("{part:>7}"), |unit| format!("{part:>7} {:>1$}", human(value, unit), width(unit)))
}

/// Of calls, a frame's self is how often it was called.
fn self_heading(report: &Report) -> &'static str {
    if report.metric == metric::CALLS { "calls" } else { "self" }
}

fn name_of(row: &Row) -> String {
    row.line.map_or(row.name.into(), |line| format!("{}:{line}", row.name))
}

fn table(page: &mut Page, report: &Report, rows: &[Row], subject: &str) {
    let unit = (page.width() >= WIDE_TABLE).then_some(report.unit);
    let (width, calls) = (cell(0, report.total, unit).len(), Columns::of(report, rows));
    page.row(&format!("{:>width$} {:>width$}{}  ", self_heading(report), "total", calls.headings()), subject, "", DIM);
    for row in rows {
        let [own, total] = [row.own, row.total].map(|value| cell(value, report.total, unit));
        let cells = format!("{own} {total}{}  ", calls.row(row.per_call));
        let place = if row.line.is_some() { row.file.rsplit('/').next().unwrap_or("") } else { row.module };
        page.row(&cells, &name_of(row), place, PLAIN);
    }
}

fn tree(page: &mut Page, report: &Report, rows: &[Row], with_self: bool) {
    let unit = (page.width() >= WIDE_TABLE).then_some(report.unit);
    let (width, calls) = (cell(0, report.total, unit).len(), Columns::of(report, rows));
    let counts_calls = report.metric == metric::CALLS;
    let own_cell = |own| if counts_calls { count(own) } else { cell(own, report.total, None) };
    let own_width = rows.iter().map(|row| own_cell(row.own).len()).fold(7, usize::max);
    let figures = |total: &str, own: &str| {
        if with_self { format!("{total:>width$} {own:>own_width$}") } else { format!("{total:>width$}") }
    };
    let cells = |total: &str, own: &str| figures(total, own) + &calls.row(PerCall::default());
    page.row(&(figures("total", self_heading(report)) + &calls.headings()), "", "", DIM);
    let roots = || rows.iter().filter(|row| row.depth == Some(0));
    let shown: i64 = roots().map(|row| row.total).sum();
    let guide_room = page.width().saturating_sub(cells("", "").len()) / 2;
    for line in call_tree::lines(rows, if with_self { report.total } else { shown }) {
        let guides = match line.guides.chars().count().checked_sub(guide_room) {
            Some(excess @ 1..) => std::iter::once('…').chain(line.guides.chars().skip(excess + 1)).collect(),
            _ => line.guides,
        };
        match line.item {
            Item::Frame(row) => {
                let own = if row.own == 0 { String::new() } else { own_cell(row.own) };
                let cells = figures(&cell(row.total, report.total, unit), &own) + &calls.row(row.per_call);
                page.row(&format!("{cells}  {guides}"), &name_of(row), "", PLAIN);
            }
            Item::Skipped(frames) => {
                page.row(
                    &format!("{}  {guides}", cells("", "")),
                    &format!("… {} frames", count(frames as i64)),
                    "",
                    DIM,
                );
            }
        }
    }
    if with_self && shown != report.total {
        let rest = cells(&cell(report.total - shown, report.total, unit), "");
        page.row(&format!("{rest}  "), "in smaller ones (--min-share)", "", DIM);
    }
}
