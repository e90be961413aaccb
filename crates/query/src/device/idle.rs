//! The gaps between a process's commands, and what its host did in the long ones.

use std::collections::BTreeSet;

use ascribe_model::metric;
use bytemuck::{Pod, Zeroable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::Sites;
use super::{COMMANDS, Item, Scope, by_start, showing};
use crate::amount::{count, duration, percent, share};
use crate::findings::Finding;
use crate::sorter::{Sorted, Sorter};
use crate::{Axis, Window};

/// A shorter gap is what launching costs.
pub(super) const LONG_GAP: i64 = 1_000_000;
const LEAST_IDLE: i64 = 10 * LONG_GAP;

/// What a host may do while its device is idle.
pub(super) const DOINGS: [(&str, &str); 5] = [
    (metric::CPU, "computed"),
    (metric::COMPILE_TIME, "built programs"),
    (metric::PAUSE, "was stopped by the JVM"),
    (metric::LOCK, "waited for locks"),
    (metric::DEVICE_WAIT, "waited for the driver to start a command"),
];

/// A time at which none of a process's queues ran a command.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Gap {
    pub start: i64,
    pub end: i64,
    pub process: u32,
    /// The call path of the command that ended it.
    next: u32,
}

#[derive(Clone, Copy)]
struct Activity {
    /// The start of a process's first command and the end of its last.
    start: i64,
    end: i64,
    /// The sum of its long gaps.
    idle: i64,
}

pub(super) struct Gaps {
    /// By process, then by time.
    pub sorted: Sorted<Gap>,
    pub process_of_track: Vec<u32>,
    activities: FxHashMap<u32, Activity>,
}

impl Gaps {
    pub fn new(scope: Scope) -> Self {
        let processes = || (0..scope.profile.tracks.len() as u32).map(|track| scope.process(track));
        let numbers: FxHashMap<_, u32> = BTreeSet::from_iter(processes()).into_iter().zip(0..).collect();
        let process_of_track: Vec<_> = processes().map(|process| numbers[&process]).collect();
        let (mut gaps, mut activities) = (Sorter::new(|gap: &Gap| (gap.process.into(), 0)), FxHashMap::default());
        for Item { start, end, track, code, .. } in scope.sorted(&COMMANDS, by_start).iter() {
            let process = process_of_track[track as usize];
            let activity = activities.entry(process).or_insert(Activity { start, end, idle: 0 });
            if start > activity.end {
                gaps.push(Gap { start: activity.end, end: start, process, next: code });
            }
            if start - activity.end > LONG_GAP {
                activity.idle += start - activity.end;
            }
            activity.end = activity.end.max(end);
        }
        Self { sorted: gaps.finish(), process_of_track, activities }
    }

    fn long(&self, process: u32) -> impl Iterator<Item = Gap> {
        self.sorted.iter().filter(move |gap| gap.process == process && gap.end - gap.start > LONG_GAP)
    }
}

/// How much of the events falls into the gaps, and the call path with the most. Both are in order of time.
fn inside(
    gaps: impl Iterator<Item = Gap>,
    items: impl Iterator<Item = Item>,
    sites: &mut Sites,
) -> Option<(i64, usize)> {
    let (mut items, mut sums, mut unfinished) = (items.peekable(), FxHashMap::<usize, i64>::default(), Vec::new());
    for gap in gaps {
        let started = std::iter::from_fn(|| items.next_if(|item| item.start < gap.end));
        for item in std::mem::take(&mut unfinished).into_iter().chain(started) {
            let amount =
                Window { from: gap.start, to: gap.end }.portion(item.start, item.end - item.start, item.whole_value);
            if amount > 0 {
                *sums.entry(sites.of(item.code)).or_default() += amount;
            }
            if item.end > gap.end {
                unfinished.push(item);
            }
        }
    }
    Some((sums.values().sum(), sums.into_iter().max_by_key(|&(site, sum)| (sum, site))?.0))
}

