//! Picks TornadoVM's objects out of a log. They look like JSON, but follow each other without commas, can end in one,
//! and on a console lie among whatever else was printed.

use std::collections::BTreeMap;

pub(super) type Fields = BTreeMap<String, String>;

/// One execution of a task graph.
#[derive(Default)]
pub(super) struct Execution {
    pub graph: String,
    pub fields: Fields,
    pub tasks: Vec<(String, Fields)>,
}

enum Token<'a> {
    Open,
    Close,
    Text(&'a str),
}

/// Nothing for a line that is no part of an object.
fn tokens(mut line: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        line = line.trim_start_matches([' ', '\t', '\r', ':', ',']);
        let (token, length) = match line.chars().next() {
            None => return Some(tokens),
            Some('{') => (Token::Open, 1),
            Some('}') => (Token::Close, 1),
            Some('"') => line[1..].find('"').map(|end| (Token::Text(&line[1..=end]), end + 2))?,
            Some(_) => return None,
        };
        tokens.push(token);
        line = &line[length..];
    }
}

fn without_colours(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let first = pieces.next().into_iter();
    first.chain(pieces.map(|piece| piece.split_once('m').map_or(piece, |(_, rest)| rest))).collect()
}

#[derive(Default)]
pub(super) struct Objects {
    /// 1 in an object, 2 in its graph, and 3 in a task.
    depth: usize,
    key: Option<String>,
    execution: Execution,
    /// Objects that broke off where another began.
    pub broken: i64,
}

impl Objects {
    /// Whether an object is unfinished that may be TornadoVM's.
    pub fn is_inside(&self) -> bool {
        self.depth > 0 && (self.execution.fields.is_empty() || self.execution.is_tornados())
    }

    /// Returns the executions that end in this line.
    pub fn read(&mut self, line: &str) -> Vec<Execution> {
        let line = without_colours(line);
        let tokens = tokens(&line).unwrap_or_else(|| {
            self.key = None;
            // An object may start right after other output.
            line.trim_end().ends_with('{').then_some(Token::Open).into_iter().collect()
        });
        tokens.into_iter().filter_map(|token| self.take(token)).collect()
    }

    fn take(&mut self, token: Token) -> Option<Execution> {
        match (token, self.key.take(), self.depth) {
            (Token::Open, None, _) => {
                self.broken += i64::from(self.depth > 1 && self.is_inside());
                (self.depth, self.execution) = (1, Execution::default());
            }
            (_, _, 0) => {}
            (Token::Open, Some(name), depth) => {
                match depth {
                    1 => self.execution = Execution { graph: name, ..Execution::default() },
                    2 => self.execution.tasks.push((name, Fields::new())),
                    _ => {}
                }
                self.depth += 1;
            }
            (Token::Close, _, depth) => {
                self.depth -= 1;
                return (depth == 2).then(|| std::mem::take(&mut self.execution)).filter(Execution::is_tornados);
            }
            (Token::Text(key), None, _) => self.key = Some(key.into()),
            (Token::Text(value), Some(key), 2) => _ = self.execution.fields.insert(key, value.into()),
            (Token::Text(value), Some(key), 3) => _ = self.execution.tasks.last_mut()?.1.insert(key, value.into()),
            (Token::Text(_), Some(_), _) => {}
        }
        None
    }
}

impl Execution {
    fn is_tornados(&self) -> bool {
        let mut keys = self.fields.keys().chain(self.tasks.iter().flat_map(|(_, fields)| fields.keys()));
        keys.any(|key| ["TOTAL_", "TASK_", "COPY_"].iter().any(|start| key.starts_with(start)))
    }
}
