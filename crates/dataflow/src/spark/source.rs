//! Generated source code, and what its marks say of each line.
//!
//! `/*@3*/` begins the code of a fused class's third operator, `/*@=name&column*/` that of an expression, and `/*@*/` ends the
//! innermost. So that Spark formats the code as usual, an end lies before the last character, which still belongs to
//! it, unless that closes a comment.

use std::rc::Rc;

const MARK: &str = "/*@";

/// The innermost marks around a line's first character. An operator's mark hides the expressions around it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Line {
    pub ordinal: Option<usize>,
    pub expression: Option<Rc<str>>,
    pub column: Option<Rc<str>>,
}

impl Line {
    /// Either half of the mark may be empty, and then leaves the outer one's.
    fn with_expression(self, mark: &str) -> Self {
        let (function, column) = mark.split_once('&').unwrap_or((mark, ""));
        let given = |name: &str| (!name.is_empty()).then(|| name.into());
        Self { expression: given(function).or(self.expression), column: given(column).or(self.column), ..self }
    }
}

pub(crate) struct Source {
    /// As it was compiled.
    pub text: String,
    pub lines: Vec<Line>,
}

impl Source {
    pub fn parse(mut marked: &str) -> Self {
        let (mut text, mut lines) = (String::with_capacity(marked.len()), Vec::new());
        let (mut open, mut ending, mut line) = (Vec::<Line>::new(), 0, None);
        while let Some(next) = marked.chars().next() {
            let mark = marked.strip_prefix(MARK).map(|rest| rest.split_once("*/").unwrap_or((rest, "")));
            if let Some(("", rest)) = mark {
                marked = rest;
                ending += 1;
                continue;
            }
            if mark.is_none() && line.is_none() && (!next.is_whitespace() || next == '\n') {
                line = Some(open.last().cloned().unwrap_or_default());
            }
            open.truncate(open.len().saturating_sub(std::mem::take(&mut ending)));
            if let Some((name, rest)) = mark {
                open.push(match name.strip_prefix('=') {
                    Some(name) => open.last().cloned().unwrap_or_default().with_expression(name),
                    None => Line { ordinal: name.parse().ok(), ..Line::default() },
                });
                marked = rest;
                continue;
            }
            text.push(next);
            lines.extend(line.take_if(|_| next == '\n'));
            marked = &marked[next.len_utf8()..];
        }
        lines.extend(line);
        Self { text, lines }
    }

    pub fn line(&self, number: u32) -> Option<&Line> {
        self.lines.get((number as usize).checked_sub(1)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_mark_wins() {
        let source = Source::parse(
            "head\n /*@1*/while (a) {\n/*@=add*/x = 1;\n/*@2*/y = 2/*@*/;\nz = 3/*@*/; w();\n/*@*/}\ntail/*@*//*@",
        );
        assert_eq!(source.text, "head\n while (a) {\nx = 1;\ny = 2;\nz = 3; w();\n}\ntail");
        let lines: Vec<_> = source.lines.iter().map(|line| (line.ordinal, line.expression.as_deref())).collect();
        let (outside, first, add) = ((None, None), (Some(1), None), (Some(1), Some("add")));
        assert_eq!(lines, [outside, first, add, (Some(2), None), add, first, outside]);
        assert_eq!((source.line(0), source.line(8)), (None, None));
    }
}
