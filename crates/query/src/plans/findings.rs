//! Advice on queries. Each rule names its worst case.

use ascribe_model::{Balance, Unit, marker, metric};

use super::{Gaps, OperatorCost, Plan, StageCost};
use crate::amount::{count, duration, human, percent, share};
use crate::findings::Finding;
use crate::{Profile, Query, QueryText, Window};

/// Less CPU time than this is no reason to change a query.
const LEAST_COST: i64 = 100_000_000;
/// A JVM's first tasks load its classes, and can lag the others by less than this.
const LEAST_LAG: i64 = 700_000_000;
const LEAST_START_UP: i64 = 500_000_000;
const LEAST_GAPS: i64 = 1_000_000_000;
/// Parts of the names of operators that run Python.
const PYTHON: [&str; 3] = ["Python", "Pandas", "InArrow"];

const RULES: [fn(&Facts) -> Option<Finding>; 7] = [dominant, skew, spill, driver_gaps, python, worker_start, fallback];

struct Facts<'p> {
    profile: &'p Profile,
    window: Window,
    /// The repeats of one are added up.
    plans: Vec<Plan<'p>>,
    executions: Vec<Plan<'p>>,
}

pub(crate) fn find(profile: &Profile, window: Window) -> Vec<Finding> {
    let cpu = (!profile.plans.shapes.is_empty()).then(|| profile.select_metric(metric::CPU, window));
    let Some(cpu) = cpu.flatten() else { return Vec::new() };
    let facts = Facts { profile, window, plans: cpu.distinct_plans(), executions: cpu.plans() };
    RULES.iter().filter_map(|rule| rule(&facts)).collect()
}

/// CPU time under the operator paths that have all these names.
fn under(names: &[&str], by: &[&str]) -> QueryText {
    QueryText {
        metric: Some(metric::CPU.into()),
        by: by.iter().map(|&axis| axis.into()).collect(),
        conditions: names
            .iter()
            .map(|name| format!("operator=^{}$", regex::escape(name).replace(r"\#", "#")))
            .collect(),
        ..QueryText::default()
    }
}

/// As [`under`], for all repeats of a plan.
fn under_plan(plan: &Plan, names: &[&str], by: &[&str]) -> QueryText {
    let mut query = under(&[&[plan.name], names].concat(), by);
    if plan.repeats > 1 {
        let numbers = regex::Regex::new(r" \d+").expect("the pattern is valid");
        query.conditions[0] = numbers.replace_all(&query.conditions[0], r" \d+").into();
    }
    query
}

/// What an operator costs however long the query is.
fn fixed_cost(operator: &OperatorCost) -> i64 {
    match operator.step.name.starts_with('[') {
        true => operator.own,
        false => operator.cost_of(marker::WORKER_START) + operator.cost_of(marker::CODE_GENERATION),
    }
}

fn work_of(operator: &OperatorCost) -> i64 {
    operator.own - fixed_cost(operator)
}

/// The plan shows an operator with its fixed cost, so a share without it has to say so.
fn besides_fixed_cost(plan: &Plan, operator: &OperatorCost) -> &'static str {
    if share(fixed_cost(operator), plan.total) >= 0.01 { "besides its start-up, " } else { "" }
}

impl<'p> Facts<'p> {
    /// The operator with the most work that passes a test and has a share of its query.
    fn costliest(&self, least: f64, test: impl Fn(&OperatorCost) -> bool) -> Option<(&Plan<'p>, &OperatorCost<'p>)> {
        let all = self.plans.iter().flat_map(|plan| plan.operators.iter().map(move |operator| (plan, operator)));
        all.filter(|(plan, it)| work_of(it) >= LEAST_COST && share(work_of(it), plan.total) >= least && test(it))
            .max_by_key(|(_, operator)| work_of(operator))
    }

    fn stages(&self) -> impl Iterator<Item = (&Plan<'p>, &StageCost)> {
        self.executions.iter().flat_map(|plan| plan.stages.iter().map(move |stage| (plan, stage)))
    }
}

