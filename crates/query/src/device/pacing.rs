//! Findings on a host that hands the device its work too slowly.

use std::collections::BTreeMap;

use ascribe_model::metric;
use rustc_hash::{FxHashMap, FxHashSet};

use super::idle::{GapsOfProcesses, LONG_GAP};
use super::sites::Sites;
use super::{Item, Scope, repeats, showing};
use crate::Axis;
use crate::amount::{count, duration};
use crate::findings::Finding;

const FEWEST_REPEATS: usize = 5;
const FEWEST_LAUNCHES: usize = 20;
const MOST_FINDINGS: usize = 2;

/// A kernel and the call path that launched it.
type Launch = (u32, usize);

/// All runs of one loop.
#[derive(Default)]
struct Sequence {
    /// One repeat.
    launches: Vec<Launch>,
    repeats: usize,
    /// Those whose gaps took longer than their kernels. Unlike the sums, one stalled kernel does not change this.
    bound_repeats: usize,
    /// The call paths of its launches.
    callers: FxHashSet<u32>,
    transfers: usize,
    running: i64,
    between: i64,
}

fn sequences(scope: Scope, commands: &[Item]) -> Vec<Sequence> {
    let mut sites = Sites::new(scope.profile, Axis::Line);
    let (mut kernels, mut queues) = (FxHashSet::default(), BTreeMap::<u32, Vec<&Item>>::new());
    scope.for_each(metric::KERNEL_TIME, |item| _ = kernels.insert(item.kernel));
    commands.iter().for_each(|command| queues.entry(command.track).or_default().push(command));
    let mut sequences = BTreeMap::<Vec<Launch>, Sequence>::new();
    for commands in queues.values() {
        let positions: Vec<_> = (0..commands.len()).filter(|&at| kernels.contains(&commands[at].kernel)).collect();
        let launches: Vec<_> = positions.iter().map(|&at| (commands[at].kernel, sites.of(commands[at].code))).collect();
        for found in repeats::find(&launches, FEWEST_REPEATS) {
            let (one, run) = (&launches[found.range.start..][..found.period], &positions[found.range.clone()]);
            // A run may begin anywhere in the loop.
            let mut key = one.to_vec();
            key.sort_unstable();
            let sequence =
                sequences.entry(key).or_insert_with(|| Sequence { launches: one.into(), ..Sequence::default() });
            let all = &commands[run[0]..=run[run.len() - 1]];
            sequence.callers.extend(run[..found.period].iter().map(|&at| commands[at].code));
            sequence.repeats += found.repeats();
            sequence.transfers += all.len() - run.len();
            for first in (0..run.len()).step_by(found.period) {
                let running: i64 = run[first..][..found.period].iter().map(|&at| commands[at].whole_value).sum();
                let up_to_next = &commands[run[first]..=run[(first + found.period).min(run.len() - 1)]];
                let gaps = up_to_next.windows(2).map(|pair| pair[1].start - pair[0].end);
                let between: i64 = gaps.filter(|gap| (0..=LONG_GAP).contains(gap)).sum();
                sequence.bound_repeats += usize::from(between > running);
                (sequence.running, sequence.between) = (sequence.running + running, sequence.between + between);
            }
        }
    }
    sequences.into_values().collect()
}

