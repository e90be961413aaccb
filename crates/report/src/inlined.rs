//! The compiled methods whose inlined code could not be told apart, and what that holds.

use std::collections::BTreeSet;

use ascribe_model::{Diagnostic, marker};
use ascribe_query::{Profile, Tree};
use serde::Serialize;

use crate::Report;
use crate::page::Page;
use crate::text::{DIM, PLAIN, cell};

const MOST_NAMES_SHOWN: usize = 24;

#[derive(Serialize)]
pub(crate) struct Inlined<'p> {
    method: &'p str,
    total: i64,
    /// What the JVM lists. An old one leaves out the methods that hold no call and no loop.
    may_hold: BTreeSet<&'p str>,
}

pub(crate) fn rows<'p>(profile: &'p Profile, code: &Tree, top: usize) -> Vec<Inlined<'p>> {
    let is_marker = profile.labels.test(|label| label.name == marker::INLINED_CODE);
    let row = |(label, total)| {
        let method = profile.labels.get(label).name;
        let lists = profile.diagnostics.iter().filter(|it| it.code == Diagnostic::INLINED_METHODS);
        let own = lists.filter_map(|it| it.message.strip_prefix(method)?.strip_prefix(": "));
        Inlined { method, total, may_hold: own.flat_map(|list| list.split(", ")).collect() }
    };
    code.callers_of(&profile.labels, is_marker).into_iter().take(top).map(row).collect()
}

pub(crate) fn section(page: &mut Page, report: &Report) {
    if !report.inlined.is_empty() {
        page.heading("Inlined code (a method's own, and that of the methods below it)");
    }
    for Inlined { method, total, may_hold } in &report.inlined {
        page.row(&format!("{}  ", cell(*total, report.total, Some(report.unit))), method, "", PLAIN);
        let mut names: Vec<&str> = may_hold.iter().copied().take(MOST_NAMES_SHOWN).collect();
        let others = format!("and {} more (--json)", may_hold.len().saturating_sub(MOST_NAMES_SHOWN));
        if may_hold.len() > MOST_NAMES_SHOWN {
            names.push(&others);
        }
        let text = if names.is_empty() { "The JVM lists none.".into() } else { names.join(", ") };
        page.paragraph("      ", &text, DIM);
    }
}