fn dominant(facts: &Facts) -> Option<Finding> {
    let (plan, operator) = facts.costliest(0.15, |_| true)?;
    let work = work_of(operator);
    let expression = operator.expressions.iter().find(|it| !it.name.starts_with('[') && share(it.total, work) >= 0.4);
    let within = expression.map(|it| format!(", {} of that in {}", percent(share(it.total, work)), it.name));
    let (name, part) = (&operator.step.name, percent(share(work, plan.total)));
    let (rule, remedy, saving) = match expression {
        Some(expression) => ("dominant-expression", "A cheaper expression, or fewer rows for it,", expression.total),
        None => ("dominant-operator", "Giving it fewer or narrower rows", work),
    };
    Some(Finding {
        rule,
        sentence: format!(
            "The costliest operator is {name}: {}it used {part} of the CPU time of \"{}\"{}.",
            besides_fixed_cost(plan, operator),
            plan.name,
            within.unwrap_or_default()
        ),
        saving,
        advice: format!("{remedy} saves at most {} of CPU time.", duration(saving)),
        view: "plan",
        query: under_plan(plan, &[], &["operator", "code"]),
    })
}

fn has_more_input(balance: Balance) -> bool {
    balance.longest_rows > balance.median_rows.saturating_mul(2)
        || balance.longest_bytes > balance.median_bytes.saturating_mul(2)
}

fn skew(facts: &Facts) -> Option<Finding> {
    let lag = |it: &StageCost| it.stage.work.longest_task.saturating_sub(it.stage.work.median_task);
    let is_skewed = |plan: &Plan, it: &StageCost| {
        let work = &it.stage.work;
        let in_stage = plan.operators.iter().filter(|operator| operator.stages.contains(&&*it.stage.name));
        // A stage's first tasks all start their workers and warm the JIT up, whatever their rows.
        let is_start_up = in_stage.map(fixed_cost).sum::<i64>() >= lag(it) / 2;
        let is_alone = |balance: Balance| work.longest_task >= balance.second_task.saturating_mul(2);
        work.tasks >= 3
            && lag(it) >= LEAST_LAG.max(work.median_task.saturating_mul(3)).max(it.stage.elapsed / 3)
            && work.balance.is_none_or(|balance| has_more_input(balance) || is_alone(balance) && !is_start_up)
    };
    let (plan, worst) = facts.stages().filter(|(plan, it)| is_skewed(plan, it)).max_by_key(|(_, stage)| lag(stage))?;
    let stage = &worst.stage;
    let evidence = stage.work.balance.map(|balance| {
        let input = |rows, bytes| match balance.longest_bytes {
            0 => format!("{} rows", count(rows)),
            _ => format!("{} rows and {}", count(rows), human(bytes, Unit::Bytes)),
        };
        format!(
            " It read {}, against a median of {}{}.",
            input(balance.longest_rows, balance.longest_bytes),
            input(balance.median_rows, balance.median_bytes),
            if has_more_input(balance) { "" } else { ", so its rows cost more each" }
        )
    });
    Some(Finding {
        rule: "task-skew",
        sentence: format!(
            "The tasks of {} of \"{}\" are skewed: {} took {}, and the median of {} took {}.{}",
            stage.name,
            plan.name,
            stage.work.straggler,
            duration(stage.work.longest_task),
            count(stage.work.tasks),
            duration(stage.work.median_task),
            evidence.unwrap_or_default()
        ),
        saving: lag(worst),
        advice: format!("Partitions of even work save at most {} of elapsed time.", duration(lag(worst))),
        view: "tree",
        query: under(&[plan.name, &stage.name], &["task", "operator"]),
    })
}

fn spill(facts: &Facts) -> Option<Finding> {
    let spilling = || facts.stages().filter(|(_, it)| it.stage.work.spilled > 0);
    let (plan, StageCost { stage, .. }) = spilling().max_by_key(|(_, it)| it.stage.work.spilled)?;
    let query = QueryText { focus: Some("[Ss]pill".into()), ..under(&[plan.name, &stage.name], &["operator", "code"]) };
    let mut selection = facts.profile.select(&Query::parse(query.clone()).ok()?).ok()?;
    selection.window = facts.window;
    let (saving, others) = (selection.sums().kept, spilling().count() - 1);
    Some(Finding {
        rule: "spill",
        sentence: format!(
            "Tasks spill to disk: {} in {} of \"{}\"{}.",
            human(stage.work.spilled, Unit::Bytes),
            stage.name,
            plan.name,
            if others > 0 { format!(", and less in {others} more") } else { String::new() }
        ),
        saving,
        advice: format!(
            "More partitions or more memory saves at most {} of CPU time there, and its waits for the disk.",
            duration(saving)
        ),
        view: "flame",
        query,
    })
}

