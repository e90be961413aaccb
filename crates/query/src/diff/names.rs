//! Matches the labels of different profiles.

use std::sync::LazyLock;

use ascribe_model::SymbolKind;
use regex::Regex;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Label;

/// A process's id.
static PID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" \[\d+\]( rank \d+)?$").expect("the pattern is valid"));
/// A lambda's number and address, which other tools leave in its name.
static LAMBDA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$\$Lambda)(\$\d+)?([./+]\d[0-9a-fx]*)?").expect("the pattern is valid"));

/// A label that outlives its profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Name {
    pub name: String,
    pub kind: Option<SymbolKind>,
    pub module: String,
    pub file: String,
    /// Zero for a whole symbol.
    pub line: u32,
}

impl Name {
    pub fn text(&self) -> String {
        if self.line == 0 { self.name.clone() } else { format!("{}:{}", self.name, self.line) }
    }
}

pub(super) struct Names {
    /// The first is the root's.
    pub list: Vec<Name>,
    indexes: FxHashMap<(String, u32), u32>,
}

impl Names {
    pub fn new() -> Self {
        Self { list: vec![Name { name: "all".into(), ..Name::default() }], indexes: FxHashMap::default() }
    }

    pub fn index(&mut self, Label { name, kind, module, file, line }: Label) -> u32 {
        let name = if kind.is_none() { PID.replace(name, "$1") } else { LAMBDA.replace_all(name, "$1") };
        // Some tools write a Java package with slashes.
        *self.indexes.entry((name.replace('/', "."), line)).or_insert_with(|| {
            self.list.push(Name { name: name.into_owned(), kind, module: module.into(), file: file.into(), line });
            self.list.len() as u32 - 1
        })
    }
}
