//! What a Python worker's stack is doing for its operator.

use ascribe_model::{Symbol, SymbolKind, marker};

use super::stage::Node;
use crate::python_lines::{is_engines, is_installed, is_standard_library, short_place};

const LAMBDA: &str = "<lambda>";

/// Before Python 3.11, a function's name lacks those around it.
fn is_function(symbol: &Symbol, module: &str, function: &str) -> bool {
    symbol.name.starts_with(module) && symbol.name.rsplit('.').next() == Some(function)
}

fn name_of_udf(symbol: &Symbol, line: u32, operator: &Node) -> String {
    let function = symbol.name.rsplit('.').next().unwrap_or_default();
    let named = Vec::from_iter(operator.parts.iter().filter(|part| part.frame == function));
    match (&operator.parts[..], &named[..]) {
        ([only], _) => only.name.clone(),
        (_, [only]) => only.name.clone(),
        _ if function == LAMBDA => format!("{LAMBDA} at {}", short_place(&symbol.file, line)),
        _ => function.into(),
    }
}

/// `frames` start at the root. Nothing for a stack without Python frames.
pub(crate) fn expression<'s>(frames: impl Iterator<Item = (&'s Symbol, u32)>, operator: &Node) -> Option<String> {
    let frames = Vec::from_iter(frames.filter(|(symbol, _)| symbol.kind == SymbolKind::Python));
    frames.first()?;
    let processing = frames.iter().position(|(symbol, _)| is_function(symbol, "pyspark.worker.", "process"));
    let is_importing = frames.iter().any(|(symbol, _)| symbol.name.starts_with("importlib._bootstrap."));
    let Some(processing) = processing.filter(|_| !is_importing) else { return Some(marker::WORKER_START.into()) };
    let mut is_called_by_spark = false;
    for &(symbol, line) in &frames[processing..] {
        // A UDF that is a generator is resumed from anywhere.
        let is_users = !is_installed(symbol) && !is_standard_library(symbol) && !symbol.file.starts_with('<');
        if !is_engines(symbol) && (is_called_by_spark || is_users) {
            return Some(name_of_udf(symbol, line, operator));
        }
        is_called_by_spark = is_function(symbol, "pyspark.util.", "wrapper");
    }
    Some(marker::SERIALIZATION.into())
}
