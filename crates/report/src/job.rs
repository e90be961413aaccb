//! A program's queries as a whole, on one screen.

use ascribe_query::amount::{count, duration, human, percent, share};
use ascribe_query::plans::{Job, Ranked};

use crate::Report;
use crate::page::Page;
use crate::text::{DIM, PLAIN, cell};

/// Of the rows that `--top` allows a table, each of the three lists gets this part.
const LISTS: usize = 3;

fn list(page: &mut Page, report: &Report, job: &Job, subject: &str, rows: &[Ranked]) {
    let width = cell(0, job.total, Some(report.unit)).len();
    if !rows.is_empty() {
        page.row(&format!("{:>width$}  ", report.metric), subject, "", DIM);
    }
    for row in rows.iter().take(report.top.div_ceil(LISTS)) {
        let cells = format!("{}  ", cell(row.total, job.total, Some(report.unit)));
        page.row(&cells, &row.name, &format!("most in {}", row.mostly), PLAIN);
    }
}

pub(crate) fn section(page: &mut Page, report: &Report) {
    let Some(job) = &report.job else { return };
    let queries: usize = job.plans.iter().map(|plan| plan.repeats).sum();
    page.heading(&format!(
        "The job: {} in {} {}, {} of all",
        human(job.total, report.unit),
        count(queries as i64),
        if queries == 1 { "query" } else { "queries" },
        percent(share(job.total, report.total))
    ));
    list(page, report, job, "line", &job.lines);
    list(page, report, job, "operator", &job.operators);
    list(page, report, job, "expression or UDF", &job.expressions);
    if let Some(gaps) = &job.gaps {
        let (idle, elapsed, longest) = (duration(gaps.idle), duration(gaps.elapsed), duration(gaps.longest));
        let text = format!(
            "Only the driver worked for {idle} of {elapsed}; the longest gap took {longest}, {}.",
            gaps.longest_lies
        );
        page.paragraph("", &text, PLAIN);
    }
}
