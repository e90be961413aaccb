//! Matches the queries and operators of different runs by what they are. Their numbers shift with every added query.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Side;
use super::names::Names;
use crate::Profile;
use crate::plans::identity::{plan_of, unnumbered, words};
use crate::plans::{Step, kind_of, split_line};

/// Of two plans' words, the share that makes them one query although nothing else says so.
const ALIKE: f64 = 0.6;

/// What a query or an operator is compared by.
#[derive(Clone, Default)]
struct Traits {
    /// Without number and line.
    name: String,
    line: Option<String>,
    words: BTreeSet<String>,
}

/// A query or an operator that some runs have.
struct Known {
    traits: Traits,
    /// Its index among the diff's names.
    name: u32,
    /// By side: how many runs have it, and the last one's description of it.
    seen: [(usize, String); 2],
    operators: Vec<Known>,
}

pub(super) struct MatchedQuery {
    pub name: u32,
    /// By the run's own names.
    pub operators: FxHashMap<String, u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlanChange {
    pub query: String,
    /// Such as `BroadcastHashJoin became SortMergeJoin`.
    pub changes: Vec<String>,
}

#[derive(Default)]
pub(super) struct PlanMatcher {
    queries: Vec<Known>,
}

impl Traits {
    fn of_operator(step: &Step) -> Self {
        let line = split_line(&step.name).1.map(String::from);
        Self { name: kind_of(&step.name).into(), line, words: words(&step.detail).map(String::from).collect() }
    }

    fn of_query(title: &str, steps: &[Step]) -> Self {
        let unnumbered = unnumbered(title);
        let (name, line) = split_line(&unnumbered);
        let all = steps.iter().flat_map(|step| words(&step.detail).chain([kind_of(&step.name)]));
        Self { name, line: line.map(String::from), words: all.map(String::from).collect() }
    }

    fn likeness(&self, other: &Self) -> f64 {
        let common = self.words.intersection(&other.words).count();
        (common + 1) as f64 / (self.words.len() + other.words.len() - common + 1) as f64
    }

    /// Nothing if they cannot be the same. An edit moves all lines below it, so a line counts for little.
    fn operator_score(&self, other: &Self) -> Option<f64> {
        (self.name == other.name).then(|| self.likeness(other) + if self.line == other.line { 0.1 } else { 0.0 })
    }

    fn query_score(&self, other: &Self) -> Option<f64> {
        let (likeness, is_named_alike) = (self.likeness(other), self.name == other.name);
        let is_at_same_line = self.line.is_some() && self.line == other.line;
        let are_described = self.name.ends_with(')') && other.name.ends_with(')');
        let is_same = match is_named_alike {
            true => are_described || is_at_same_line || likeness >= ALIKE,
            false => likeness >= ALIKE && (is_at_same_line || !are_described) && !self.words.is_empty(),
        };
        is_same.then(|| likeness + f64::from(u8::from(is_named_alike)) + if is_at_same_line { 0.1 } else { 0.0 })
    }
}

/// For each of `new`, the one of `known` that it is. The best pairs are made first, and equals pair up in their order.
fn pair(known: &[Known], new: &[Traits], score: fn(&Traits, &Traits) -> Option<f64>) -> Vec<Option<usize>> {
    let mut pairs = Vec::new();
    for (index, traits) in new.iter().enumerate() {
        let scores =
            known.iter().enumerate().filter_map(|(other, it)| Some((score(&it.traits, traits)?, index, other)));
        pairs.extend(scores);
    }
    pairs.sort_by(|one, other| other.0.total_cmp(&one.0));
    let (mut found, mut is_taken) = (vec![None; new.len()], vec![false; known.len()]);
    for (_, index, other) in pairs {
        if found[index].is_none() && !is_taken[other] {
            found[index] = Some(other);
            is_taken[other] = true;
        }
    }
    found
}

fn index_or_new(known: &mut Vec<Known>, found: Option<usize>, traits: Traits, names: &mut Names) -> usize {
    found.unwrap_or_else(|| {
        known.push(Known { traits, name: names.add_operator(), seen: Default::default(), operators: Vec::new() });
        known.len() - 1
    })
}

impl Known {
    fn note(&mut self, side: Side, title: &str, detail: &str, names: &mut Names) {
        let seen = &mut self.seen[side as usize];
        *seen = (seen.0 + 1, detail.into());
        names.list[self.name as usize].name = title.into();
    }

