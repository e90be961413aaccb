//! The plans of the queries that matter, and their stages.

use ascribe_model::Unit;
use ascribe_query::amount::{count, duration, human, percent, share};
use ascribe_query::plans::{Expression, OperatorCost, Plan, StageCost};

use crate::Report;
use crate::page::Page;
use crate::text::{DIM, PLAIN};

/// A plan is shown for each so many rows that `--top` allows a table.
const ROWS_FOR_A_PLAN: usize = 5;
/// With the default `--top`, a plan needs this share of all queries' cost.
const LEAST_SHARE: f64 = 0.05;
const DEFAULT_PLANS: usize = 3;
const COLUMN: usize = 11;
/// What a table leaves for its names.
const NAME_ROOM: usize = 24;
const LONGEST_DETAIL: usize = 70;
const SHOWN_EXPRESSIONS: usize = 3;
/// Of its query.
const LEAST_EXPRESSION: f64 = 0.02;

pub(crate) fn section(page: &mut Page, report: &Report) {
    let Some(job) = &report.job else { return };
    let most = report.top.div_ceil(ROWS_FOR_A_PLAN);
    let matters = |plan: &&Plan| most > DEFAULT_PLANS || share(plan.total, job.total) >= LEAST_SHARE;
    let (shown, rest) = job.plans.split_at(job.plans.iter().take(most).take_while(matters).count().max(1));
    for plan in shown {
        let repeats = if plan.repeats > 1 { format!(", {} times", count(plan.repeats as i64)) } else { String::new() };
        page.heading(&format!("{}{repeats}", plan.name));
        let elapsed = match plan.elapsed {
            Some(elapsed) => format!("; {} elapsed", duration(elapsed)),
            None if plan.running => "; it had not ended".into(),
            None => String::new(),
        };
        let (cost, part) = (human(plan.total, report.unit), percent(share(plan.total, report.total)));
        page.paragraph("", &format!("{}: {cost}, {part} of all{elapsed}", report.metric), PLAIN);
        operators(page, report, plan);
        stages(page, report, &plan.stages);
    }
    if !rest.is_empty() {
        let cost = human(rest.iter().map(|plan| plan.total).sum(), report.unit);
        page.heading(&format!("{} cheaper plans have {cost} in all (--top)", count(rest.len() as i64)));
    }
}

fn cells(texts: &[String]) -> String {
    texts.iter().map(|text| format!("{text:>COLUMN$} ")).collect::<String>() + " "
}

/// The branches left of each operator. As in a call tree, only a fork indents.
fn guides(operators: &[OperatorCost]) -> Vec<String> {
    let mut inputs = vec![Vec::new(); operators.len()];
    for (index, operator) in operators.iter().enumerate() {
        if let Some(parent) = operator.step.parent {
            inputs[parent].push(index);
        }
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

fn note(operator: &OperatorCost) -> String {
    let detail = &operator.step.detail;
    if operator.step.fell_back { format!("not fused, {detail}") } else { detail.clone() }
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
        page.row_with_long_note(
            &line(texts),
            &format!("{guides}{}", operator.step.name),
            &note(operator),
            LONGEST_DETAIL,
        );
        let is_costly = |it: &&Expression| share(it.total, plan.total) >= LEAST_EXPRESSION;
        for expression in operator.expressions.iter().take(SHOWN_EXPRESSIONS).filter(is_costly) {
            let (part, cost) = (percent(share(expression.total, plan.total)), human(expression.total, report.unit));
            let indent = guides.replace("├─", "│ ").replace("└─", "  ");
            page.row(
                &line([part, cost, String::new(), String::new(), String::new()]),
                &format!("{indent}  {}", expression.name),
                "",
                DIM,
            );
        }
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
