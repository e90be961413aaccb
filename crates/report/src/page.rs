//! Text that fits a terminal. Everything passes through here, and so is made printable.

use std::env;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use anstyle::Style;
use ascribe_query::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const NARROWEST: usize = 40;

#[derive(Clone, Copy, Debug)]
pub struct Terminal {
    /// Nothing for a pipe or a file, which get every name whole.
    pub width: Option<usize>,
    pub colour: bool,
}

impl Terminal {
    pub fn of(stream: impl AsFd + IsTerminal) -> Self {
        let columns = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|&columns| columns > 0);
        let width = columns.or_else(|| terminal_size::terminal_size_of(&stream).map(|(width, _)| width.0.into()));
        let is_refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            width: width.map(|width: usize| width.max(NARROWEST)),
            colour: stream.is_terminal() && !is_refused && !is_dumb,
        }
    }
}

pub(crate) struct Page {
    pub text: String,
    width: usize,
    colour: bool,
}

impl Page {
    pub fn new(terminal: Terminal) -> Self {
        Self { text: String::new(), width: terminal.width.unwrap_or(usize::MAX), colour: terminal.colour }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn heading(&mut self, title: &str) {
        self.text.push('\n');
        self.paragraph("", title, Style::new().bold());
    }

    /// Wraps `text`, and indents its later lines as far as `lead` goes.
    pub fn paragraph(&mut self, lead: &str, text: &str, style: Style) {
        let room = self.width - lead.width();
        let mut lines: Vec<String> = Vec::new();
        for word in printable(text).split(' ') {
            match lines.last_mut() {
                Some(line) if line.width() + 1 + word.width() <= room => line.extend([" ", word]),
                _ => lines.push(fit(word, room)),
            }
        }
        for (index, line) in lines.iter().enumerate() {
            let lead = if index == 0 { lead.into() } else { " ".repeat(lead.width()) };
            self.styled(&format!("{lead}{line}"), style);
            self.text.push('\n');
        }
    }

    /// One line. The name is cut to fit, and the note is left out unless it does.
    pub fn row(&mut self, cells: &str, name: &str, note: &str, style: Style) {
        let room = self.width.saturating_sub(cells.width());
        let (name, note) = (fit(&printable(name), room), printable(note));
        self.styled(&format!("{cells}{name}"), style);
        if !note.is_empty() && name.width() + 2 + note.width() <= room {
            self.styled(&format!("  {note}"), Style::new().dimmed());
        }
        self.text.push('\n');
    }

    /// The same, with as much of the note's start as fits, up to `longest`.
    pub fn row_with_long_note(&mut self, cells: &str, name: &str, note: &str, longest: usize) {
        const SHORTEST_NOTE: usize = 16;
        let room = self.width.saturating_sub(cells.width() + printable(name).width() + 3).clamp(SHORTEST_NOTE, longest);
        let end = note.char_indices().nth(room);
        self.row(cells, name, &end.map_or(note.into(), |(end, _)| format!("{}…", &note[..end])), Style::new());
    }

    fn styled(&mut self, text: &str, style: Style) {
        self.text += &if self.colour { format!("{style}{text}{style:#}") } else { text.into() };
    }
}

/// Cuts out the middle, and keeps more of the end, where a method's own name is.
fn fit(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.into();
    }
    let take = |chars: &mut dyn Iterator<Item = char>, mut left: usize| -> Vec<char> {
        chars.map_while(|c| left.checked_sub(c.width().unwrap_or(0)).map(|rest| left = rest).map(|()| c)).collect()
    };
    let room = room.saturating_sub(1);
    let (head, tail) = (take(&mut text.chars(), room / 4), take(&mut text.chars().rev(), room - room / 4));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}