/// A thread uses the CPU in the driver too, which compiles on it, and spins while it waits.
fn outside_driver(scope: Scope, samples: impl Iterator<Item = Item>) -> impl Iterator<Item = Item> {
    let mut calls = scope.sorted(&[metric::COMPILE_TIME, metric::DEVICE_WAIT], by_start).iter().peekable();
    let mut last_ends = FxHashMap::default();
    samples.filter(move |sample| {
        while let Some(call) = calls.next_if(|call| call.start <= sample.start) {
            last_ends.insert(call.track, call.end);
        }
        last_ends.get(&sample.track).is_none_or(|&end| end <= sample.start)
    })
}

/// For the process whose device was idle the longest.
pub(super) fn finding(scope: Scope, gaps: &Gaps) -> Option<Finding> {
    let (&process, &Activity { start, end, idle }) =
        gaps.activities.iter().max_by_key(|&(process, activity)| (activity.idle, process))?;
    let part = share(idle, end - start);
    if idle < LEAST_IDLE || part < 0.2 {
        return None;
    }

    let mut callers = FxHashSet::default();
    scope.visit(&[metric::LAUNCHES, metric::TRANSFERS], |item| _ = callers.insert(item.track));
    let (mut sites, mut doings) = (Sites::new(scope.profile, Axis::Code), Vec::new());
    for (metric, verb) in DOINGS {
        let items = scope.sorted(&[metric], by_start).iter().filter(|item| {
            gaps.process_of_track[item.track as usize] == process
                && (metric == metric::PAUSE || callers.contains(&item.track))
        });
        let spent = match metric {
            metric::CPU => inside(gaps.long(process), outside_driver(scope, items), &mut sites),
            _ => inside(gaps.long(process), items, &mut sites),
        };
        if let Some(spent) = spent {
            doings.push((spent, metric, verb));
        }
    }
    let explained = doings.iter().map(|&((time, _), ..)| time).sum();
    doings.retain(|&((time, _), ..)| share(time, explained) >= 0.1);
    doings.sort_by_key(|&((time, _), ..)| -time);
    let words = |&((time, site), metric, verb): &((i64, usize), &str, &str)| match metric {
        metric::PAUSE => format!("{verb} for {}", duration(time)),
        _ => format!("{verb} for {} (most in {})", duration(time), sites.text(site)),
    };
    let mut meanwhile: Vec<String> = doings.iter().map(words).collect();
    // Without samples of the CPU, their absence says nothing.
    if share(explained, idle) < 0.5 && scope.profile.series_named(metric::CPU).is_some_and(|cpu| !cpu.is_empty()) {
        meanwhile.push("was mostly off the CPU, which -e wall would explain".into());
    }
    let meanwhile =
        if meanwhile.is_empty() { String::new() } else { format!(" Meanwhile the host {}.", meanwhile.join(", and ")) };
    let (mut ends, mut long_gaps) = (FxHashMap::<usize, i64>::default(), 0);
    for gap in gaps.long(process) {
        *ends.entry(sites.of(gap.next)).or_default() += gap.end - gap.start;
        long_gaps += 1;
    }
    let (next, _) = ends.into_iter().max_by_key(|&(site, sum)| (sum, site))?;
    Some(Finding {
        rule: "idle-device",
        sentence: format!(
            "The device stands idle: for {}, {} of the time from its first command to its last, in {} gap{} of over 1 ms, mostly before a command from {}.{meanwhile}",
            duration(idle),
            percent(part),
            count(long_gaps),
            if long_gaps == 1 { "" } else { "s" },
            sites.text(next),
        ),
        saving: idle,
        advice: format!(
            "Queueing the next commands earlier, or shortening what the host does between them, saves at most {}.",
            duration(idle)
        ),
        view: "device",
        query: doings.first().map_or(showing(metric::KERNEL_TIME, None), |&(_, metric, _)| showing(metric, None)),
    })
}
