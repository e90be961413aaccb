//! Advice on queries. Each rule names its worst case.

use std::collections::BTreeMap;

use ascribe_model::{QueryRun, Unit, metric};

use super::{OperatorCost, Plan, StageCost};
use crate::amount::{count, duration, human, percent, share};
use crate::findings::Finding;
use crate::{Profile, Query, QueryText, Window};

/// Less CPU time than this is no reason to change a query.
const LEAST_COST: i64 = 100_000_000;
/// A JVM's first tasks load its classes, and can lag the others by less than this.
const LEAST_LAG: i64 = 700_000_000;
const LEAST_GAPS: i64 = 1_000_000_000;
/// Parts of the names of operators that run Python.
const PYTHON: [&str; 3] = ["Python", "Pandas", "InArrow"];

const RULES: [fn(&Facts) -> Option<Finding>; 6] = [dominant, skew, spill, driver_gaps, python, fallback];

struct Facts<'p> {
    profile: &'p Profile,
    window: Window,
    plans: Vec<Plan<'p>>,
}

pub(crate) fn find(profile: &Profile, window: Window) -> Vec<Finding> {
    let cpu = (!profile.plans.shapes.is_empty()).then(|| profile.select_metric(metric::CPU, window));
    let Some(cpu) = cpu.flatten() else { return Vec::new() };
    let facts = Facts { profile, window, plans: cpu.plans() };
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

impl<'p> Facts<'p> {
    /// The costliest operator that passes a test and has a share of its query.
    fn costliest(&self, least: f64, test: impl Fn(&OperatorCost) -> bool) -> Option<(&Plan<'p>, &OperatorCost<'p>)> {
        let all = self.plans.iter().flat_map(|plan| plan.operators.iter().map(move |operator| (plan, operator)));
        all.filter(|(plan, it)| it.own >= LEAST_COST && share(it.own, plan.total) >= least && test(it))
            .max_by_key(|(_, operator)| operator.own)
    }

    fn stages(&self) -> impl Iterator<Item = (&Plan<'p>, &StageCost<'p>)> {
        self.plans.iter().flat_map(|plan| plan.stages.iter().map(move |stage| (plan, stage)))
    }
}

fn dominant(facts: &Facts) -> Option<Finding> {
    let (plan, operator) = facts.costliest(0.4, |operator| !operator.step.name.starts_with('['))?;
    let expression = operator.expressions.first().filter(|expression| share(expression.total, operator.own) >= 0.4);
    let within = expression.map(|it| format!(", {} of that in {}", percent(share(it.total, operator.own)), it.name));
    let (name, part) = (&operator.step.name, percent(share(operator.own, plan.total)));
    let (rule, remedy, saving) = match expression {
        Some(expression) => ("dominant-expression", "A cheaper expression, or fewer rows for it,", expression.total),
        None => ("dominant-operator", "Giving it fewer or narrower rows", operator.own),
    };
    Some(Finding {
        rule,
        sentence: format!(
            "{name} dominates \"{}\": it used {part} of its CPU time{}.",
            plan.name,
            within.unwrap_or_default()
        ),
        saving,
        advice: format!("{remedy} saves at most {} of CPU time.", duration(saving)),
        view: "plan",
        query: under(&[plan.name], &["operator", "code"]),
    })
}

fn skew(facts: &Facts) -> Option<Finding> {
    let lag = |it: &StageCost| it.stage.work.longest_task.saturating_sub(it.stage.work.median_task);
    let is_skewed = |it: &StageCost| {
        it.stage.work.tasks >= 3
            && lag(it) >= LEAST_LAG.max(it.stage.work.median_task.saturating_mul(3)).max(it.stage.elapsed / 3)
    };
    let (plan, worst) = facts.stages().filter(|(_, stage)| is_skewed(stage)).max_by_key(|(_, stage)| lag(stage))?;
    let stage = worst.stage;
    Some(Finding {
        rule: "task-skew",
        sentence: format!(
            "The tasks of {} of \"{}\" are skewed: {} took {}, and the median of {} took {}.",
            stage.name,
            plan.name,
            stage.work.straggler,
            duration(stage.work.longest_task),
            count(stage.work.tasks),
            duration(stage.work.median_task)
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

/// The times between one driver's first query and its last in which no stage ran, and how long that is in all.
fn gaps(facts: &Facts, runs: &[&QueryRun]) -> Option<(Vec<Window>, i64)> {
    let (from, to) = (runs.iter().map(|run| run.started).min()?, runs.iter().map(|run| run.ended).max()?);
    let range = Window { from: from.max(0), to: to.max(0) }.intersect(facts.window);
    let (mut gaps, mut idle_since) = (Vec::new(), range.from);
    for &(started, ended) in facts.profile.plans.busy.iter().chain([&(range.to, range.to)]) {
        gaps.extend(Some(Window { from: idle_since, to: started.min(range.to) }).filter(|gap| gap.from < gap.to));
        idle_since = idle_since.max(ended);
    }
    Some((gaps, range.length()))
}

fn driver_gaps(facts: &Facts) -> Option<Finding> {
    let mut by_driver = BTreeMap::<_, Vec<_>>::new();
    for shape in facts.profile.plans.shapes.values().filter(|shape| !shape.stages.is_empty()) {
        shape.runs.iter().for_each(|run| by_driver.entry(run.driver).or_default().push(run));
    }
    let sum = |gaps: &[Window]| gaps.iter().map(|gap| gap.length()).sum::<i64>();
    let of_drivers = by_driver.values().filter_map(|runs| Some((runs, gaps(facts, runs)?)));
    let (runs, (gaps, elapsed)) = of_drivers.max_by_key(|(_, (gaps, _))| sum(gaps))?;
    let (idle, longest) = (sum(&gaps), gaps.iter().max_by_key(|gap| gap.length())?);
    let next = runs.iter().filter(|run| run.ended >= longest.to).min_by_key(|run| run.ended)?;
    let offset = |time: i64| Some(format!("{:.3}s", time.saturating_sub(facts.profile.origin).max(0) as f64 / 1e9));
    (idle >= LEAST_GAPS && share(idle, elapsed) >= 0.2).then(|| Finding {
        rule: "driver-gaps",
        sentence: format!(
            "Only the driver worked, and no stage ran, for {} of the time from the first query to the last. The longest gap took {}, {} \"{}\".",
            percent(share(idle, elapsed)),
            duration(longest.length()),
            if next.started.saturating_sub(longest.from) > longest.length() / 2 { "before" } else { "in" },
            next.name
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
    let (name, part) = (&operator.step.name, percent(share(operator.own, plan.total)));
    let remedy =
        if name.starts_with("BatchEval") { "Built-in functions, or a pandas UDF," } else { "Built-in functions" };
    Some(Finding {
        rule: "python-udf",
        sentence: format!("A Python UDF, in {name}, used {part} of the CPU time of \"{}\".", plan.name),
        saving: operator.own,
        advice: format!("{remedy} save at most {} of CPU time.", duration(operator.own)),
        view: "flame",
        query: under(&[plan.name, name], &["process", "code"]),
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
            "Spark does that for too many columns (spark.sql.codegen.maxFields), for code that is too long or does not compile, and for expressions that cannot generate code. Fusing them saves at most {} of CPU time.",
            duration(cost(plan))
        ),
        view: "plan",
        query: under(&[plan.name], &["operator"]),
    })
}
