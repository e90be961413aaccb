//! Everything that a report says. Serialised, it is the output of `--json`: see docs/report.md before changing it.

use std::collections::BTreeMap;

use ascribe_model::{Attributes, RunInfo, Severity, SymbolKind, Unit, access, marker, metric};
use ascribe_query::calls::{self, PerCall};
use ascribe_query::findings::{self, Finding};
use ascribe_query::memory::MemoryOverTime;
use ascribe_query::parallel::Parallelism;
use ascribe_query::plans::{Job, Plan};
use ascribe_query::spans::SpanStatistics;
use ascribe_query::spread::{self, Spread};
use ascribe_query::variables::Variables;
use ascribe_query::{
    Axis, Cost, Direction, LabelId, Labels, Limits, MetricTotal, Outline, Profile, Quality, Query, QueryError,
    QueryText, Recursion, Selection, Tree, pattern,
};
use serde::Serialize;

/// Raised when a field is removed or changes its meaning.
const SCHEMA: u32 = 1;

const BREAKDOWNS: [(&str, Axis); 7] = [
    (metric::LATENCY, Axis::Attribute(access::LEVEL)),
    (metric::WALL, Axis::State),
    (metric::ALLOC, Axis::Class),
    (metric::LIVE, Axis::Class),
    (metric::NATIVE_LIVE, Axis::Class),
    (metric::LOCK, Axis::Class),
    (metric::PAUSE, Axis::Attribute(Attributes::OPERATION)),
];

pub struct Options {
    /// The most rows in a table.
    pub top: usize,
    /// The smallest share of its total that a tree shows; without one, trees are pruned to about a screen.
    pub min_share: Option<f64>,
    pub callers: Option<String>,
}

#[derive(Serialize)]
pub struct Report<'p> {
    schema: u32,
    pub(crate) runs: &'p [RunInfo],
    pub(crate) elapsed: Option<i64>,
    /// Where `elapsed` begins, in nanoseconds since the Unix epoch.
    pub(crate) start: Option<i64>,
    pub(crate) quality: &'p Quality,
    pub(crate) diagnostics: Vec<Diagnostic<'p>>,
    totals: &'p BTreeMap<String, i64>,
    pub(crate) query: &'p QueryText,
    pub(crate) metric: &'p str,
    pub(crate) unit: Unit,
    pub(crate) total: i64,
    pub(crate) idle: i64,
    pub(crate) unfiltered: i64,
    /// The same without the idle time that is folded away, so what `total` is a share of.
    pub(crate) keepable: i64,
    pub(crate) findings: Vec<Finding>,
    pub(crate) job: Option<Job<'p>>,
    queries: Vec<Plan<'p>>,
    #[serde(skip)]
    pub(crate) top: usize,
    pub(crate) methods: Vec<Row<'p>>,
    pub(crate) inlined: Vec<crate::inlined::Inlined<'p>>,
    pub(crate) lines: Vec<Row<'p>>,
    pub(crate) tree: Vec<Row<'p>>,
    pub(crate) callers: Option<Vec<Row<'p>>>,
    pub(crate) tags: Vec<crate::tags::TagRow<'p>>,
    pub(crate) spans: Vec<SpanStatistics<'p>>,
    pub(crate) device: Option<ascribe_query::device::Summary<'p>>,
    pub(crate) memory: Option<MemoryOverTime<'p>>,
    pub(crate) metrics: Vec<MetricTotal>,
    pub(crate) breakdowns: Vec<Breakdown<'p>>,
    pub(crate) spread: Vec<Spread<'p>>,
    pub(crate) variables: Option<Variables<'p>>,
    pub(crate) parallel: Option<Parallelism<'p>>,
}

#[derive(Serialize)]
pub(crate) struct Diagnostic<'p> {
    pub severity: Severity,
    pub code: &'p str,
    pub message: &'p str,
    pub count: i64,
}

