//! The operators of one task.

use std::collections::BTreeMap;

use ascribe_model::Operator;
use serde::Deserialize;

/// For a task that no hook has described.
const UNNAMED_JOB: &str = "job";

#[derive(Deserialize)]
pub(crate) struct DescribedTask {
    pub thread: String,
    job: String,
    task: String,
    /// Each comes before those that it feeds.
    operators: Vec<DescribedOperator>,
}

#[derive(Default, Deserialize)]
struct DescribedOperator {
    id: i64,
    name: String,
    class: String,
    #[serde(default)]
    function: String,
    outputs: Vec<i64>,
}

pub(crate) struct Link {
    /// With its number, which is unique in the job.
    pub name: String,
    pub class: String,
    /// The class of the user's function.
    pub function: String,
    pub outputs: Vec<usize>,
}

pub(crate) struct Chain {
    pub job: String,
    pub name: String,
    /// Such as `Map -> Sink (1/2)`.
    pub subtask: String,
    /// The first takes the task's input.
    pub links: Vec<Link>,
}

/// Unless they are simplified, the names of SQL's operators quote their expressions.
fn without_arguments(name: &str) -> String {
    let names = name.split(" -> ").map(|name| name.split('(').next().unwrap_or(name).trim());
    Vec::from_iter(names).join(" -> ")
}

impl Chain {
    pub fn new(DescribedTask { thread, job, task, operators }: DescribedTask, redacts: bool) -> Self {
        let shown = |name: &str| if redacts { without_arguments(name) } else { name.to_owned() };
        let indexes: BTreeMap<i64, usize> = operators.iter().enumerate().map(|(index, it)| (it.id, index)).collect();
        let links = operators.into_iter().enumerate().map(|(index, it)| Link {
            name: format!("{} #{}", shown(&it.name), it.id),
            class: it.class,
            function: it.function,
            outputs: it.outputs.iter().filter_map(|id| indexes.get(id).copied().filter(|&next| next > index)).collect(),
        });
        let position = thread.rsplit_once(" (").map_or("", |(_, rest)| rest.split('#').next().unwrap_or(rest));
        Self {
            // A query that is not given a name is named by its text.
            job: if redacts || job.is_empty() { UNNAMED_JOB.into() } else { format!("job ({job})") },
            name: format!("task {}", shown(&task)),
            subtask: format!("{} ({position}", shown(&task)),
            links: links.collect(),
        }
    }

    /// A thread is named after its operators. They are taken only as far as they do not branch.
    pub fn of_thread_name(thread: &str, redacts: bool) -> Option<Self> {
        let task = thread.rsplit_once(" (")?.0;
        let names = task.split(" -> ").take_while(|name| !name.starts_with('('));
        let operator = |(id, name): (i64, &str)| DescribedOperator {
            id,
            name: name.into(),
            outputs: vec![id + 1],
            ..Default::default()
        };
        let operators = (1..).zip(names).map(operator).collect();
        Some(Self::new(
            DescribedTask { thread: thread.into(), job: String::new(), task: task.into(), operators },
            redacts,
        ))
    }

    /// In a plan, a consumer comes before its input.
    pub fn rows(&self) -> impl Iterator<Item = Operator> {
        let position = |index: usize| (self.links.len() - 1 - index) as i64;
        self.links.iter().enumerate().rev().map(move |(index, link)| Operator {
            query: self.job.clone(),
            name: link.name.clone(),
            position: position(index),
            parent: link.outputs.first().map(|&next| position(next)),
            detail: link.function.clone(),
            ..Operator::default()
        })
    }
}
