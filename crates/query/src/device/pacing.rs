//! Findings on a host that hands the device its work too slowly.

use std::collections::BTreeMap;

use ascribe_model::metric;
use rustc_hash::{FxHashMap, FxHashSet};

use super::idle::{Gaps, LONG_GAP};
use super::repeats::{self, Repeat};
use super::sites::Sites;
use super::{COMMANDS, Item, Scope, by_track_and_start, showing};
use crate::Axis;
use crate::amount::{count, duration};
use crate::findings::Finding;
use crate::sorter::Sorter;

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

/// A launch on its queue. Two are equal if they can be the same step of a loop.
struct Step {
    launch: Launch,
    code: u32,
    running: i64,
    /// Since the launch before: the other commands, and the sum of the short gaps.
    transfers: usize,
    between: i64,
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.launch == other.launch
    }
}

impl Sequence {
    fn add(&mut self, repeat: &Repeat<Step>) {
        let running: i64 = repeat.items.iter().map(|step| step.running).sum();
        let mut between = 0;
        for step in repeat.items[1..].iter().chain(repeat.next) {
            between += step.between;
            self.transfers += step.transfers;
        }
        self.repeats += 1;
        self.bound_repeats += usize::from(between > running);
        self.running += running;
        self.between += between;
    }
}

/// `commands` are those of one queue, in order of time.
fn steps(
    commands: impl Iterator<Item = Item>,
    kernels: &FxHashSet<u32>,
    sites: &mut Sites,
) -> impl Iterator<Item = Step> {
    let (mut last_end, mut transfers, mut between) = (i64::MAX, 0, 0);
    commands.filter_map(move |Item { start, end, kernel, code, whole_value, .. }| {
        let gap = start.saturating_sub(std::mem::replace(&mut last_end, end));
        if (0..=LONG_GAP).contains(&gap) {
            between += gap;
        }
        if !kernels.contains(&kernel) {
            transfers += 1;
            return None;
        }
        let step = Step { launch: (kernel, sites.of(code)), code, running: whole_value, transfers, between };
        (transfers, between) = (0, 0);
        Some(step)
    })
}

fn sequences(scope: Scope) -> Vec<Sequence> {
    let (mut sites, mut kernels) = (Sites::new(scope.profile, Axis::Line), FxHashSet::default());
    scope.visit(&[metric::KERNEL_TIME], |item| _ = kernels.insert(item.kernel));
    let (mut sequences, mut key) = (BTreeMap::<Vec<Launch>, Sequence>::new(), Vec::new());
    let mut commands = scope.sorted(&COMMANDS, by_track_and_start).iter().peekable();
    while let Some(&Item { track, .. }) = commands.peek() {
        let queue = std::iter::from_fn(|| commands.next_if(|command| command.track == track));
        repeats::find(steps(queue, &kernels, &mut sites), FEWEST_REPEATS, |repeat| {
            if repeat.is_first {
                let launches: Vec<_> = repeat.items.iter().map(|step| step.launch).collect();
                // A run may begin anywhere in the loop.
                key.clone_from(&launches);
                key.sort_unstable();
                let sequence = sequences.entry(key.clone()).or_insert(Sequence { launches, ..Sequence::default() });
                sequence.callers.extend(repeat.items.iter().map(|step| step.code));
            }
            sequences.get_mut(&key).expect("a loop has a first turn").add(&repeat);
        });
    }
    sequences.into_values().collect()
}

/// Loops whose kernels are shorter than the gaps between them.
pub(super) fn launch_bound(scope: Scope) -> Vec<Finding> {
    let mut sites = Sites::new(scope.profile, Axis::Code);
    let mut sequences = sequences(scope);
    sequences.retain(|it| 2 * it.bound_repeats > it.repeats && it.repeats * it.launches.len() >= FEWEST_LAUNCHES);
    sequences.sort_by_key(|sequence| -sequence.between);
    let finding = |Sequence { launches, repeats, callers, transfers, running, between, .. }: &Sequence| {
        let site = sites.common(callers.iter().copied());
        let is_inner = |&(period, rounds): &(usize, usize)| period > 1 && 2 * period * rounds > launches.len();
        let inner = match repeats::loops(launches, 2).into_iter().find(is_inner) {
            Some((period, rounds)) => format!(" ({rounds} rounds of {period} among them)"),
            None => String::new(),
        };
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

/// By the call path of the launch.
fn waits(scope: Scope, gaps: &Gaps, sites: &mut Sites) -> FxHashMap<usize, Waits> {
    // A blocking transfer is also a wait, with the same start. The sort keeps it behind.
    const CALLS: [&str; 3] = [metric::LAUNCHES, metric::TRANSFERS, metric::DEVICE_WAIT];
    let mut by_site = FxHashMap::<usize, Waits>::default();
    let mut ends = Sorter::<[i64; 3]>::new(|&[process, end, _site]| (process, end));
    let mut last_two: [Option<Item>; 2] = [None; 2];
    for call in scope.sorted(&CALLS, by_track_and_start).iter() {
        if CALLS[call.metric] == metric::LAUNCHES {
            by_site.entry(sites.of(call.code)).or_default().launches += 1;
            if let [Some(launch), Some(wait)] = last_two
                && [CALLS[launch.metric], CALLS[wait.metric]] == [metric::LAUNCHES, metric::DEVICE_WAIT]
                && launch.track == call.track
            {
                ends.push([gaps.process_of_track[call.track as usize].into(), wait.end, sites.of(launch.code) as i64]);
            }
        }
        last_two = [last_two[1], Some(call)];
    }
    let mut gaps = gaps.sorted.iter().peekable();
    for [process, end, site] in ends.finish().iter() {
        while gaps.next_if(|gap| (gap.process.into(), gap.end) < (process, end)).is_some() {}
        let waits = by_site.entry(site as usize).or_default();
        waits.waited_for += 1;
        if let Some(gap) = gaps.peek().filter(|gap| i64::from(gap.process) == process && gap.start <= end) {
            waits.idle += gap.end - gap.start;
        }
    }
    by_site
}

pub(super) fn waits_after_launches(scope: Scope, gaps: &Gaps) -> Option<Finding> {
    let mut sites = Sites::new(scope.profile, Axis::Line);
    let mut by_site = waits(scope, gaps, &mut sites);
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