fn driver_gaps(facts: &Facts) -> Option<Finding> {
    let Gaps { idle, elapsed, longest_lies, window: longest, .. } = facts.profile.driver_gaps(facts.window)?;
    let offset = |time: i64| Some(format!("{:.3}s", time.saturating_sub(facts.profile.origin).max(0) as f64 / 1e9));
    (idle >= LEAST_GAPS && share(idle, elapsed) >= 0.2).then(|| Finding {
        rule: "driver-gaps",
        sentence: format!(
            "Only the driver worked, and no stage ran, for {} of the time from the first query to the last. The longest gap took {}, {longest_lies}.",
            percent(share(idle, elapsed)),
            duration(longest.length()),
        ),
        saving: idle,
        advice: format!(
            "Less planning and less work on the driver, or queries side by side, save at most {} of elapsed time.",
            duration(idle)
        ),
        view: "flame",
        query: QueryText { from: offset(longest.from), to: offset(longest.to), ..under(&[], &["thread", "code"]) },
    })
}

fn python(facts: &Facts) -> Option<Finding> {
    let (plan, operator) = facts.costliest(0.1, |it| PYTHON.iter().any(|part| it.step.name.contains(part)))?;
    let (name, work) = (&operator.step.name, work_of(operator));
    let parts =
        operator.expressions.iter().filter(|it| ![marker::WORKER_START, marker::CODE_GENERATION].contains(&it.name));
    let parts = Vec::from_iter(parts.take(3).map(|it| format!("{} in {}", duration(it.total), it.name)));
    let remedy =
        if name.starts_with("BatchEval") { "Built-in functions, or a pandas UDF," } else { "Built-in functions" };
    Some(Finding {
        rule: "python-udf",
        sentence: format!(
            "Python UDFs, in {name}, {}used {} of the CPU time of \"{}\"{}{}.",
            besides_fixed_cost(plan, operator),
            percent(share(work, plan.total)),
            plan.name,
            if parts.is_empty() { "" } else { ": " },
            parts.join(", ")
        ),
        saving: work,
        advice: format!("{remedy} save at most {} of CPU time.", duration(work)),
        view: "flame",
        query: under_plan(plan, &[name], &["process", "code"]),
    })
}

fn worker_start(facts: &Facts) -> Option<Finding> {
    let operators = facts.plans.iter().flat_map(|plan| &plan.operators);
    let saving: i64 = operators.map(|operator| operator.cost_of(marker::WORKER_START)).sum();
    let part = share(saving, facts.plans.iter().map(|plan| plan.total).sum());
    (saving >= LEAST_START_UP && part >= 0.1).then(|| Finding {
        rule: "worker-start-up",
        sentence: format!(
            "Python workers used {} of the queries' CPU time to start and to import modules.",
            percent(part)
        ),
        saving,
        advice: format!(
            "That does not grow with the data. Workers that are reused, or fewer imports, save at most {} of CPU time.",
            duration(saving)
        ),
        view: "flame",
        query: under(&[marker::WORKER_START], &["code"]),
    })
}

fn fallback(facts: &Facts) -> Option<Finding> {
    let cost = |plan: &Plan| plan.operators.iter().filter(|it| it.step.fell_back).map(|it| it.own).sum::<i64>();
    let plan = facts.plans.iter().max_by_key(|plan| cost(plan)).filter(|plan| cost(plan) >= LEAST_COST / 2)?;
    let worst = plan.operators.iter().filter(|it| it.step.fell_back).max_by_key(|it| it.own)?;
    Some(Finding {
        rule: "codegen-fallback",
        sentence: format!(
            "In \"{}\", {} fell back from whole-stage code generation. Its unfused operators, such as {}, used {} of the query's CPU time.",
            plan.name,
            worst.stages.first()?,
            worst.step.name,
            percent(share(cost(plan), plan.total))
        ),
        saving: cost(plan),
        advice: format!(
            "That happens for too many columns (the setting codegen.maxFields), for code that is too long or does not compile, and for expressions that cannot generate code. Fusing them saves at most {} of CPU time.",
            duration(cost(plan))
        ),
        view: "plan",
        query: under_plan(plan, &[], &["operator"]),
    })
}