#[derive(Serialize)]
pub(crate) struct Row<'p> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<u32>,
    pub name: &'p str,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<SymbolKind>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub module: &'p str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub file: &'p str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(rename = "self")]
    pub own: i64,
    pub total: i64,
    #[serde(flatten)]
    pub per_call: PerCall,
}

#[derive(Serialize)]
pub(crate) struct Breakdown<'p> {
    pub metric: &'static str,
    pub unit: Unit,
    pub axis: String,
    pub total: i64,
    pub rows: Vec<Row<'p>>,
}

impl<'p> Row<'p> {
    fn new(labels: &'p Labels, label: LabelId, Cost { own, total }: Cost) -> Self {
        let label = labels.get(label);
        let line = Some(label.line).filter(|&line| line != 0);
        Self {
            depth: None,
            name: label.name,
            kind: label.kind,
            module: label.module,
            file: label.file,
            line,
            own,
            total,
            per_call: PerCall::default(),
        }
    }
}

impl<'p> Report<'p> {
    pub fn new(profile: &'p Profile, query: &'p Query, options: &Options) -> Result<Self, QueryError> {
        let (labels, selection) = (&profile.labels, profile.select(query)?);
        let code = selection.tree(&[Axis::Code], Recursion::Keep);
        let mut report = Self::with_methods(&selection, query, &code, options.top);
        let counts_calls = selection.metric == metric::CALLS;
        // Of calls and time, the one that the report is not about.
        let other = profile.calls_and_time(query).map(|[calls, time]| if counts_calls { time } else { calls });
        let other = other.map(|query| profile.select(&query)).transpose()?;
        let other_code = other.as_ref().map(|other| other.tree(&[Axis::Code], Recursion::Keep));
        if let Some(other) = &other_code {
            let (calls, time) = if counts_calls { (&code, other) } else { (other, &code) };
            let figures = calls::per_method(calls, time, labels);
            let rows = report.methods.iter_mut().zip(code.costs(labels));
            for (row, (label, _)) in rows {
                row.per_call = figures[label.index()];
            }
        }
        let counts = other_code.filter(|_| !counts_calls);
        if let Some(text) = &options.callers {
            let callee = pattern("--callers", text)?;
            let around = if counts_calls { Tree::calls_around } else { Tree::outline_around };
            let counts = counts.as_ref().map(|counts| counts.calls_around(Direction::Up, labels.matcher(&callee)));
            report.callers =
                Some(outline_rows(around(&code, Direction::Up, labels.matcher(&callee)), counts, labels, options));
        }
        let counts = match other {
            _ if query.by == [Axis::Code] => counts,
            other => other
                .filter(|_| !counts_calls && calls::has_comparable_paths(&query.by))
                .map(|it| it.tree(&query.by, Recursion::Keep)),
        };
        let tree = if query.by == [Axis::Code] { code } else { selection.tree(&query.by, Recursion::Keep) };
        report.tree = outline_rows(
            tree.outline(Direction::Down),
            counts.as_ref().map(|it| it.outline(Direction::Down)),
            labels,
            options,
        );
        drop((tree, counts));
        let lines = selection.tree(&[Axis::Line], Recursion::Keep);
        let is_hot_line = |row: &Row| row.line.is_some() && row.own != 0;
        report.lines = cost_rows(&lines, labels).filter(is_hot_line).take(options.top).collect();
        report.job = selection.job(options.top);
        report.queries = selection.plans();
        report.findings = findings::find(profile, selection.window);
        report.tags = crate::tags::rows(profile, query);
        report.spans = profile.span_statistics(query).into_iter().take(options.top).collect();
        report.spread = spread::AXES.iter().filter_map(|axis| selection.spread_across(axis)).collect();
        for spread in &mut report.spread {
            spread.members.truncate(options.top);
        }
        report.memory = profile.memory_over_time(selection.window);
        report.metrics = profile.metric_totals(query)?;
        report.breakdowns =
            BREAKDOWNS.iter().filter_map(|entry| breakdown(profile, query, entry, options.top)).collect();
        Ok(report)
    }

