//! The threads, classes, methods and stacks that an exported recording's events refer to.

use ascribe_model::{SymbolKind, Track};
use ascribe_query::{Label, LabelId, Profile};

use super::encoding::Encoder;
use super::metadata::id_of;
use crate::export::Table;

pub(super) const STATES: [&str; 3] = ["STATE_DEFAULT", "STATE_RUNNABLE", "STATE_SLEEPING"];
const FRAME_TYPES: [&str; 3] = ["JIT compiled", "Native", "Kernel"];

/// A key is the index in its table, and zero stands for nothing.
pub(super) struct Pools<'p> {
    profile: &'p Profile,
    pub classes: Table<String>,
    /// Leaf first.
    pub stacks: Table<Vec<LabelId>>,
    /// The indexes of the tracks that have events.
    threads: Table<Option<u32>>,
}

/// What is not Java has its library for a class, as async-profiler writes it.
fn class_and_method<'p>(label: Label<'p>) -> (String, &'p str) {
    match label.name.rsplit_once('.') {
        Some((class, method)) if label.kind == Some(SymbolKind::Java) => (class.replace('.', "/"), method),
        _ if label.kind == Some(SymbolKind::Native) => (label.module.into(), label.name),
        _ => (String::new(), label.name),
    }
}

fn pool<T>(
    out: &mut Encoder,
    name: &str,
    items: impl ExactSizeIterator<Item = T>,
    mut write: impl FnMut(&mut Encoder, T),
) {
    out.number(id_of(name)).count(items.len());
    for (index, item) in items.enumerate() {
        write(out.count(index + 1), item);
    }
}

impl<'p> Pools<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        // No class is called so, while a frame without a class has the empty name.
        let mut classes = Table::new();
        classes.index("\0".into());
        Self { profile, classes, stacks: Table::from_one(), threads: Table::from_one() }
    }

    pub fn thread(&mut self, track: u32) -> u32 {
        self.threads.index(Some(track))
    }

    /// In the order of their keys.
    pub fn tracks(&self) -> Vec<&'p Track> {
        let all = Vec::from_iter(self.profile.tracks());
        self.threads.items.iter().flatten().map(|&index| all[index as usize]).collect()
    }

    pub fn write(mut self, out: &mut Encoder) {
        let (mut methods, mut symbols) = (Table::<(u32, &str)>::from_one(), Table::<Option<String>>::from_one());
        let mut symbol = |text: &str| symbols.index(Some(text.into()));
        let (labels, tracks) = (&self.profile.labels, self.tracks());
        let mut pools = Encoder::default();
        pool(&mut pools, "jdk.types.StackTrace", self.stacks.items[1..].iter(), |out, frames| {
            out.number(false).count(frames.len());
            for label in frames.iter().map(|&id| labels.get(id)) {
                let (class, name) = class_and_method(label);
                let kind = match label.kind {
                    Some(SymbolKind::Java) => 1,
                    Some(SymbolKind::Kernel) => 3,
                    _ => 2,
                };
                out.number(methods.index((self.classes.index(class), name))).number(label.line).number(0).number(kind);
            }
        });
        pool(&mut pools, "jdk.types.Method", methods.items[1..].iter(), |out, &(class, name)| {
            // A profile keeps no signatures.
            out.number(class).number(symbol(name)).number(symbol("()V")).number(0).number(false);
        });
        pool(&mut pools, "java.lang.Class", self.classes.items[1..].iter(), |out, name| {
            out.number(0).number(symbol(name)).number(0).number(0);
        });
        pool(&mut pools, "java.lang.Thread", tracks.iter(), |out, track| {
            out.text(&track.name).number(track.tid).text(&track.name).number(track.tid).number(0);
        });
        pool(&mut pools, "jdk.types.Symbol", symbols.items[1..].iter(), |out, text| {
            out.text(text.as_deref().unwrap_or_default());
        });
        pool(&mut pools, "jdk.types.FrameType", FRAME_TYPES.iter(), |out, text| _ = out.text(text));
        pool(&mut pools, "jdk.types.ThreadState", STATES.iter(), |out, text| _ = out.text(text));
        out.record(1, |out| {
            // Its time, its duration, the distance to the pools before, its flags, and the number of pools.
            out.number(0).number(0).number(0).number(1).number(7).0.extend(pools.0);
        });
    }
}
