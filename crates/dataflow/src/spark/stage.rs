//! The operators of one stage, as a tree. Its root is the sink, which takes the stage's rows.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use ascribe_model::Region;
use rustc_hash::FxHashMap;

use super::fact::{Expression, Outline, expression_name, operator_name, stage_name};
use super::source::Source;

/// Stands for the stage of work outside any.
const DRIVER: &str = "driver";

/// An expression that runs outside generated code.
pub(crate) struct Part {
    /// The Python function or the class whose frames show it.
    pub frame: String,
    pub name: String,
}

pub(crate) struct Node {
    pub name: String,
    /// Its class in Spark, such as `FilterExec`.
    pub class: String,
    pub parent: Option<usize>,
    pub is_fused: bool,
    pub is_built: bool,
    pub parts: Vec<Part>,
    /// By function, for code that names no column.
    columns: FxHashMap<String, String>,
    /// Where its subtree ends.
    end: usize,
}

/// A generated class that holds several operators.
pub(crate) struct Fusion {
    pub file: Rc<str>,
    /// By the numbers in its marks. The first is the topmost.
    nodes: Vec<Option<usize>>,
}

pub(crate) struct Stage {
    pub query: String,
    pub name: String,
    /// In preorder.
    pub nodes: Vec<Node>,
    pub fusions: Vec<Fusion>,
    by_rdd: FxHashMap<i64, usize>,
    /// The classes of projections and predicates, with the operators that are not fused and call them.
    pub users: RefCell<Vec<(Rc<str>, usize)>>,
}

impl Part {
    fn new(Expression { function, column, frame, .. }: Expression) -> Self {
        Self { frame, name: expression_name(&function, &column) }
    }
}

impl Node {
    /// `column` is the one that the code names.
    pub fn expression(&self, function: &str, column: Option<&str>) -> String {
        let of_plan = || self.columns.get(function).filter(|_| !self.is_fused).map(String::as_str);
        expression_name(function, column.or_else(of_plan).unwrap_or_default())
    }

    /// The parts that run in this class, which cannot be told apart.
    pub fn parts_in(&self, class: &str) -> Option<String> {
        let names = Vec::from_iter(self.parts.iter().filter(|part| part.frame == class).map(|part| &*part.name));
        (!names.is_empty()).then(|| names.join(", "))
    }
}

impl Fusion {
    pub fn node(&self, ordinal: usize) -> Option<usize> {
        *self.nodes.get(ordinal)?
    }
}

impl Stage {
    pub fn new(outline: Outline, redacts: bool) -> Self {
        let (mut nodes, mut by_rdd) = (Vec::new(), FxHashMap::default());
        for (index, node) in outline.nodes.into_iter().enumerate() {
            // An operator may hand on its child's RDD, and the child comes later.
            by_rdd.extend(node.rdds.into_iter().map(|rdd| (rdd, index)));
            nodes.push(Node {
                name: operator_name(&node.name, node.id, redacts),
                class: node.class,
                parent: node.parent.filter(|&parent| parent < index),
                is_fused: node.fused.is_some(),
                is_built: node.built,
                parts: node.parts.into_iter().map(Part::new).collect(),
                columns: node.columns.into_iter().map(|it| (it.function, it.column)).collect(),
                end: index + 1,
            });
        }
        for index in (0..nodes.len()).rev() {
            if let Node { parent: Some(parent), end, .. } = nodes[index] {
                nodes[parent].end = nodes[parent].end.max(end);
            }
        }
        let known = |node: i64| usize::try_from(node).ok().filter(|&node| node < nodes.len());
        let fusions = outline.fusions.into_iter();
        let fusions =
            fusions.map(|it| Fusion { file: it.file.into(), nodes: it.nodes.into_iter().map(known).collect() });
        Self {
            query: outline.query.to_text(redacts),
            name: outline.stage.map_or(DRIVER.into(), stage_name),
            fusions: fusions.collect(),
            nodes,
            by_rdd,
            users: RefCell::default(),
        }
    }

    pub fn sink(&self) -> Option<usize> {
        (!self.nodes.is_empty()).then_some(0)
    }

    pub fn node_of_rdd(&self, rdd: i64) -> Option<usize> {
        self.by_rdd.get(&rdd).copied()
    }

    /// A node and those below it.
    pub fn subtree(&self, node: usize) -> Range<usize> {
        node..self.nodes[node].end
    }

    /// A node and those above it.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }

    /// Whose each line of a source is, in this stage's query. `path` is the source's name in the profile.
    pub fn regions(&self, file: &str, path: &str, source: &Source) -> Vec<Region> {
        let fusion = self.fusions.iter().find(|fusion| &*fusion.file == file);
        let user = self.users.borrow().iter().find(|(used, _)| &**used == file).map(|&(_, node)| node);
        let mut regions: Vec<Region> = Vec::new();
        for (number, line) in (1..).zip(&source.lines) {
            let Some(node) = fusion.map_or(user, |fusion| fusion.node(line.ordinal?)) else { continue };
            let name = |function| self.nodes[node].expression(function, line.column.as_deref());
            let (operator, expression) =
                (&self.nodes[node].name, &*line.expression.as_deref().map(name).unwrap_or_default());
            match regions.last_mut() {
                Some(last) if (last.last + 1, &last.operator, &*last.expression) == (number, operator, expression) => {
                    last.last = number;
                }
                _ => regions.push(Region {
                    query: self.query.clone(),
                    file: path.into(),
                    first: number,
                    last: number,
                    operator: operator.clone(),
                    expression: expression.into(),
                }),
            }
        }
        regions
    }
}
