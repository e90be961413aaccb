//! Reads a task's stack from its root to its leaf. The last frame that names an operator wins, so library code, such as
//! a hash map, stays with the line that called it.

use std::rc::Rc;

use ascribe_model::{Id, marker};
use rustc_hash::FxHashMap;

use super::hint::{Classes, Hint};
use super::source::Source;
use super::stage::Node;
use super::threads::{Part, Task};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Node(usize),
    Marker(&'static str),
}

pub(crate) struct Walk<'a> {
    pub place: Place,
    expression: Option<Rc<str>>,
    column: Option<Rc<str>>,
    /// The expression is a whole part of its operator, whatever code that generates.
    is_in_part: bool,
    /// The known sources that the stack passes through.
    pub files: Vec<Rc<str>>,
    task: &'a Task,
    time: u64,
    sources: &'a FxHashMap<Rc<str>, Source>,
    is_building: bool,
    /// The class whose method, other than `next` or `hasNext`, the current operator is in.
    working_in: Option<Id>,
}

impl Place {
    fn of(node: Option<usize>) -> Self {
        node.map_or(Self::Marker(marker::NO_OPERATOR), Self::Node)
    }
}

impl<'a> Walk<'a> {
    pub fn new(task: &'a Task, time: u64, sources: &'a FxHashMap<Rc<str>, Source>) -> Self {
        let place = Place::Marker(marker::TASK_SETUP);
        Self {
            place,
            expression: None,
            column: None,
            is_in_part: false,
            files: Vec::new(),
            task,
            time,
            sources,
            is_building: false,
            working_in: None,
        }
    }

    /// Nothing if the thread had left its task. `is_cut` says that the stack lacks its root.
    pub fn run(mut self, part: Part, hints: &[Hint], is_cut: bool) -> Option<Self> {
        let computing = match part {
            Part::Worker(node) => return Some(Self { place: Place::of(node), ..self }),
            Part::Helper(node) => {
                self.place = Place::of(node);
                None
            }
            Part::Runner { .. } if self.task.stage.nodes.is_empty() => {
                return Some(Self { place: Place::of(None), ..self });
            }
            Part::Runner { computing } => {
                self.place = if is_cut { Place::Marker(marker::TRUNCATED) } else { self.place };
                computing
            }
        };
        let innermost_rdd = hints.iter().rposition(|hint| matches!(hint, Hint::Compute));
        // An operator that generates code for its own use pays for that. The code of a fused stage is no one's.
        let mut is_in_operator = false;
        for (depth, hint) in hints.iter().enumerate() {
            is_in_operator &= !matches!(hint, Hint::Compute);
            match hint {
                Hint::Idle => return None,
                Hint::Body if matches!(hints.get(depth + 1), None | Some(Hint::Deserialization)) => break,
                Hint::Body => self.go(Place::of(self.task.stage.sink())),
                Hint::Deserialization if self.place == Place::Marker(marker::TASK_SETUP) => break,
                Hint::Compilation => {
                    if is_in_operator && matches!(self.place, Place::Node(_)) {
                        self.set_part(marker::CODE_GENERATION);
                    } else {
                        self.go(Place::Marker(marker::CODE_GENERATION));
                    }
                    break;
                }
                Hint::Compute if Some(depth) == innermost_rdd && computing.is_some() => self.go(Place::of(computing)),
                Hint::HashBuild => self.is_building = true,
                Hint::Generated { file, line, is_fused } => {
                    self.generated(file, *line, *is_fused);
                    is_in_operator = true;
                }
                Hint::Conversion if self.node().is_some_and(|node| !node.parts.is_empty()) => {
                    self.set_part(marker::SERIALIZATION);
                }
                Hint::Operator { classes, owner, simple_class, is_iterator_method } => {
                    is_in_operator = self.operator(classes, *owner, *is_iterator_method);
                    if let Some(parts) = self.node().and_then(|node| node.parts_in(simple_class)) {
                        self.set_part(&parts);
                    }
                }
                Hint::None | Hint::Deserialization | Hint::Compute | Hint::Conversion => {}
            }
        }
        Some(self)
    }

