//! A comparison in the terminal. Serialised, it is the output of `diff --json`: see docs/diff.md before changing it.

use anstyle::{AnsiColor, Style};
use ascribe_query::amount::{count, human, percent, share};
use ascribe_query::diff::{Basis, Change, ChangedPath, Comparison, PlanChange, Row, Runs, Summary};
use ascribe_query::{Axis, Limits, Query, QueryText};
use serde::Serialize;

use crate::Terminal;
use crate::page::Page;
use crate::text::{DIM, PLAIN, WARNING, WIDE_TABLE};

/// Raised when a field is removed or changes its meaning.
const SCHEMA: u32 = 1;
const WORSE: Style = AnsiColor::Red.on_default();
const BETTER: Style = AnsiColor::Blue.on_default();
/// A path is long, so even JSON gets no more of them.
const MAX_PATHS: usize = 1000;

pub struct DiffOptions {
    /// The most rows in a table.
    pub top: usize,
    /// The smallest share that the tree holds.
    pub min_share: f64,
    /// As a share of the denominator.
    pub fail_above: Option<f64>,
}

#[derive(Serialize)]
struct Gate {
    threshold: f64,
    failed: bool,
    regressions: Vec<ChangedPath>,
}

#[derive(Serialize)]
pub struct DiffReport<'c> {
    schema: u32,
    query: &'c QueryText,
    #[serde(flatten)]
    summary: &'c Summary,
    gate: Option<Gate>,
    /// For a growth, those that grow faster than the input.
    paths: Vec<ChangedPath>,
    /// The same by operator, where the diff is by code and has queries.
    operators: Vec<ChangedPath>,
    plans: Vec<PlanChange>,
    #[serde(skip)]
    top: usize,
    methods: Vec<Row<'c>>,
    tree: Vec<Row<'c>>,
    #[serde(skip)]
    by: &'c [Axis],
}

