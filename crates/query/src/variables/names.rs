//! The `variable` axis: one name for each `data` path, as short as tells it from the others.

use std::collections::{BTreeMap, BTreeSet};

use ascribe_model::SymbolKind;
use rustc_hash::FxHashMap;

use crate::forest::{Forest, TOP};
use crate::{Axis, LabelId, Labels};

struct Candidate {
    node: u32,
    name: String,
    /// The functions on its path with their lines, the innermost first; for a static, its file.
    places: Vec<String>,
    shown: Vec<usize>,
}

/// Shows the first place at which the members of `group` differ, until they differ no more.
fn tell_apart(group: Vec<&mut Candidate>) {
    let mut pending = vec![(group, 0)];
    while let Some((group, from)) = pending.pop() {
        let longest = group.iter().map(|it| it.places.len()).max().unwrap_or(0);
        let differs = |&depth: &usize| group.iter().any(|it| it.places.get(depth) != group[0].places.get(depth));
        let Some(depth) = (from..longest).find(differs) else { continue };
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for candidate in group {
            candidate.shown.push(depth);
            parts.entry(candidate.places.get(depth).cloned()).or_default().push(candidate);
        }
        pending.extend(parts.into_values().map(|part| (part, depth + 1)));
    }
}

/// By node.
pub(crate) fn label(nodes: BTreeSet<u32>, forest: &Forest, labels: &mut Labels) -> FxHashMap<u32, LabelId> {
    let candidate = |node: u32| {
        let own = labels.get(forest.label(node, &Axis::Line));
        let callers =
            std::iter::successors(Some(forest.parent(node)), |&it| Some(forest.parent(it))).take_while(|&it| it != TOP);
        let mut places: Vec<_> =
            callers.map(|it| labels.get(forest.label(it, &Axis::Line)).text().into_owned()).collect();
        if places.is_empty() && !own.file.is_empty() {
            places.push(format!("{}:{}", own.file.rsplit('/').next().unwrap_or_default(), own.line));
        }
        // A name in brackets says nothing by itself, and neither does the type of a Java array that has a site.
        let is_array = own.name.ends_with("[]")
            && matches!(
                labels.get(forest.label(forest.parent(node), &Axis::Code)).kind,
                Some(SymbolKind::Java | SymbolKind::Variable)
            );
        let is_nameless = own.kind == Some(SymbolKind::Variable) && (own.name.starts_with('[') || is_array);
        Candidate { node, name: own.name.into(), places, shown: if is_nameless { vec![0] } else { Vec::new() } }
    };
    let mut candidates: Vec<_> = nodes.into_iter().map(candidate).collect();
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for it in &mut candidates {
        by_name.entry(it.name.clone()).or_default().push(it);
    }
    for group in by_name.into_values() {
        tell_apart(group);
    }
    let label = |Candidate { node, name, places, mut shown }| {
        shown.dedup();
        let places: Vec<&str> = shown.into_iter().filter_map(|depth| Some(&**places.get(depth)?)).collect();
        (node, labels.add_value(&if places.is_empty() { name } else { format!("{name} ({})", places.join(" from ")) }))
    };
    candidates.into_iter().map(label).collect()
}
