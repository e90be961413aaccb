//! DuckDB, by the symbols that it exports. It needs no hook: its operators are classes, and the innermost on a stack is
//! the one at work.

mod hint;

use std::rc::Rc;

use ascribe_model::{Batch, Id, IdHasher, Operator, marker};
use hint::Hint;
use rustc_hash::FxHashMap;

use crate::engine::{Attribution, Engine, IsNew, Sample};
use crate::python_lines::users_line;

const PROFILER: &str = "[profiler]";
const UNNAMED_QUERY: &str = "DuckDB";
/// Nanoseconds. The thread that has asked works on its query too, so it is sampled more often than this.
const CLIENT_SEEN_WITHIN: u64 = 200_000_000;

/// A thread that runs a query. DuckDB's own threads do not show whom they work for.
struct Client {
    tid: u32,
    seen_at: u64,
    query: Rc<str>,
}

#[derive(Default)]
pub(crate) struct DuckDb {
    is_loaded: bool,
    /// By frame.
    hints: FxHashMap<Id, Hint>,
    /// By process.
    clients: FxHashMap<u32, Vec<Client>>,
    /// The last answer's query and operator.
    last: Option<(Rc<str>, Rc<str>)>,
}

impl DuckDb {
    fn query_of(&mut self, sample: &Sample, is_client: bool) -> Rc<str> {
        let clients = self.clients.entry(sample.thread.pid).or_default();
        clients.retain(|client| client.tid != sample.thread.tid && client.seen_at + CLIENT_SEEN_WITHIN > sample.time);
        if is_client {
            let line = users_line(sample.frames.iter().rev().filter_map(|&frame| (sample.place_of)(frame)));
            let query: Rc<str> = line.map_or(UNNAMED_QUERY.into(), |line| format!("{UNNAMED_QUERY} at {line}").into());
            clients.push(Client { tid: sample.thread.tid, seen_at: sample.time, query: query.clone() });
            return query;
        }
        match clients.split_first() {
            Some((first, others)) if others.iter().all(|other| other.query == first.query) => first.query.clone(),
            _ => UNNAMED_QUERY.into(),
        }
    }
}

impl Engine for DuckDb {
    fn name(&self) -> &'static str {
        "duckdb"
    }

    fn notice_library(&mut self, file_name: &str) {
        self.is_loaded |= file_name.contains("duckdb");
    }

    fn attribute(&mut self, sample: &Sample) -> Option<Attribution> {
        if !self.is_loaded {
            return None;
        }
        let (mut operator, mut role, mut function) = (None::<Rc<str>>, None, None);
        let (mut is_client, mut is_executing, mut is_planning, mut is_in_expression) = (false, false, false, false);
        let mut other = marker::NO_OPERATOR;
        for &frame in sample.frames {
            let hint = || (sample.place_of)(frame).map_or(Hint::None, |(symbol, _)| Hint::of(symbol));
            match self.hints.entry(frame).or_insert_with(hint) {
                Hint::Client => is_client = true,
                Hint::Planning => is_planning = true,
                Hint::Profiling => other = PROFILER,
                Hint::Task => is_executing = true,
                Hint::Operator { name, role: own_role, is_sure }
                    if !is_planning && (*is_sure || operator.is_none()) =>
                {
                    role = own_role.or(role);
                    operator = Some(name.clone());
                    is_in_expression = false;
                    function = None;
                }
                Hint::Expression => {
                    is_in_expression = true;
                    function = None;
                }
                Hint::Function(name) if is_in_expression && function.is_none() => function = Some(name.clone()),
                _ => {}
            }
        }
        if !is_client && !is_executing && operator.is_none() {
            return None;
        }
        let query = self.query_of(sample, is_client);
        self.last = operator.clone().map(|operator| (query.clone(), operator));
        let (stage, marker) =
            (if is_executing { "pipeline" } else { "client" }, if is_planning { marker::PLANNING } else { other });
        let levels = [&*query, role.unwrap_or(stage), operator.as_deref().unwrap_or(marker)];
        Some(Attribution::new(levels, function.as_deref().filter(|_| operator.is_some()), None))
    }

    fn describe_last(&self, is_new: IsNew, out: &mut Batch) {
        if let Some((query, operator)) = &self.last
            && is_new(IdHasher::new("operator").text(query).text(operator).finish())
        {
            out.operators.push(Operator {
                query: query.to_string(),
                name: operator.to_string(),
                ..Operator::default()
            });
        }
    }
}