impl<'c> DiffReport<'c> {
    pub fn new(
        comparison: &'c Comparison,
        by_operator: Option<&Comparison>,
        query: &'c Query,
        options: &DiffOptions,
    ) -> Self {
        let (summary, limit) = (&comparison.summary, options.top.min(MAX_PATHS));
        let gate = options.fail_above.map(|threshold| {
            let regressions = comparison.regressions(threshold, limit.max(1));
            Gate { threshold, failed: !regressions.is_empty(), regressions }
        });
        let paths = match summary.basis {
            Basis::Growth(_) => comparison.outgrowing(limit),
            _ => comparison.changed_paths(limit),
        };
        let methods = comparison.names().into_iter().take(options.top).collect();
        let tree = comparison.tree(Limits { min_share: options.min_share, ..Limits::NONE }).into_iter().skip(1);
        let tree = tree.map(|row| Row { depth: row.depth.map(|depth| depth - 1), ..row }).collect();
        let operators = by_operator.map(|it| it.changed_paths(limit)).unwrap_or_default();
        let (plans, top) = (comparison.plan_changes(), options.top);
        Self {
            schema: SCHEMA,
            query: &query.text,
            summary,
            gate,
            paths,
            operators,
            plans,
            top,
            methods,
            tree,
            by: &query.by,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.gate.as_ref().is_some_and(|gate| gate.failed)
    }

    pub fn render(&self, terminal: Terminal) -> String {
        let mut page = Page::new(terminal);
        self.sides(&mut page);
        self.queries(&mut page);
        if let Basis::Growth(factor) = self.summary.basis {
            page.heading(&format!("Contexts that grow faster than the input's {factor} times (own cost)"));
            self.paths(&mut page, &self.paths, "Nothing grows faster than the input.");
        } else {
            self.methods(&mut page);
            page.heading("The innermost paths whose total changed beyond noise");
            self.paths(&mut page, &self.paths, "No path changed beyond noise.");
        }
        if let Some(Gate { threshold, failed, regressions }) = &self.gate {
            let (verdict, subject) = if *failed { ("FAILED", "these grew") } else { ("Passed", "nothing grew") };
            let bar = self.amount((threshold * self.summary.denominator as f64) as i64);
            let bar = format!("{}% ({bar})", (threshold * 1e8).round() / 1e6);
            page.heading(&format!("{verdict}: {subject} beyond noise and by more than {bar}"));
            if *failed {
                self.paths(&mut page, regressions, "");
            }
        }
        page.text
    }

    fn queries(&self, page: &mut Page) {
        if !self.plans.is_empty() {
            page.heading("Plans that changed");
        }
        for PlanChange { query, changes } in self.plans.iter().take(self.top) {
            page.paragraph("  * ", &format!("In \"{query}\": {}.", changes.join("; ")), PLAIN);
        }
        if self.plans.len() > self.top {
            page.paragraph("    ", &format!("and {} more (--top)", self.plans.len() - self.top), DIM);
        }
        if !self.operators.is_empty() {
            page.heading("Operators and expressions whose cost changed beyond noise");
            self.paths(page, &self.operators, "");
        }
    }

    fn amount(&self, value: i64) -> String {
        human(value, self.summary.unit)
    }

    fn sides(&self, page: &mut Page) {
        let Summary { metric, basis, before, after, denominator, change, .. } = self.summary;
        for (lead, Runs { runs, total, samples, warnings, .. }) in [("before: ", before), ("after:  ", after)] {
            let mean = if *runs > 1 { format!(", the mean of {runs} runs") } else { String::new() };
            let samples = if *samples > 0 { format!("{} samples", count(*samples)) } else { "not sampled".into() };
            page.paragraph(lead, &format!("{metric} {}{mean} ({samples})", self.amount(*total)), PLAIN);
            for warning in warnings {
                page.paragraph("  warning: ", warning, WARNING);
            }
        }
        if *basis == Basis::Absolute {
            let verdict = if change.significant { "beyond" } else { "within" };
            let (delta, part, noise) = (self.delta(change), self.part(change), self.amount(change.noise));
            page.paragraph("change: ", &format!("{delta} ({part}), {verdict} the noise of ±{noise}"), style(change));
        }
        let whole = match basis {
            Basis::Absolute => "Percentages are of BEFORE's total".into(),
            Basis::Normalised => "Every run is scaled to BEFORE's total, and percentages are of it".into(),
            Basis::Growth(factor) => format!("Changes are from {factor} times BEFORE, and percentages of that total"),
        };
        let noise = match (before.runs + after.runs > 2, before.samples + after.samples > 0) {
            (true, _) => "beyond the noise of sampling and the variation between runs",
            (false, true) => "beyond sampling noise; several runs on each side would allow for a noisy machine too",
            (false, false) => "of any size, since nothing was sampled",
        };
        page.paragraph("", &format!("{whole}: {}. A * marks a change {noise}.", self.amount(*denominator)), DIM);
    }

    fn delta(&self, change: &Change) -> String {
        format!("{}{}", if change.delta > 0 { "+" } else { "" }, self.amount(change.delta))
    }

    fn part(&self, change: &Change) -> String {
        match share(change.delta, self.summary.denominator.saturating_abs()) {
            _ if self.summary.denominator == 0 && change.delta != 0 => "new".into(),
            part => format!("{}{}", if change.delta > 0 { "+" } else { "" }, percent(part)),
        }
    }

    fn marked_part(&self, change: &Change) -> String {
        format!("{}{}", self.part(change), if change.significant { "*" } else { " " })
    }

    fn cells(&self, page: &Page, change: Option<&Change>, last: &str) -> String {
        let [before, after, delta, part] = change.map_or(["before", "after", "change", ""].map(String::from), |it| {
            [self.amount(it.before), self.amount(it.after), self.delta(it), self.marked_part(it)]
        });
        let width = self.amount(self.summary.change.before.max(self.summary.change.after)).len().max(8) + 1;
        let sides =
            if page.width() >= WIDE_TABLE { format!("{before:>width$} {after:>width$} ") } else { String::new() };
        format!("{sides}{delta:>width$} {part:>8} {last:>9}  ")
    }

    fn methods(&self, page: &mut Page) {
        let axes: Vec<_> = self.by.iter().map(Axis::to_string).collect();
        let subject = if self.by == [Axis::Code] { "method".into() } else { axes.join(" or ") };
        page.heading("Largest changes in self");
        page.row(&self.cells(page, None, "in total"), &subject, "", DIM);
        for Row { name, own, total, .. } in &self.methods {
            page.row(&self.cells(page, Some(own), &self.marked_part(total)), &name.text(), &name.module, style(own));
        }
    }

    fn paths(&self, page: &mut Page, paths: &[ChangedPath], none: &str) {
        if paths.is_empty() {
            return page.paragraph("", none, PLAIN);
        }
        let is_growth = matches!(self.summary.basis, Basis::Growth(_));
        page.row(&self.cells(page, None, if is_growth { "grows as" } else { "noise" }), "path", "", DIM);
        for ChangedPath { path, anywhere, change, exponent } in paths {
            let last = match exponent {
                Some(exponent) => format!("n^{exponent:.2}"),
                None if is_growth => "new".into(),
                None => format!("±{}", self.amount(change.noise)),
            };
            let name = if path.is_empty() { "all".into() } else { path.join(" > ") };
            let note = if *anywhere { "under all its callers" } else { "" };
            page.row(&self.cells(page, Some(change), &last), &name, note, style(change));
        }
    }
}

fn style(change: &Change) -> Style {
    match change.delta {
        _ if !change.significant => PLAIN,
        1.. => WORSE,
        _ => BETTER,
    }
}
