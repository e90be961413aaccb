//! The gaps between a process's commands, and what its host did in the long ones.

use std::collections::BTreeMap;

use ascribe_model::metric;
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::Sites;
use super::{Item, Scope, showing};
use crate::Axis;
use crate::amount::{count, duration, percent, share};
use crate::findings::Finding;

/// A shorter gap is what launching costs.
pub(super) const LONG_GAP: i64 = 1_000_000;
const LEAST_IDLE: i64 = 10 * LONG_GAP;

#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub start: i64,
    pub end: i64,
    /// The call path of the command that ended it.
    next: u32,
}

/// The times at which none of a process's queues ran a command.
pub(super) struct Gaps {
    pub list: Vec<Gap>,
    /// The start of its first command and the end of its last.
    start: i64,
    end: i64,
}

pub(super) type GapsOfProcesses<'p> = BTreeMap<(&'p str, i64), Gaps>;

impl Gaps {
    /// `commands` are in order of time.
    pub fn of_processes<'p>(scope: Scope<'p, '_>, commands: &[Item]) -> GapsOfProcesses<'p> {
        let mut processes = BTreeMap::new();
        for &Item { start, end, track, code, .. } in commands {
            let gaps = processes.entry(scope.process(track)).or_insert(Gaps { list: Vec::new(), start, end });
            gaps.list.extend((start > gaps.end).then_some(Gap { start: gaps.end, end: start, next: code }));
            gaps.end = gaps.end.max(end);
        }
        processes
    }
}

/// How much of an event's value falls into `gaps`.
fn inside(gaps: &[Gap], item: &Item) -> i64 {
    let touched =
        gaps[gaps.partition_point(|gap| gap.end <= item.start)..].iter().take_while(|gap| gap.start <= item.end);
    touched
        .map(|gap| {
            crate::Window { from: gap.start, to: gap.end }.portion(item.start, item.end - item.start, item.whole_value)
        })
        .sum()
}

/// For the process whose device was idle the longest.
pub(super) fn finding(scope: Scope, processes: &GapsOfProcesses) -> Option<Finding> {
    let long = |gaps: &Gaps| gaps.list.iter().copied().filter(|gap| gap.end - gap.start > LONG_GAP).collect::<Vec<_>>();
    let length = |gaps: &[Gap]| gaps.iter().map(|gap| gap.end - gap.start).sum::<i64>();
    let (&process, all) = processes.iter().max_by_key(|(_, gaps)| length(&long(gaps)))?;
    let (gaps, mut callers) = (long(all), FxHashSet::default());
    let (idle, part) = (length(&gaps), share(length(&gaps), all.end - all.start));
    (idle >= LEAST_IDLE && part >= 0.2).then_some(())?;

    [metric::LAUNCHES, metric::TRANSFERS]
        .iter()
        .for_each(|it| scope.for_each(it, |item| _ = callers.insert(item.track)));
    let mut sites = Sites::new(scope.profile, Axis::Code);
    // A thread uses the CPU in these too: drivers compile on it, and spin while they wait.
    let mut in_driver = scope.items(&[metric::COMPILE_TIME, metric::DEVICE_WAIT]);
    in_driver.sort_by_key(|call| call.track);
    let is_in_driver = |sample: &Item| {
        let earlier = in_driver.partition_point(|call| (call.track, call.start) <= (sample.track, sample.start));
        in_driver[..earlier].last().is_some_and(|call| call.track == sample.track && sample.start < call.end)
    };
    // The whole, and the call path with the most.
    let mut spent = |metric| {
        let mut sums = FxHashMap::<usize, i64>::default();
        scope.for_each(metric, |item| {
            let is_ours =
                scope.process(item.track) == process && (metric == metric::PAUSE || callers.contains(&item.track));
            let amount =
                if is_ours && !(metric == metric::CPU && is_in_driver(&item)) { inside(&gaps, &item) } else { 0 };
            if amount > 0 {
                *sums.entry(sites.of(item.code)).or_default() += amount;
            }
        });
        Some((sums.values().sum::<i64>(), sums.into_iter().max_by_key(|&(site, sum)| (sum, site))?.0))
    };
    let kinds = [
        (metric::CPU, "computed"),
        (metric::COMPILE_TIME, "built programs"),
        (metric::PAUSE, "was stopped by the JVM"),
        (metric::LOCK, "waited for locks"),
        (metric::DEVICE_WAIT, "waited for the driver to start a command"),
    ];
    let mut doings: Vec<_> =
        kinds.into_iter().filter_map(|(metric, verb)| Some((spent(metric)?, metric, verb))).collect();
    let explained = doings.iter().map(|&((time, _), ..)| time).sum();
    doings.retain(|&((time, _), ..)| share(time, explained) >= 0.1);
    doings.sort_by_key(|&((time, _), ..)| -time);
    let words = |&((time, site), metric, verb): &((i64, usize), &str, &str)| match metric {
        metric::PAUSE => format!("{verb} for {}", duration(time)),
        _ => format!("{verb} for {} (most in {})", duration(time), sites.text(site)),
    };
    let rest = (share(explained, idle) < 0.5).then(|| "was mostly off the CPU, which -e wall would explain".into());
    let meanwhile = doings.iter().map(words).chain(rest).collect::<Vec<_>>().join(", and ");
    let mut ends = FxHashMap::<usize, i64>::default();
    gaps.iter().for_each(|gap| *ends.entry(sites.of(gap.next)).or_default() += gap.end - gap.start);
    let (next, _) = ends.into_iter().max_by_key(|&(site, sum)| (sum, site))?;
    Some(Finding {
        rule: "idle-device",
        sentence: format!(
            "The device stands idle: for {}, {} of the time from its first command to its last, in {} gap{} of over 1 ms, mostly before a command from {}. Meanwhile the host {meanwhile}.",
            duration(idle),
            percent(part),
            count(gaps.len() as i64),
            if gaps.len() == 1 { "" } else { "s" },
            sites.text(next),
        ),
        saving: idle,
        advice: format!("Queueing the next commands before that, or shortening it, saves at most {}.", duration(idle)),
        view: "device",
        query: doings.first().map_or(showing(metric::KERNEL_TIME, None), |&(_, metric, _)| showing(metric, None)),
    })
}
