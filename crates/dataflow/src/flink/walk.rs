//! Reads a task's stack from its root to its leaf, along its chain.

use std::rc::Rc;

use ascribe_model::marker;

use super::chain::{Chain, Link};
use super::hint::Hint;

/// Whether a frame's class is a function's. A lambda runs in a method of the class that it is written in.
fn is_of_function(class: &str, function: &str) -> bool {
    class == function.split("$$Lambda").next().unwrap_or(function)
}

/// Those of the `candidates` that the frames up to the next push fit best.
fn narrowed(chain: &Chain, mut candidates: Vec<usize>, ahead: &[Hint]) -> Vec<usize> {
    let classes = || ahead.iter().take_while(|hint| !matches!(hint, Hint::Push)).filter_map(Hint::class);
    let tests: [fn(&str, &Link) -> bool; 2] =
        [|class, link| class == link.class, |class, link| is_of_function(class, &link.function)];
    for fits in tests {
        let is_seen = |index: &usize| classes().any(|class| fits(class, &chain.links[*index]));
        if candidates.len() > 1 && candidates.iter().any(is_seen) {
            candidates.retain(is_seen);
        }
    }
    candidates
}

/// The operator, and the function or the marker under it. Operators that the stack cannot tell apart are all named.
pub(crate) fn walk(chain: &Chain, hints: &[Hint], is_helper: bool) -> (Option<String>, Option<Rc<str>>) {
    let first = || Vec::from_iter((!chain.links.is_empty()).then_some(0));
    let (mut current, mut part) = (if is_helper { first() } else { Vec::new() }, None::<Rc<str>>);
    for (depth, hint) in hints.iter().enumerate() {
        // A timer, a checkpoint or the end of the input can start at any operator.
        if let (true, Some(class)) = (current.is_empty(), hint.class()) {
            let of_class = (0..chain.links.len()).filter(|&index| chain.links[index].class == class);
            current = narrowed(chain, of_class.collect(), &hints[depth..]);
        }
        let is_in_state = part.as_deref() == Some(marker::STATE_ACCESS);
        match hint {
            Hint::Input => current = first(),
            Hint::Push => {
                let outputs = current.iter().flat_map(|&index| chain.links[index].outputs.iter().copied());
                current = narrowed(chain, outputs.collect(), &hints[depth + 1..]);
                part = None;
            }
            // State is kept as bytes.
            Hint::Part(marker::SERIALIZATION) if is_in_state => {}
            Hint::Part(name) => part = Some((*name).into()),
            Hint::Foreign { class, name } => {
                let links = || current.iter().map(|&index| &chain.links[index]);
                // SQL's operators are generated classes, and an aggregate's function is called by its state.
                let is_function = links().any(|link| is_of_function(class, &link.function));
                if part.is_none() && links().all(|link| link.class != **class) || is_in_state && is_function {
                    part = Some(name.clone());
                }
            }
            Hint::None | Hint::Waiting | Hint::Flink { .. } => {}
        }
    }
    let names = Vec::from_iter(current.iter().map(|&index| &*chain.links[index].name));
    ((!names.is_empty()).then(|| names.join(" or ")), part.filter(|part| !names.is_empty() || part.starts_with('[')))
}
