//! Shows a query, its operators and their expressions under the titles that its driver has given them.

use std::sync::LazyLock;

use ascribe_model::{Batch, Operator, Symbol, SymbolKind};
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::forest::{Forest, TOP};
use crate::{Axis, Labels};

static LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(.*?) at (\S[^(]*:\d+)(.*)$").expect("the pattern is valid"));

/// A title without its line, and that line.
pub fn split_line(title: &str) -> (String, Option<&str>) {
    match LINE.captures(title).map(|parts| parts.extract()) {
        Some((_, [before, line, after])) => (format!("{before}{after}"), Some(line)),
        None => (title.into(), None),
    }
}

/// Of `Filter #2 at job.py:12`, that is `Filter`.
pub fn kind_of(operator: &str) -> &str {
    operator.rsplit_once(" #").map_or(operator, |(kind, _)| kind)
}

#[derive(Default)]
struct QueryTitles {
    title: String,
    operators: FxHashMap<String, Operator>,
}

impl QueryTitles {
    fn operator(&self, name: &str) -> String {
        match self.operators.get(name) {
            Some(operator) => operator.title.clone(),
            // Titles are numbered anew, so its own number may be another's.
            None if !self.operators.is_empty() && name.contains(" #") => format!("{} (dropped)", kind_of(name)),
            None => name.into(),
        }
    }

    fn expression(&self, operator: &str, name: &str) -> String {
        let lines = self.operators.get(operator).map(|operator| &operator.lines);
        let line = lines.and_then(|lines| lines.get(name).or_else(|| lines.get(name.rsplit_once(" AS ")?.1)));
        line.map_or(name.into(), |line| format!("{name} at {line}"))
    }
}

/// By the names of queries.
pub(crate) struct Titles(FxHashMap<String, QueryTitles>);

/// Keeps of each query its final plans, or else its latest.
fn drop_outdated(rows: &mut Batch) {
    let mut latest = FxHashMap::<String, i64>::default();
    for operator in &rows.operators {
        let known = latest.entry(operator.query.clone()).or_default();
        *known = operator.revision.unwrap_or(i64::MAX).max(*known);
    }
    rows.operators.retain(|operator| operator.revision.unwrap_or(i64::MAX) == latest[&operator.query]);
    let mut seen = FxHashSet::default();
    rows.queries.sort_by_key(|run| run.is_running);
    rows.queries.retain(|run| seen.insert((run.name.clone(), run.driver, run.started)) || !run.is_running);
}

impl Titles {
    /// Also gives the rows their titles.
    pub fn take(rows: &mut Batch) -> Self {
        drop_outdated(rows);
        let mut titles = FxHashMap::<String, QueryTitles>::default();
        for run in rows.queries.iter().filter(|run| !run.title.is_empty()) {
            titles
                .entry(run.name.clone())
                .or_insert_with(|| QueryTitles { title: run.title.clone(), ..Default::default() });
        }
        for operator in rows.operators.iter().filter(|operator| !operator.title.is_empty()) {
            if let Some(query) = titles.get_mut(&operator.query) {
                query.operators.entry(operator.name.clone()).or_insert_with(|| operator.clone());
            }
        }
        for operator in &mut rows.operators {
            if let Some(query) = titles.get(&operator.query) {
                operator.name = query.operator(&operator.name);
            }
        }
        for region in &mut rows.regions {
            if let Some(query) = titles.get(&region.query) {
                region.expression = query.expression(&region.operator, &region.expression);
                region.operator = query.operator(&region.operator);
            }
        }
        let names = (rows.queries.iter_mut().map(|it| &mut it.name))
            .chain(rows.operators.iter_mut().map(|it| &mut it.query))
            .chain(rows.stages.iter_mut().map(|it| &mut it.query))
            .chain(rows.regions.iter_mut().map(|it| &mut it.query));
        for name in names {
            if let Some(query) = titles.get(name) {
                name.clone_from(&query.title);
            }
        }
        Self(titles)
    }

    /// `ends` are those of operator paths.
    pub fn apply(&self, ends: impl Iterator<Item = u32>, forest: &mut Forest, labels: &mut Labels) {
        if self.0.is_empty() {
            return;
        }
        let mut titled = std::collections::BTreeMap::new();
        for end in FxHashSet::from_iter(ends) {
            let mut nodes =
                Vec::from_iter(std::iter::successors(Some(end), |&it| Some(forest.parent(it)).filter(|&it| it != TOP)));
            nodes.reverse();
            let names = Vec::from_iter(nodes.iter().map(|&node| labels.get(forest.label(node, &Axis::Code)).name));
            let Some(query) = self.0.get(names[0]) else { continue };
            for (depth, (&node, &name)) in nodes.iter().zip(&names).enumerate() {
                let title = match depth {
                    0 => query.title.clone(),
                    2 => query.operator(name),
                    3 => query.expression(names[2], name),
                    _ => continue,
                };
                if title != name {
                    titled.insert(node, title);
                }
            }
        }
        for (node, title) in titled {
            forest.rename(node, labels.add_symbol(Symbol::new(SymbolKind::Operator, title, "", "")).name);
        }
    }
}
