//! The section on how evenly the cost lies over hosts and ranks.

use ascribe_query::amount::{count, human, percent, share};

use crate::Report;
use crate::page::Page;
use crate::text::{DIM, PLAIN, WARNING};

/// Of those that are no outliers.
const ORDINARY_ROWS: usize = 3;

pub(crate) fn section(page: &mut Page, report: &Report) {
    let amount = |value| human(value, report.unit);
    for spread in &report.spread {
        page.heading(&format!("Spread of {} across {} {}s", report.metric, count(spread.count as i64), spread.axis));
        let [min, median, mean, max] = [spread.min, spread.median, spread.mean, spread.max].map(amount);
        let verdict = match spread.outliers {
            0 => "no outlier".into(),
            1 => "1 outlier".into(),
            several => format!("{} outliers", count(several as i64)),
        };
        page.paragraph("", &format!("min {min}, median {median}, mean {mean}, max {max}: {verdict}"), PLAIN);
        page.row(&format!("{:>12} {:>10}  ", "total", "vs median"), &spread.axis, "", DIM);
        for member in spread.members.iter().take(spread.outliers + ORDINARY_ROWS) {
            let offset = match member.total - spread.median {
                _ if spread.median == 0 => String::new(),
                offset => format!("{}{}", if offset > 0 { "+" } else { "" }, percent(share(offset, spread.median))),
            };
            let (note, style) = if member.outlier { ("outlier", WARNING) } else { ("", PLAIN) };
            page.row(&format!("{:>12} {offset:>10}  ", amount(member.total)), member.name, note, style);
        }
    }
}
