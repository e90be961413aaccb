//! The table of spans.

use anstyle::Style;
use ascribe_query::amount::{count, duration};
use ascribe_query::text::command_line;

use crate::Report;
use crate::page::Page;

pub(crate) fn render(page: &mut Page, report: &Report) {
    let Some(first) = report.spans.first() else { return };
    let dim = Style::new().dimmed();
    let cells = |[count, p50, p99, max]: [&str; 4]| format!("{count:>9} {p50:>8} {p99:>8} {max:>8}  ");
    page.heading("Spans");
    page.row(&cells(["count", "p50", "p99", "max"]), "span", "", dim);
    for span in &report.spans {
        let [p50, p99, max] = [span.p50, span.p99, span.max].map(duration);
        let total = format!("{} in all", duration(span.total));
        page.row(&cells([&count(span.count as i64), &p50, &p99, &max]), span.name, &total, Style::new());
    }
    if report.query.slower_than.is_none() {
        let name = report.query.span.as_deref().unwrap_or(first.name);
        let options = command_line(&["--span", name, "--slower-than", "p99"].map(String::from));
        page.paragraph("", &format!("What the slow ones did: {options}"), dim);
    }
}
