//! The table of memory over time.

use ascribe_model::{Unit, metric};
use ascribe_query::amount::human;
use ascribe_query::moment::time_of_day;

use crate::Report;
use crate::page::Page;
use crate::text::{DIM, PLAIN};

const COLUMN: usize = 9;
const MOST_COLUMNS: usize = 6;
const NAME_ROOM: usize = 24;

pub(crate) fn section(page: &mut Page, report: &Report) {
    let Some(memory) = &report.memory else { return };
    let columns = (page.width().saturating_sub(NAME_ROOM) / COLUMN).clamp(1, MOST_COLUMNS).min(memory.times.len());
    let moments: Vec<usize> = (1..=columns).map(|column| memory.times.len() * column / columns - 1).collect();
    let cells = |cell: &dyn Fn(usize) -> String| {
        moments.iter().map(|&moment| format!("{:>COLUMN$}", cell(moment))).collect::<String>() + "  "
    };
    page.heading("Memory over time");
    page.row(&cells(&|moment| time_of_day(memory.times[moment]).unwrap_or_default()), "", "", DIM);
    for name in [metric::MEMORY_LIMIT, metric::RESIDENT, metric::LIVE, metric::NATIVE_LIVE] {
        let Some(levels) = memory.levels.get(name) else { continue };
        page.row(&cells(&|moment| human(levels[moment], Unit::Bytes)), name, "", PLAIN);
        for (part, levels) in memory.parts.iter().filter(|_| name == metric::RESIDENT) {
            page.row(&(cells(&|moment| human(levels[moment], Unit::Bytes)) + "  "), part, "", DIM);
        }
    }
}
