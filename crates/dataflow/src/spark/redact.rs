//! Removes users' literals from what is written.

/// An operator's name up to where a relation's arguments, such as a JDBC query, begin.
pub(crate) fn name(name: &str) -> &str {
    name.split(|c: char| !c.is_alphanumeric() && !" ._".contains(c)).next().unwrap_or_default()
}

/// The length of the quoted literal that `text` starts with.
fn quoted(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    let end = text[1..].find(|c| {
        let is_end = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    });
    end.map_or(text.len(), |end| end + 2)
}

/// Java source with `?` for each number, character and string, and without comments. Its lines keep their numbers.
pub(crate) fn source(mut text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    while let Some(first) = text.chars().next() {
        let until = |is_end: fn(char) -> bool| text.find(is_end).unwrap_or(text.len());
        let (length, replacement) = match first {
            '"' | '\'' => (quoted(text, first), Some("?")),
            '/' if text.starts_with("//") => (until(|c| c == '\n'), Some("")),
            '/' if text.starts_with("/*") => (text[2..].find("*/").map_or(text.len(), |end| end + 4), Some("")),
            '0'..='9' => (until(|c| !c.is_ascii_alphanumeric() && c != '.'), Some("?")),
            _ if first.is_alphabetic() => (until(|c| !c.is_alphanumeric() && c != '_' && c != '$'), None),
            _ => (first.len_utf8(), None),
        };
        let token;
        (token, text) = text.split_at(length);
        kept += replacement.unwrap_or(token);
        kept.extend(token.matches('\n').filter(|_| replacement.is_some()));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_go_and_lines_stay() {
        let text = "a_1 = 4711L + 1.5E3D; /* secret\n é */ f(\"x\\\"y\\\\\", '\"'); // 99\nr[2] = \"open";
        assert_eq!(source(text), "a_1 = ? + ?; \n f(?, ?); \nr[?] = ?");
        assert_eq!(name("Scan JDBCRelation((select 'secret') t)"), "Scan JDBCRelation");
    }
}
