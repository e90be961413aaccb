//! Each query's final plan, and its stages.

use ascribe_model::Unit;
use ascribe_query::amount::{count, duration, human, percent, share};
use ascribe_query::plans::{OperatorCost, Plan, StageCost};

use crate::Report;
use crate::page::Page;
use crate::text::{DIM, PLAIN};

/// Whatever `--top` says, so many plans are shown.
const LEAST_PLANS: usize = 50;
const COLUMN: usize = 11;
/// What a table leaves for its names.
const NAME_ROOM: usize = 24;
const LONGEST_DETAIL: usize = 70;
const SHOWN_EXPRESSIONS: usize = 3;
const LEAST_EXPRESSION: f64 = 0.05;

pub(crate) fn section(page: &mut Page, report: &Report) {
    let (shown, rest) = report.queries.split_at(report.queries.len().min(report.top.max(LEAST_PLANS)));
    let mut shown = Vec::from_iter(shown);
    shown.sort_by_key(|plan| plan.started.unwrap_or(i64::MAX));
    for plan in shown {
        page.heading(plan.name);
        let elapsed =
            plan.elapsed.map_or("it had not ended".into(), |elapsed| format!("{} elapsed", duration(elapsed)));
        let (cost, part) = (human(plan.total, report.unit), percent(share(plan.total, report.total)));
        page.paragraph("", &format!("{}: {cost}, {part} of all; {elapsed}", report.metric), PLAIN);
        operators(page, report, plan);
        stages(page, report, &plan.stages);
    }
    if !rest.is_empty() {
        let cost = human(rest.iter().map(|plan| plan.total).sum(), report.unit);
        page.heading(&format!("{} cheaper queries have {cost} in all (--top)", count(rest.len() as i64)));
    }
}

fn cells(texts: &[String]) -> String {
    texts.iter().map(|text| format!("{text:>COLUMN$} ")).collect::<String>() + " "
}

/// The branches left of each operator. As in a call tree, only a fork indents.
fn guides(operators: &[OperatorCost]) -> Vec<String> {
    let mut inputs = vec![Vec::new(); operators.len()];
    for (index, operator) in operators.iter().enumerate() {
        operator.step.parent.into_iter().for_each(|parent| inputs[parent].push(index));
    }
    let (mut own, mut below) = (Vec::new(), Vec::<String>::new());
    for (index, operator) in operators.iter().enumerate() {
        let (above, siblings) = operator.step.parent.map_or(("", &[][..]), |parent| (&below[parent], &inputs[parent]));
        let (first, rest) = match siblings {
            [] | [_] => ("", ""),
            [.., last] if *last == index => ("└─ ", "   "),
            _ => ("├─ ", "│  "),
        };
        own.push(format!("{above}{first}"));
        below.push(format!("{above}{rest}"));
    }
    own
}

/// Its costliest expressions, or else what it does.
fn note(operator: &OperatorCost) -> String {
    let expressions = operator.expressions.iter().map(|it| (it.name, share(it.total, operator.own)));
    let costly = expressions.take(SHOWN_EXPRESSIONS).filter(|&(_, part)| part >= LEAST_EXPRESSION);
    let mut notes = Vec::from_iter(costly.map(|(name, part)| format!("{name} {}", percent(part))));
    let detail = &operator.step.detail;
    if notes.is_empty() && !detail.is_empty() {
        let end = detail.char_indices().nth(LONGEST_DETAIL);
        notes.push(end.map_or(detail.clone(), |(end, _)| format!("{}…", &detail[..end])));
    }
    notes.splice(..0, operator.step.fell_back.then(|| "not fused".into()));
    notes.join(", ")
}

fn operators(page: &mut Page, report: &Report, plan: &Plan) {
    // A narrow terminal gets the share, the rows put out and the cost of each.
    let is_wide = page.width() >= 5 * (COLUMN + 1) + NAME_ROOM;
    let line = |[part, cost, rows_in, rows, each]: [String; 5]| match is_wide {
        true => format!("{part:>7}{}", cells(&[cost, rows_in, rows, each])),
        false => format!("{part:>7}{}", cells(&[rows, each])),
    };
    let per_row = if report.unit == Unit::Nanoseconds { "ns/row" } else { "per row" };
    page.row(&line(["share", report.metric, "rows in", "rows out", per_row].map(String::from)), "operator", "", DIM);
    for (operator, guides) in plan.operators.iter().zip(guides(&plan.operators)) {
        let if_costly = |text: String| if operator.own == 0 { String::new() } else { text };
        let each = operator.per_row.map(|each| if each < 99.95 { format!("{each:.1}") } else { count(each as i64) });
        let texts = [
            if_costly(percent(share(operator.own, plan.total))),
            if_costly(human(operator.own, report.unit)),
            operator.step.rows_in.map(count).unwrap_or_default(),
            operator.step.rows.map(count).unwrap_or_default(),
            if_costly(each.unwrap_or_default()),
        ];
        page.row(&line(texts), &format!("{guides}{}", operator.step.name), &note(operator), PLAIN);
    }
}

fn stages(page: &mut Page, report: &Report, stages: &[StageCost]) {
    let titles = [report.metric, "elapsed", "tasks", "spill", "shuffle in", "shuffle out", "fetch wait", "GC"];
    let fits = page.width() >= (titles.len() + 1) * (COLUMN + 1);
    if fits && !stages.is_empty() {
        page.row(&cells(&titles.map(String::from)), "", "", DIM);
    }
    for StageCost { stage, total } in stages {
        let work = &stage.work;
        let [spill, read, written] =
            [work.spilled, work.shuffle_read, work.shuffle_written].map(|bytes| human(bytes, Unit::Bytes));
        let [elapsed, fetch_wait, gc] = [stage.elapsed, work.fetch_wait, work.gc].map(duration);
        let texts = [human(*total, report.unit), elapsed, count(work.tasks), spill, read, written, fetch_wait, gc];
        if fits {
            page.row(&cells(&texts), &stage.name, "", PLAIN);
        } else {
            let figures = Vec::from_iter(titles.iter().zip(texts).map(|(title, text)| format!("{title} {text}")));
            page.paragraph("  ", &format!("{}: {}", stage.name, figures.join(", ")), PLAIN);
        }
    }
}
