//! Call paths as a reader wants them: one for all of a JIT's versions, and without the runtime's frames at the end.

use ascribe_model::{SymbolKind, marker};
use rustc_hash::FxHashMap;

use crate::{Axis, Label, LabelId, Profile};

/// How the names and the files start of the layers between a program and its driver.
const RUNTIME_NAMES: [&str; 5] = ["uk.ac.manchester.tornado.", "org.lwjgl.", "org.jocl.", "com.aparapi.", "jcuda."];
const RUNTIME_MODULES: [&str; 5] = ["libOpenCL", "libcuda.", "libcudart", "libtornado", "liblwjgl"];
const JDK: [&str; 4] = ["java.", "jdk.", "sun.", "org.graalvm."];
const TORNADO_EXAMPLES: &str = "uk.ac.manchester.tornado.examples.";
const SHOWN_FRAMES: usize = 5;

pub(super) struct Sites<'p> {
    profile: &'p Profile,
    /// `Line` tells apart the calls within one function.
    axis: Axis,
    of_nodes: FxHashMap<u32, usize>,
    numbers: FxHashMap<Vec<LabelId>, usize>,
    /// Root first.
    paths: Vec<Vec<LabelId>>,
}

impl<'p> Sites<'p> {
    pub fn new(profile: &'p Profile, axis: Axis) -> Self {
        Self { profile, axis, of_nodes: FxHashMap::default(), numbers: FxHashMap::default(), paths: Vec::new() }
    }

    pub fn of(&mut self, node: u32) -> usize {
        *self.of_nodes.entry(node).or_insert_with(|| {
            let mut path: Vec<_> = self.profile.path_to(node, &self.axis).collect();
            path.drain(..own_frame(self.profile, &path).unwrap_or(0));
            path.reverse();
            *self.numbers.entry(path).or_insert_with_key(|path| {
                self.paths.push(path.clone());
                self.paths.len() - 1
            })
        })
    }

    /// The longest path that those of all `nodes` start with.
    pub fn common(&mut self, nodes: impl IntoIterator<Item = u32>) -> usize {
        let sites: Vec<_> = nodes.into_iter().map(|node| self.of(node)).collect();
        let mut common = sites.first().map(|&first| self.paths[first].clone()).unwrap_or_default();
        for site in sites {
            common.truncate(common.iter().zip(&self.paths[site]).take_while(|(one, other)| one == other).count());
        }
        self.paths.push(common);
        self.paths.len() - 1
    }

    /// Root first.
    pub fn frames(&self, site: usize) -> Vec<String> {
        self.paths[site].iter().map(|&label| self.profile.labels.get(label).text().into_owned()).collect()
    }

    /// Nothing for a path that is unknown.
    pub fn leaf(&self, site: usize) -> Option<&'p str> {
        self.paths[site]
            .last()
            .map(|&label| self.profile.labels.get(label).name)
            .filter(|&name| name != marker::UNKNOWN)
    }

    pub fn text(&self, site: usize) -> String {
        path_text(&self.frames(site))
    }
}

/// The youngest frame of the program's own in a path that starts at its leaf.
fn own_frame(profile: &Profile, path: &[LabelId]) -> Option<usize> {
    let starts = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let labels = || path.iter().map(|&label| profile.labels.get(label));
    let is_framework = |label: Label| starts(label.name, &RUNTIME_NAMES) && !label.name.starts_with(TORNADO_EXAMPLES);
    let entry = labels().rposition(is_framework).unwrap_or(0);
    labels().enumerate().position(|(depth, label)| {
        // Below a framework's entry, the JDK and native code work for the framework.
        let is_borrowed = depth < entry && (label.kind != Some(SymbolKind::Java) || starts(label.name, &JDK));
        !is_framework(label) && !is_borrowed && !starts(label.module, &RUNTIME_MODULES)
    })
}

/// The end of a call path, as far as a sentence can hold it.
pub fn path_text(frames: &[String]) -> String {
    let main = frames.iter().position(|frame| frame.split(':').next() == Some("main")).unwrap_or(0);
    let first = frames.len().saturating_sub(SHOWN_FRAMES).max(main);
    match &frames[first..] {
        [] => marker::UNKNOWN.into(),
        shown => format!("{}{}", if first > main { "… > " } else { "" }, shown.join(" > ")),
    }
}
