//! What a report says of exact calls.

use ascribe_model::metric;
use ascribe_query::amount::{count, per_call};
use ascribe_query::calls::PerCall;

use crate::Report;
use crate::page::Page;
use crate::report::Row;
use crate::text::{DIM, PLAIN};

/// The others are among the notes.
const MOST_LISTED: usize = 10;

/// The columns that a table or a tree has if both calls and their time are known.
pub(crate) struct Columns {
    /// Zero for a column that is left out.
    calls_width: usize,
    has_time: bool,
}

impl Columns {
    pub fn of(report: &Report, rows: &[Row]) -> Self {
        let most = rows.iter().filter_map(|row| row.per_call.calls).max().filter(|_| report.metric != metric::CALLS);
        let has_time = rows.iter().any(|row| row.per_call.total_per_call.is_some());
        Self { calls_width: most.map_or(0, |most| count(most).len().max("calls".len())), has_time }
    }

    fn cells(&self, calls: &str, time: &str) -> String {
        let calls = if self.calls_width > 0 { format!("  {calls:>0$}", self.calls_width) } else { String::new() };
        if self.has_time { format!("{calls}  {time:>8}") } else { calls }
    }

    pub fn headings(&self) -> String {
        self.cells("calls", "per call")
    }

    pub fn row(&self, figures: PerCall) -> String {
        self.cells(
            &figures.calls.map(count).unwrap_or_default(),
            &figures.total_per_call.map(per_call).unwrap_or_default(),
        )
    }
}

pub(crate) fn gaps(page: &mut Page, report: &Report) {
    let with_code = |code| report.diagnostics.iter().filter(move |diagnostic| diagnostic.code == code);
    let gaps: Vec<_> = with_code("not-counted").chain(with_code("not-rewritten")).collect();
    if !gaps.is_empty() {
        page.heading("Not counted or timed");
    }
    for gap in gaps.iter().take(MOST_LISTED) {
        page.paragraph("  * ", gap.message, PLAIN);
    }
    if gaps.len() > MOST_LISTED {
        page.paragraph("    ", &format!("and {} more, which --verbose lists", gaps.len() - MOST_LISTED), DIM);
    }
}
