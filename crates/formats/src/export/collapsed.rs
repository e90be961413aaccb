//! Collapsed stacks: a line of `root;..;leaf VALUE` for each stack.

use std::io::{self, Write};

use ascribe_query::text::printable;
use ascribe_query::{Direction, Labels, Limits, Tree};

pub fn write(tree: &Tree, labels: &Labels, out: &mut dyn Write) -> io::Result<()> {
    let (mut stack, mut ends) = (String::new(), vec![0]);
    for row in tree.outline(Direction::Down).rows(labels, Limits::NONE).into_iter().skip(1) {
        ends.truncate(row.depth as usize);
        stack.truncate(ends[ends.len() - 1]);
        if row.depth > 1 {
            stack.push(';');
        }
        stack.push_str(&printable(&labels.get(row.label).text()).replace(';', "\\x3b"));
        ends.push(stack.len());
        if row.own != 0 {
            writeln!(out, "{stack} {}", row.own)?;
        }
    }
    Ok(())
}
