//! The trees that were built last. Zooming and searching reuse them.

use std::sync::{Arc, Mutex, PoisonError};

use ascribe_query::{Axis, Profile, Query, QueryError, QueryText, Recursion, Tree};

/// The source view needs two at once: by code and by line.
const CACHED_TREES: usize = 2;
/// A larger tree is dropped before the next is built.
const KEPT_TREE_BYTES: usize = 128 << 20;

type Key = (QueryText, Recursion);

/// The most recently used last.
#[derive(Default)]
pub(super) struct Trees(Mutex<Vec<(Key, Arc<Tree>)>>);

impl Trees {
    pub fn get(
        &self,
        profile: &Profile,
        query: &Query,
        by: &[Axis],
        recursion: Recursion,
    ) -> Result<Arc<Tree>, QueryError> {
        let metric = Some(profile.metric_of(query).into());
        let key = (QueryText { metric, by: by.iter().map(Axis::to_string).collect(), ..query.text.clone() }, recursion);
        // Held while building, so that a burst of questions never has many trees in memory.
        let mut trees = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let tree = match trees.iter().position(|(known, _)| *known == key) {
            Some(index) => trees.remove(index).1,
            None => {
                let selection = profile.select(query)?;
                // Nested axes can multiply a tree's size, so they get all the room.
                trees.retain(|(_, tree)| by.len() == 1 && tree.bytes() <= KEPT_TREE_BYTES);
                if trees.len() == CACHED_TREES {
                    trees.remove(0);
                }
                Arc::new(selection.tree(by, recursion))
            }
        };
        trees.push((key, Arc::clone(&tree)));
        Ok(tree)
    }
}
