//! Matches the labels of different profiles.

use std::sync::LazyLock;

use ascribe_model::SymbolKind;
use regex::Regex;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Label;
use crate::plans::split_line;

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
    /// The other queries that are repeats of this one's plan.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<String>,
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
    expressions: FxHashMap<(u32, String), u32>,
}

impl Names {
    pub fn new() -> Self {
        Self {
            list: vec![Name { name: "all".into(), ..Name::default() }],
            indexes: FxHashMap::default(),
            expressions: FxHashMap::default(),
        }
    }

    /// For one that is matched by more than its name.
    pub fn add_operator(&mut self) -> u32 {
        self.list.push(Name { kind: Some(SymbolKind::Operator), ..Name::default() });
        self.list.len() as u32 - 1
    }

    /// An expression is known by its operator, and without its line, which an edit moves. A lambda has nothing else.
    pub fn expression(&mut self, operator: u32, title: &str) -> u32 {
        let key = if title.starts_with("<lambda>") { title.into() } else { split_line(title).0 };
        let known = self.expressions.get(&(operator, key.clone())).copied();
        let index = known.unwrap_or_else(|| self.add_operator());
        self.expressions.insert((operator, key), index);
        self.list[index as usize].name = title.into();
        index
    }

    pub fn index(&mut self, Label { name, kind, module, file, line }: Label) -> u32 {
        let name = if kind.is_none() { PID.replace(name, "$1") } else { LAMBDA.replace_all(name, "$1") };
        // Some tools write a Java package with slashes.
        *self.indexes.entry((name.replace('/', "."), line)).or_insert_with(|| {
            let (name, module, file) = (name.into_owned(), module.into(), file.into());
            self.list.push(Name { name, kind, module, file, line, repeats: Vec::new() });
            self.list.len() as u32 - 1
        })
    }
}
