//! A flame graph as a picture. It has no script, so it shows wherever images do.

use std::io::{self, Write};

use ascribe_model::{SymbolKind, Unit};
use ascribe_query::amount::{human, percent, share};
use ascribe_query::text::markup;
use ascribe_query::{Direction, Labels, Limits, Tree};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADER: f64 = 56.0;
const ROW_HEIGHT: f64 = 17.0;
/// Of the 11-pixel monospaced font.
const CHARACTER_WIDTH: f64 = 6.7;

pub struct Heading<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
}

pub fn write(tree: &Tree, labels: &Labels, unit: Unit, heading: &Heading, out: &mut dyn Write) -> io::Result<()> {
    let limits = Limits { min_share: 0.3 / WIDTH, max_rows: 50_000 };
    let rows = tree.outline(Direction::Down).rows(labels, limits);
    let levels = rows.iter().map(|row| row.depth + 1).max().unwrap_or(1);
    let (width, height) = (WIDTH + 2.0 * MARGIN, HEADER + f64::from(levels) * ROW_HEIGHT + MARGIN);
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="monospace" font-size="11" fill="#15181d">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="24" font-size="15" font-weight="bold">{}</text>
<text x="{MARGIN}" y="42">{}</text>"##,
        markup(&clip(heading.title, 130)),
        markup(heading.subtitle)
    )?;
    // Where the next frame of each depth starts.
    let mut starts = vec![MARGIN; levels as usize + 1];
    for row in rows {
        let (label, depth) = (labels.get(row.label), row.depth as usize);
        let part = if depth == 0 { 1.0 } else { share(row.total, tree.total()).max(0.0) };
        let (x, y, width) = (starts[depth], height - MARGIN - (depth + 1) as f64 * ROW_HEIGHT, part * WIDTH);
        (starts[depth], starts[depth + 1]) = (x + width, x);
        let name = label.text();
        write!(out, "<g><title>{} ({}, {})</title>", markup(&name), human(row.total, unit), percent(part))?;
        let (inner, fill) = (if width > 2.0 { width - 0.7 } else { width }, colour(label.kind));
        write!(out, r#"<rect x="{x:.2}" y="{y}" width="{inner:.2}" height="{}" fill="{fill}"/>"#, ROW_HEIGHT - 1.0)?;
        if let room @ 3.. = ((width - 6.0) / CHARACTER_WIDTH) as usize {
            write!(out, r#"<text x="{:.2}" y="{}">{}</text>"#, x + 3.0, y + 12.0, markup(&clip(&name, room)))?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}

/// Keeps the end, where a method's own name is.
fn clip(text: &str, room: usize) -> String {
    match text.chars().count() {
        length if length <= room => text.into(),
        length => std::iter::once('…').chain(text.chars().skip(length + 1 - room)).collect(),
    }
}

/// Tints of the Okabe-Ito colours, which stay apart under colour blindness.
fn colour(kind: Option<SymbolKind>) -> &'static str {
    match kind {
        Some(SymbolKind::Java | SymbolKind::Python | SymbolKind::Jit) => "#8ecbf0",
        Some(SymbolKind::Native | SymbolKind::Other) => "#f2c063",
        Some(SymbolKind::Stub) => "#6cc7ab",
        Some(SymbolKind::Variable) => "#f3ec8a",
        Some(SymbolKind::Kernel) => "#e58a55",
        Some(SymbolKind::Operator | SymbolKind::Tag) => "#9fc5e8",
        Some(SymbolKind::Marker) => "#d9a3c2",
        None => "#d5d9e0",
    }
}
