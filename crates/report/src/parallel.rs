//! The table of work and waiting in an OpenMP or MPI program.

use ascribe_query::amount::{human, percent, share};
use ascribe_query::parallel::Parallelism;

use crate::page::Page;
use crate::text::{DIM, PLAIN};

pub(crate) fn section(page: &mut Page, parallelism: &Parallelism) {
    let Parallelism { metric, unit, activities, regions, ranks, imbalances } = parallelism;
    let occurs = |&index: &usize| index == 0 || regions.iter().chain(ranks).any(|split| split.values[index] != 0);
    let columns: Vec<usize> = (0..activities.len()).filter(occurs).collect();
    page.heading(&format!("Work and waiting ({metric})"));
    for (subject, splits) in [("region", regions), ("rank", ranks)].into_iter().filter(|(_, splits)| !splits.is_empty())
    {
        let titles: String = columns.iter().map(|&index| format!("{:>9}", activities[index])).collect();
        page.row(&format!("{:>9}{titles}  ", "total"), subject, "", DIM);
        for split in splits {
            let shares: String =
                columns.iter().map(|&it| format!("{:>9}", percent(share(split.values[it], split.total)))).collect();
            page.row(&format!("{:>9}{shares}  ", human(split.total, *unit)), &split.name, "", PLAIN);
        }
    }
    for imbalance in imbalances {
        let saving = format!(" An even division saves {}.", human(imbalance.saving, *unit));
        page.paragraph("  ", &(imbalance.sentence() + &saving), PLAIN);
    }
}
