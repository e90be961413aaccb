//! Removes the literals of queries from a profile that was recorded with them.

use ascribe_model::{Batch, Frame, Id, Node, Symbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::redact;

/// Leaves what `record --redact` would have written. An id is a hash of a name, so the ids change with the names.
#[derive(Default)]
pub struct Redactor {
    /// The new id of each symbol, frame and node that has one.
    renamed: FxHashMap<Id, Id>,
    /// A node may come before its parent, so nodes wait for the next event.
    waiting: Vec<Node>,
}

/// A query's name ends in its description, and an operator's in its number. Stages and expressions have no literals.
fn redact_name(name: &mut String) {
    let is_query = ["query ", "job "].iter().any(|kind| name.starts_with(kind));
    match name.rsplit_once(" #") {
        _ if is_query => name.truncate(name.find(" (").unwrap_or(name.len())),
        Some((operator, number)) => *name = format!("{} #{number}", redact::name(operator).trim()),
        None => {}
    }
}

impl Redactor {
    pub fn redact(&mut self, batch: &mut Batch) {
        for symbol in batch.symbols.iter_mut().filter(|symbol| symbol.kind == SymbolKind::Operator) {
            let mut name = symbol.name.clone();
            redact_name(&mut name);
            if name != symbol.name {
                let redacted = Symbol::new(symbol.kind, name, &*symbol.module, &*symbol.file);
                self.renamed.insert(symbol.id, redacted.id);
                *symbol = redacted;
            }
        }
        for frame in &mut batch.frames {
            if let Some(&symbol) = self.renamed.get(&frame.symbol) {
                let redacted = Frame::new(symbol, frame.line, frame.mode);
                self.renamed.insert(frame.id, redacted.id);
                *frame = redacted;
            }
        }
        self.waiting.append(&mut batch.nodes);
        if !batch.events.is_empty() {
            batch.nodes = std::mem::take(&mut self.waiting);
            self.rename_nodes(&mut batch.nodes);
        }
        for event in &mut batch.events {
            for path in [&mut event.code, &mut event.operator, &mut event.data, &mut event.kernel] {
                *path = path.map(|node| self.current(node));
            }
        }
        redact_plans(batch);
    }

    fn current(&self, id: Id) -> Id {
        self.renamed.get(&id).copied().unwrap_or(id)
    }

    /// Each pass settles one more level at least, and paths with a query's name in them are short.
    fn rename_nodes(&mut self, nodes: &mut [Node]) {
        const DEEPEST_PATH: usize = 64;
        let stored = nodes.to_vec();
        for _ in 0..DEEPEST_PATH {
            let mut is_settled = true;
            for (node, stored) in nodes.iter_mut().zip(&stored) {
                let (parent, frame) = (stored.parent.map(|parent| self.current(parent)), self.current(stored.frame));
                if (parent, frame) != (node.parent, node.frame) {
                    *node = Node::new(parent, frame);
                    self.renamed.insert(stored.id, node.id);
                    is_settled = false;
                }
            }
            if is_settled {
                return;
            }
        }
    }
}

fn redact_plans(batch: &mut Batch) {
    for query in &mut batch.queries {
        redact_name(&mut query.name);
        redact_name(&mut query.title);
    }
    for stage in &mut batch.stages {
        redact_name(&mut stage.query);
    }
    for operator in &mut batch.operators {
        redact_name(&mut operator.query);
        redact_name(&mut operator.name);
        redact_name(&mut operator.title);
        operator.detail.clear();
    }
    for region in &mut batch.regions {
        redact_name(&mut region.query);
        redact_name(&mut region.operator);
    }
    for listing in &mut batch.listings {
        listing.text = redact::source(&listing.text);
    }
}

#[cfg(test)]
mod tests {
    use ascribe_model::{Event, Mode};

    use super::*;

    /// The nodes come leaf first, and the event in a batch of its own.
    fn rows(path: [&str; 3]) -> [Batch; 2] {
        let (mut names, mut leaf) = (Batch::default(), None);
        for name in path {
            let frame = names.define(Symbol::new(SymbolKind::Operator, name, "", ""), 0, Mode::Plain);
            names.nodes.insert(0, Node::new(leaf, frame));
            leaf = Some(names.nodes[0].id);
        }
        [names, Batch { events: vec![Event { operator: leaf, ..Event::default() }], ..Batch::default() }]
    }

    #[test]
    fn names_and_ids_become_those_of_a_redacted_recording() {
        let mut found = rows(["query 1: count at a.py:2 (pin #4711)", "stage 0", "Scan JDBCRelation(x #1 = 4711) #3"]);
        let mut redactor = Redactor::default();
        for batch in &mut found {
            redactor.redact(batch);
        }
        let mut expected = rows(["query 1: count at a.py:2", "stage 0", "Scan JDBCRelation #3"]);
        expected[1].nodes = std::mem::take(&mut expected[0].nodes);
        assert_eq!(found, expected);
    }
}
