//! Names a block of memory by the Python line that has made it.

use std::io::{BufRead, BufReader, Read};

use ascribe_model::{Id, SymbolKind};
use ascribe_native::Files;

use super::catalog::Catalog;

const LARGEST_SOURCE: u64 = 16 << 20;

fn is_library(file: &str) -> bool {
    file.starts_with('<') || ["/site-packages/", "/dist-packages/", "/lib/python3"].iter().any(|it| file.contains(it))
}

/// The position in `path` of the youngest Python frame of the program's own, or else of a library's.
pub fn allocating_frame(path: &[Id], catalog: &Catalog) -> Option<usize> {
    let file_of = |&frame: &Id| Some(&catalog.symbol_of(frame).filter(|it| it.kind == SymbolKind::Python)?.file);
    let own = path.iter().rposition(|frame| file_of(frame).is_some_and(|file| !is_library(file)));
    own.or_else(|| path.iter().rposition(|frame| file_of(frame).is_some()))
}

/// The one name that a statement assigns to.
fn assigned_in(statement: &str) -> Option<&str> {
    let (target, value) = statement.split_once('=')?;
    let name = target.split(':').next()?.trim();
    let is_name = !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_' || it == '.');
    // Without a space before it, the sign is more likely that of a keyword argument on a line of its own.
    (is_name && target.ends_with(' ') && !value.starts_with('=')).then_some(name)
}

pub fn assigned_name(files: &dyn Files, file: &str, line: u32) -> Option<String> {
    let source = BufReader::new(files.open(file.as_ref())?.take(LARGEST_SOURCE));
    let statement = source.split(b'\n').nth((line as usize).checked_sub(1)?)?.ok()?;
    assigned_in(&String::from_utf8_lossy(&statement)).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::assigned_in;

    #[test]
    fn only_a_plain_assignment_gives_a_name() {
        assert_eq!(assigned_in("    self.table = np.ones(n, dtype=int)"), Some("self.table"));
        assert_eq!(assigned_in("größe: np.ndarray = make()"), Some("größe"));
        for line in ["return np.ones(n, dtype=int)", "a, b = pair()", "a == b", "a += b", "rows[0] = b", "  dtype=f(),"]
        {
            assert_eq!(assigned_in(line), None, "{line}");
        }
    }
}
