//! The tags that a program defines through the tagging API.

use std::ops::RangeInclusive;

use ascribe_attach::tags::TagFact;
use ascribe_model::{Batch, Diagnostic, Id, Symbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::attributor::{Attribution, Attributor, Sampled};
use crate::sink::{Code, Sink};
use crate::symbolize::catalog::Catalog;

/// Once this many tags or ranges of lines are new, the ones before them are forgotten.
const GENERATION: usize = 100_000;
const MAX_DEPTH: usize = 256;
const UNKNOWN_TAG: &str = "[unknown tag]";

#[derive(Default)]
struct Generation {
    /// Each tag's parent, and its name with its level as the module.
    tags: FxHashMap<u64, (u64, Symbol)>,
    /// By class, the newest last.
    lines: FxHashMap<String, Vec<(RangeInclusive<u64>, u64)>>,
    size: usize,
}

/// The newer generation first. A server defines tags for as long as it runs, and one that is in use moves up.
#[derive(Default)]
pub struct Tags([Generation; 2]);

impl Tags {
    fn definition(&mut self, tag: u64) -> Option<&(u64, Symbol)> {
        let [newer, older] = &mut self.0;
        newer.tags.extend(older.tags.remove_entry(&tag));
        newer.tags.get(&tag)
    }

    /// The tag and its ancestors, innermost first.
    fn ancestry(&mut self, mut tag: u64) -> Vec<(u64, Symbol)> {
        let mut found = Vec::new();
        while tag != 0 && found.len() < MAX_DEPTH {
            let (parent, symbol) = self.definition(tag).cloned().unwrap_or_else(|| (0, Symbol::marker(UNKNOWN_TAG)));
            found.push((std::mem::replace(&mut tag, parent), symbol));
        }
        found
    }

    fn of_youngest_line(&self, frames: &[Id], catalog: &Catalog) -> Option<u64> {
        let of_frame = |&frame: &Id| {
            let (symbol, line) = catalog.place_of(frame).filter(|(symbol, _)| symbol.kind == SymbolKind::Java)?;
            let class = symbol.name.rsplit_once('.')?.0;
            let mut ranges = self.0.iter().filter_map(|it| it.lines.get(class)).flat_map(|ranges| ranges.iter().rev());
            ranges.find(|(lines, _)| lines.contains(&line.into())).map(|&(_, tag)| tag).filter(|&tag| tag != 0)
        };
        self.0.iter().any(|it| !it.lines.is_empty()).then(|| frames.iter().rev().find_map(of_frame))?
    }
}

impl Attributor for Tags {
    fn learn(&mut self, sink: &Sink, catalog: &mut Catalog) {
        for (tag, fact) in &sink.tag_facts {
            if self.0[0].size == GENERATION {
                self.0 = [Generation::default(), std::mem::take(&mut self.0[0])];
                let message = "tags that had not been used for 100,000 definitions were forgotten";
                catalog.define(Batch {
                    diagnostics: vec![Diagnostic::info("tags-forgotten", message)],
                    ..Batch::default()
                });
            }
            let newer = &mut self.0[0];
            newer.size += 1;
            match fact {
                TagFact::Defined { parent, level, name } => {
                    newer.tags.insert(*tag, (*parent, Symbol::new(SymbolKind::Tag, name, level, "")));
                }
                TagFact::Lines { class, first, last } => {
                    newer.lines.entry(class.clone()).or_default().push((*first..=*last, *tag));
                }
                _ => {}
            }
        }
    }

    fn attribute(&mut self, sampled: &Sampled, catalog: &mut Catalog) -> Option<Attribution> {
        let (Code::Stack(trace) | Code::JavaStack(trace)) = &sampled.entry.code else { return None };
        let mut tags = trace.tag.map(|tag| self.ancestry(tag)).unwrap_or_default();
        // A scope that lies below a line's tag was opened by that line. Any other was opened around it.
        if let Some(line) = self.of_youngest_line(sampled.frames, catalog)
            && tags.iter().all(|&(tag, _)| tag != line)
        {
            tags = self.ancestry(line);
        }
        let path: Vec<_> = tags.into_iter().rev().map(|(_, symbol)| symbol).collect();
        let levels = path.iter().filter(|symbol| !symbol.module.is_empty());
        let attributes = levels.map(|symbol| (format!("label:{}", symbol.module), symbol.name.clone())).collect();
        (!path.is_empty()).then_some(Attribution { path, attributes })
    }
}
