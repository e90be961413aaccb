//! What the JSON formats share.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Fault, Input};

/// How a file ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Whole,
    /// After a whole element of the outermost array, without the closing bracket.
    Unclosed,
    Cut,
}

/// The file without its comment lines.
pub(super) fn text(input: Input) -> Result<String, Fault> {
    let text = input.text()?;
    if !text.lines().any(is_comment) {
        return Ok(text);
    }
    // The lines stay, so that an error names the right one.
    Ok(text.lines().flat_map(|line| [if is_comment(line) { "" } else { line }, "\n"]).collect())
}

pub(super) fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#') || line.trim_start().starts_with("//")
}

/// Of a cut file, parses the values that are whole and nested at most `depth` deep.
pub(super) fn parse<T: DeserializeOwned>(mut text: String, depth: usize) -> Result<(T, Ending), Fault> {
    let damaged = |error: serde_json::Error| Fault::damaged(error.to_string());
    match serde_json::from_str(&text) {
        Err(error) if error.is_eof() => {
            let ending = close(&mut text, depth);
            Ok((serde_json::from_str(&text).map_err(|_| Fault::Cut)?, ending))
        }
        outcome => Ok((outcome.map_err(damaged)?, Ending::Whole)),
    }
}

fn close(text: &mut String, depth: usize) -> Ending {
    let (mut closers, mut in_string, mut is_escaped) = (Vec::new(), false, false);
    let (mut end, mut closers_at_end) = (0, Vec::new());
    for (at, byte) in text.bytes().enumerate() {
        let may_end_at = match byte {
            _ if in_string => {
                (in_string, is_escaped) = (is_escaped || byte != b'"', !is_escaped && byte == b'\\');
                continue;
            }
            b'"' => {
                in_string = true;
                continue;
            }
            b'[' | b'{' => {
                closers.push(if byte == b'[' { ']' } else { '}' });
                at + 1
            }
            b']' | b'}' => closers.pop().map_or(at, |_| at + 1),
            b',' => at,
            _ => continue,
        };
        if closers.len() <= depth {
            end = may_end_at;
            closers_at_end.clone_from(&closers);
        }
    }
    let is_unclosed = closers == [']'] && text[end..].trim_matches(|c: char| c.is_whitespace() || c == ',').is_empty();
    text.truncate(end);
    text.extend(closers_at_end.into_iter().rev());
    if is_unclosed { Ending::Unclosed } else { Ending::Cut }
}

/// A number, which some writers put in quotes, and some give a fraction although it is an index.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Number(pub f64);

impl TryFrom<Value> for Number {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|it| it.is_finite());
        number.map(Self).ok_or_else(|| format!("{value} is no number"))
    }
}

impl Number {
    /// One that no table has, for what is no index.
    pub fn index(self) -> usize {
        if self.0 >= 0.0 && self.0.fract() == 0.0 { self.0 as usize } else { usize::MAX }
    }
}