    pub fn node(&self) -> Option<&'a Node> {
        let Place::Node(node) = self.place else { return None };
        Some(&self.task.stage.nodes[node])
    }

    /// With its column, if that is known.
    pub fn expression(&self) -> Option<String> {
        Some(self.node()?.expression(self.expression.as_ref()?, self.column.as_deref()))
    }

    fn set_part(&mut self, name: &str) {
        self.expression = Some(name.into());
        self.column = None;
        self.is_in_part = true;
    }

    fn go(&mut self, place: Place) {
        if place != self.place {
            self.place = place;
            self.expression = None;
            self.column = None;
            self.is_in_part = false;
            self.is_building = false;
            self.working_in = None;
        }
    }

    /// Of the candidates at or below the current operator, the one that it most likely pulls rows from.
    fn nearest(&self, candidates: impl Iterator<Item = usize>) -> Option<usize> {
        let stage = &self.task.stage;
        let (top, below) = match self.place {
            Place::Node(node) => (node, stage.subtree(node)),
            Place::Marker(_) => (0, 0..stage.nodes.len()),
        };
        let path = |node| stage.ancestry(node).take_while(|&above| above > top);
        let candidates = candidates.filter(|node| below.contains(node) && self.task.runs(*node, self.time));
        candidates.min_by_key(|&node| {
            let is_other_side = path(node).last().is_some_and(|input| stage.nodes[input].is_built != self.is_building);
            (is_other_side, path(node).count())
        })
    }

    fn generated(&mut self, file: &Rc<str>, line: u32, is_fused: bool) {
        let (stage, source) = (&*self.task.stage, self.sources.get(file));
        let line = source.and_then(|source| source.line(line));
        if source.is_some() && !self.files.contains(file) {
            self.files.push(file.clone());
        }
        if is_fused {
            let fusions = || stage.fusions.iter().filter(|fusion| fusion.file == *file && source.is_some());
            let top = self.nearest(fusions().filter_map(|fusion| fusion.node(0)));
            let Some(fusion) = fusions().find(|fusion| fusion.node(0) == top).or(fusions().next()) else {
                // Its caller would be a wrong answer.
                return self.go(Place::Marker(marker::NO_OPERATOR));
            };
            match line.and_then(|line| fusion.node(line.ordinal?)) {
                Some(node) => self.go(Place::Node(node)),
                None if top.is_some() => self.go(Place::of(top)),
                None => {}
            }
        } else {
            let users = stage.users.borrow();
            if let Some(user) = self.nearest(users.iter().filter(|(used, _)| used == file).map(|&(_, node)| node)) {
                self.go(Place::Node(user));
            }
        }
        // A function that was split off an expression still belongs to it.
        if let (Place::Node(_), Some(line), false) = (self.place, line, self.is_in_part) {
            self.expression = line.expression.clone().or(self.expression.take());
            self.column = line.column.clone().or(self.column.take());
        }
    }

    /// Returns whether the stage has such an operator.
    fn operator(&mut self, classes: &Classes, owner: Id, is_iterator_method: bool) -> bool {
        let nodes = &self.task.stage.nodes;
        // A sink only writes, and all code that is not named after its operator reads.
        let first = usize::from(matches!(classes, Classes::Containing(_)));
        let matching = || (first..nodes.len()).filter(|&node| classes.has(&nodes[node].class));
        // An iterator that pulls from one of its own class reads from the same kind of operator below it.
        let is_next = is_iterator_method && self.working_in == Some(owner);
        let input = matching().find(|&node| is_next && Place::of(nodes[node].parent) == self.place);
        let Some(node) = input.or_else(|| self.nearest(matching())) else { return false };
        self.go(Place::Node(node));
        self.working_in = self.working_in.or((!is_iterator_method).then_some(owner));
        true
    }
}
