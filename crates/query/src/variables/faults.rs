//! The time that page faults take, and the finding on memory that is faulted in over and over.

use ascribe_model::{SymbolKind, access, marker, metric};

use crate::amount::{count, duration, percent, share};
use crate::findings::Finding;
use crate::{Axis, Profile, QueryText, Recursion, Window};

const FAULT_HANDLERS: [&str; 3] = ["page_fault", "handle_mm_fault", "do_mem_abort"];
const RELEASES: [&str; 3] = ["sys_munmap", "sys_brk", "sys_madvise"];
/// Bounds the estimate where the kernel's functions have no names. It is that of a small page in a virtual machine.
const LONGEST_FAULT: i64 = 5_000;
const NOTABLE: f64 = 0.05;
const LEAST_SAVING: i64 = 20_000_000;
const NAMED_VARIABLES: usize = 6;

/// In a window of time, for the whole program.
#[derive(Clone, Copy, Default)]
pub(super) struct FaultCosts {
    faults: i64,
    faulting: i64,
    /// The time in which the kernel took memory back.
    releasing: i64,
    cpu: i64,
}

impl FaultCosts {
    pub fn new(profile: &Profile, window: Window) -> Option<Self> {
        let faults = profile.select_metric(metric::FIRST_TOUCH, window)?.sums().kept;
        let tree =
            profile.select_metric(metric::CPU, window).filter(|_| faults > 0)?.tree(&[Axis::Code], Recursion::Keep);
        let under = |names: [&'static str; 3]| {
            tree.matched(profile.labels.test(move |label| {
                label.kind == Some(SymbolKind::Kernel) && names.iter().any(|name| label.name.contains(name))
            }))
        };
        let unnamed =
            tree.matched(profile.labels.test(|it| [marker::KERNEL, marker::UNNAMED_KERNEL].contains(&it.name)));
        let faulting = Some(under(FAULT_HANDLERS)).filter(|&time| time > 0);
        let faulting = faulting.unwrap_or(unnamed.min(faults.saturating_mul(LONGEST_FAULT)));
        (faulting > 0).then(|| Self { faults, faulting, releasing: under(RELEASES), cpu: tree.total() })
    }

    /// The faults' share of the time that all of them took.
    pub fn time_of(self, faults: i64) -> i64 {
        (self.faulting as f64 * share(faults, self.faults)) as i64
    }
}

/// An allocator gives a large block back to the kernel, which has to clear its pages again for the next one.
pub(super) fn finding(profile: &Profile, window: Window) -> Option<Finding> {
    let costs = FaultCosts::new(profile, window)?;
    let usages = profile.select_metric(metric::FIRST_TOUCH, window)?.usages();
    let repeated = usages.iter().filter_map(|(label, usage)| {
        Some((
            profile.labels.get(*label).name,
            *usage.by_attribute(profile, access::ALLOCATION).0.get(access::REPEATED)?,
        ))
    });
    let mut repeated: Vec<(&str, i64)> = repeated.collect();
    repeated.sort_by_key(|&(_, faults)| -faults);
    let faults = repeated.iter().map(|&(_, faults)| faults).sum();
    let saving = ((costs.faulting + costs.releasing) as f64 * share(faults, costs.faults)) as i64;
    if saving < LEAST_SAVING || share(saving, costs.cpu) < NOTABLE {
        return None;
    }
    let names: Vec<_> = repeated.iter().take(NAMED_VARIABLES).map(|(name, _)| format!("`{name}`")).collect();
    let others = if repeated.len() > names.len() {
        format!(" and {} more", repeated.len() - names.len())
    } else {
        String::new()
    };
    Some(Finding {
        rule: "refaulted-temporary",
        sentence: format!(
            "A temporary is released, and then allocated and faulted in again: {}{others}. That is about {} page faults, and {} of the CPU time.",
            names.join(", "),
            count(faults),
            percent(share(saving, costs.cpu))
        ),
        saving,
        advice: format!("Allocating it once, outside the loop, saves about {} of CPU time.", duration(saving)),
        view: "variables",
        query: QueryText {
            metric: Some(metric::FIRST_TOUCH.into()),
            by: vec!["variable".into()],
            conditions: vec![format!("{}={}", access::ALLOCATION, access::REPEATED)],
            ..QueryText::default()
        },
    })
}