    /// Only the quality, the diagnostics, and the `top` methods, variables, regions and ranks.
    pub fn brief(profile: &'p Profile, query: &'p Query, top: usize) -> Result<Self, QueryError> {
        let selection = profile.select(query)?;
        Ok(Self::with_methods(&selection, query, &selection.tree(&[Axis::Code], Recursion::Keep), top))
    }

    fn with_methods(selection: &Selection<'p>, query: &'p Query, code: &Tree, top: usize) -> Self {
        let (profile, sums) = (selection.profile, selection.sums());
        let diagnostics = profile.diagnostics.iter().filter(|it| it.code != ascribe_model::Diagnostic::INLINED_METHODS);
        let diagnostics = diagnostics.map(|diagnostic| Diagnostic {
            severity: diagnostic.severity,
            code: &diagnostic.code,
            message: &diagnostic.message,
            count: diagnostic.count,
        });
        let mut device = profile.device_summary(query, selection.window);
        if let Some(device) = &mut device {
            device.truncate(top);
        }
        Self {
            schema: SCHEMA,
            runs: &profile.runs,
            elapsed: profile.span.map(|span| span.intersect(selection.window).length()),
            start: profile.span.map(|span| span.intersect(selection.window).from),
            quality: &profile.quality,
            diagnostics: diagnostics.collect(),
            totals: &profile.totals,
            query: &query.text,
            metric: selection.metric,
            unit: selection.unit,
            total: sums.kept,
            idle: sums.idle,
            unfiltered: sums.whole,
            keepable: sums.keepable,
            findings: Vec::new(),
            job: None,
            queries: Vec::new(),
            top,
            methods: cost_rows(code, &profile.labels).take(top).collect(),
            inlined: crate::inlined::rows(profile, code, top),
            lines: Vec::new(),
            tree: Vec::new(),
            callers: None,
            tags: Vec::new(),
            spans: Vec::new(),
            device,
            memory: None,
            metrics: Vec::new(),
            breakdowns: Vec::new(),
            spread: Vec::new(),
            variables: profile.variables(query, top),
            parallel: profile.parallelism(query, top),
        }
    }
}

fn cost_rows<'p>(tree: &Tree, labels: &'p Labels) -> impl Iterator<Item = Row<'p>> + use<'p> {
    tree.costs(labels).into_iter().map(|(label, cost)| Row::new(labels, label, cost))
}

/// `counts` is the same outline of the calls.
fn outline_rows<'p>(outline: Outline, counts: Option<Outline>, labels: &'p Labels, options: &Options) -> Vec<Row<'p>> {
    let total = outline.total();
    let rows = outline.rows(labels, Limits { min_share: options.min_share.unwrap_or(0.005), ..Limits::NONE });
    let figures = counts.map(|counts| calls::per_context(&rows, counts, labels)).unwrap_or_default();
    let rows = rows.into_iter().enumerate().skip(1).map(|(index, row)| Row {
        depth: Some(row.depth - 1),
        per_call: figures.get(index).copied().unwrap_or_default(),
        ..Row::new(labels, row.label, Cost { own: row.own, total: row.total })
    });
    if options.min_share.is_some() { rows.collect() } else { crate::call_tree::prune(rows.collect(), total) }
}

fn breakdown<'p>(
    profile: &'p Profile,
    query: &Query,
    (metric, axis): &(&'static str, Axis),
    top: usize,
) -> Option<Breakdown<'p>> {
    let selection = profile.select(&query.with_metric(metric)).ok()?;
    let sums = selection.breakdown(axis);
    let row = |&(label, total): &_| Row::new(&profile.labels, label, Cost { own: total, total });
    // Native allocations have no class.
    sums.iter().any(|&(label, _)| profile.labels.get(label).name != marker::UNKNOWN).then(|| Breakdown {
        metric,
        unit: selection.unit,
        axis: axis.to_string(),
        total: sums.iter().map(|sum| sum.1).sum(),
        rows: sums.iter().take(top).map(row).collect(),
    })
}
