//! The user's line on a Python stack.

use ascribe_model::{Symbol, SymbolKind};

const ENGINES_PACKAGES: [&str; 4] = ["pyspark.", "py4j.", "duckdb.", "delta."];

pub(crate) fn is_engines(symbol: &Symbol) -> bool {
    ENGINES_PACKAGES.iter().any(|package| symbol.name.starts_with(package))
}

pub(crate) fn is_installed(symbol: &Symbol) -> bool {
    symbol.file.contains("/site-packages/") || symbol.file.contains("/dist-packages/")
}

pub(crate) fn is_standard_library(symbol: &Symbol) -> bool {
    symbol.file.starts_with("<frozen ") || symbol.file.contains("/lib/python3") && !is_installed(symbol)
}

/// Such as `job.py:12`. The folder is left out, so that names match across checkouts.
pub(crate) fn short_place(file: &str, line: u32) -> String {
    format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))
}

/// `frames` start with the youngest.
pub(crate) fn users_line<'s>(mut frames: impl Iterator<Item = (&'s Symbol, u32)>) -> Option<String> {
    let is_users = |it: &Symbol| it.kind == SymbolKind::Python && !is_engines(it) && !is_standard_library(it);
    frames.find(|(symbol, _)| is_users(symbol)).map(|(symbol, line)| short_place(&symbol.file, line))
}