/// Loops whose kernels are shorter than the gaps between them.
pub(super) fn launch_bound(scope: Scope, commands: &[Item]) -> Vec<Finding> {
    let mut sites = Sites::new(scope.profile, Axis::Code);
    let mut sequences = sequences(scope, commands);
    sequences.retain(|it| 2 * it.bound_repeats > it.repeats && it.repeats * it.launches.len() >= FEWEST_LAUNCHES);
    sequences.sort_by_key(|sequence| -sequence.between);
    let finding = |Sequence { launches, repeats, callers, transfers, running, between, .. }: &Sequence| {
        let site = sites.common(callers.iter().copied());
        let inner =
            repeats::find(launches, 2).into_iter().find(|it| it.period > 1 && 2 * it.range.len() > launches.len());
        let inner =
            inner.map(|it| format!(" ({} rounds of {} among them)", it.repeats(), it.period)).unwrap_or_default();
        let plural = |number: usize, one: &str, many: &str| {
            format!("{} {}", count(number as i64), if number == 1 { one } else { many })
        };
        let transfers = match (transfers + repeats / 2) / repeats {
            0 => String::new(),
            each => format!(" and {}", plural(each, "transfer", "transfers")),
        };
        Finding {
            rule: "launch-bound",
            sentence: format!(
                "A sequence is bound by launching: {} repeats it {} times, with {} per repeat{inner}{transfers}. Its kernels ran for {}, and the gaps between its commands took {}.",
                sites.text(site),
                count(*repeats as i64),
                plural(launches.len(), "launch", "launches"),
                duration(*running),
                duration(*between),
            ),
            saving: *between,
            advice: format!(
                "Fusing its kernels, or launching them as one graph, saves at most {}.",
                duration(*between)
            ),
            view: "device",
            query: crate::QueryText { by: vec!["kernel".into()], ..showing(metric::LAUNCHES, sites.leaf(site)) },
        }
    };
    sequences.iter().take(MOST_FINDINGS).map(finding).collect()
}

#[derive(Clone, Copy, Default)]
struct Waits {
    launches: usize,
    /// Those after which the thread waited, only to launch another kernel.
    waited_for: usize,
    idle: i64,
}

pub(super) fn waits_after_launches(scope: Scope, processes: &GapsOfProcesses) -> Option<Finding> {
    let (mut sites, mut calls) = (Sites::new(scope.profile, Axis::Line), Vec::new());
    // A blocking transfer is also a wait, with the same start. The sort keeps it behind.
    for metric in [metric::LAUNCHES, metric::TRANSFERS, metric::DEVICE_WAIT] {
        scope.for_each(metric, |item| calls.push((metric, item)));
    }
    calls.sort_by_key(|(_, item)| (item.track, item.start));
    let mut by_site = FxHashMap::<usize, Waits>::default();
    for (at, (_, launch)) in calls.iter().enumerate().filter(|(_, call)| call.0 == metric::LAUNCHES) {
        let waits = by_site.entry(sites.of(launch.code)).or_default();
        waits.launches += 1;
        if let [(metric::DEVICE_WAIT, wait), (metric::LAUNCHES, next), ..] = calls[at + 1..]
            && next.track == launch.track
        {
            let gaps = processes.get(&scope.process(launch.track)).map_or(&[][..], |gaps| &gaps.list);
            let gap = gaps.get(gaps.partition_point(|gap| gap.end < wait.end)).filter(|gap| gap.start <= wait.end);
            waits.waited_for += 1;
            waits.idle += gap.map_or(0, |gap| gap.end - gap.start);
        }
    }
    by_site.retain(|_, waits| 2 * waits.waited_for > waits.launches);
    let (&worst, _) = by_site.iter().max_by_key(|&(&site, waits)| (waits.idle, site))?;
    let (waits, idle) = by_site.values().fold((0, 0), |sums, it| (sums.0 + it.waited_for, sums.1 + it.idle));
    let others = match by_site.len() - 1 {
        0 => String::new(),
        1 => " and one other call path".into(),
        others => format!(" and {others} other call paths"),
    };
    (waits >= FEWEST_LAUNCHES && idle > 0).then(|| Finding {
        rule: "wait-after-launch",
        sentence: format!(
            "The host waits after every launch: {} times it waited for a kernel from {}{others}, only to launch the next, and the device stood still for {}.",
            count(waits as i64),
            sites.text(worst),
            duration(idle)
        ),
        saving: idle,
        advice: format!("A queue keeps its commands in order, so waiting only for results saves at most {}.", duration(idle)),
        view: "device",
        query: showing(metric::DEVICE_WAIT, None),
    })
}