    /// Returns the names of the steps, in their order.
    fn match_steps(&mut self, side: Side, steps: &[Step], names: &mut Names) -> Vec<u32> {
        let traits = Vec::from_iter(steps.iter().map(Traits::of_operator));
        let found = pair(&self.operators, &traits, Traits::operator_score);
        let mut matched = Vec::new();
        for ((step, traits), found) in steps.iter().zip(traits).zip(found) {
            let index = index_or_new(&mut self.operators, found, traits, names);
            self.operators[index].note(side, &step.name, &step.detail, names);
            matched.push(self.operators[index].name);
        }
        matched
    }

    /// Only what holds in all runs of a side counts, since adaptive planning may choose differently each time.
    fn changes(&self, names: &Names) -> Vec<String> {
        let title = |it: &Known| names.list[it.name as usize].name.clone();
        let only_in = |side: usize| {
            let is_only = |it: &&Known| it.seen[side].0 >= self.seen[side].0 && it.seen[1 - side].0 == 0;
            Vec::from_iter(self.operators.iter().filter(is_only))
        };
        // Such as `Join`.
        let family = |it: &Known| it.traits.name[it.traits.name.rfind(char::is_uppercase).unwrap_or(0)..].to_owned();
        let (mut added, mut changes) = (only_in(1), Vec::new());
        for gone in only_in(0) {
            changes.push(match added.iter().position(|new| family(new) == family(gone)) {
                Some(index) => format!("{} became {}", gone.traits.name, title(added.remove(index))),
                None => format!("{} is gone", title(gone)),
            });
        }
        changes.sort_by_key(|change| change.ends_with(" is gone"));
        changes.extend(added.into_iter().map(|new| format!("{} is new", title(new))));
        for operator in self.operators.iter().filter(|it| it.seen.iter().all(|(runs, _)| *runs > 0)) {
            let [before, after] = [0, 1].map(|side| BTreeSet::from_iter(words(&operator.seen[side].1)));
            let new = Vec::from_iter(after.difference(&before).copied().take(4));
            if !new.is_empty() && !operator.seen.iter().any(|(_, detail)| detail.ends_with('…')) {
                changes.push(format!("{} now has {}", title(operator), new.join(", ")));
            }
        }
        changes
    }
}

impl PlanMatcher {
    /// By the names of the run's queries. Each takes the name that it has in the last run.
    pub fn add(&mut self, side: Side, run: &Profile, names: &mut Names) -> FxHashMap<String, MatchedQuery> {
        let mut shapes = Vec::from_iter(&run.plans.shapes);
        shapes.sort_by_key(|(_, shape)| shape.runs.first().map(|run| run.started));
        let (mut repeats, mut indexes) = (Vec::<Vec<_>>::new(), BTreeMap::new());
        for (title, shape) in shapes {
            let index = *indexes.entry(plan_of(title, shape.steps.iter())).or_insert(repeats.len());
            repeats.resize_with(repeats.len().max(index + 1), Vec::new);
            repeats[index].push((title, &shape.steps));
        }
        let traits = Vec::from_iter(repeats.iter().map(|repeats| Traits::of_query(repeats[0].0, repeats[0].1)));
        let found = pair(&self.queries, &traits, Traits::query_score);
        let mut matched = FxHashMap::default();
        for ((repeats, traits), found) in repeats.iter().zip(traits).zip(found) {
            // Some repeats of a statement may have been planned differently.
            let is_variant = |it: &Known| {
                (&it.traits.name, &it.traits.line) == (&traits.name, &traits.line) && it.traits.likeness(&traits) >= 0.9
            };
            let found = found.or_else(|| self.queries.iter().position(is_variant));
            let index = index_or_new(&mut self.queries, found, traits, names);
            let query = &mut self.queries[index];
            query.note(side, repeats[0].0, "", names);
            names.list[query.name as usize].repeats = repeats[1..].iter().map(|(title, _)| (*title).clone()).collect();
            let operators = query.match_steps(side, repeats[0].1, names);
            for (title, steps) in repeats {
                let operators = steps.iter().map(|step| step.name.clone()).zip(operators.iter().copied()).collect();
                matched.insert((*title).clone(), MatchedQuery { name: query.name, operators });
            }
        }
        matched
    }

    pub fn changes(&self, names: &Names) -> Vec<PlanChange> {
        let change = |query: &Known| {
            let changes = match query.seen {
                [(0, _), _] => vec!["the query is new".into()],
                [_, (0, _)] => vec!["the query is gone".into()],
                _ => query.changes(names),
            };
            (!changes.is_empty()).then(|| PlanChange { query: names.list[query.name as usize].name.clone(), changes })
        };
        self.queries.iter().filter_map(change).collect()
    }
}
