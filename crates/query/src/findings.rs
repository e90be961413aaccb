//! The rules that turn a profile into advice. A new rule is one function and one entry in `RULES`.
//!
//! Rules judge the program as a whole, so they heed a query's time range and none of its other filters.

use std::collections::BTreeMap;

use ascribe_model::{Role, metric, state};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::amount::{duration, percent, share};
use crate::forest::Leaf;
use crate::profile::Context;
use crate::{Axis, Detail, Profile, QueryText, Window};

/// Below this much elapsed time, a share says more about start-up than about the program.
const SHORTEST_RUN: i64 = 500_000_000;

const RULES: [fn(&Facts) -> Option<Finding>; 8] =
    [gc_bound, jit_warming, lock_contention, gil_contention, pinning, throttling, starvation, one_thread];
/// A lack of CPUs inflates every other time, and a lack of memory ends the program. So these come first.
const URGENT: [&str; 4] = ["cpu-throttling", "cpu-starved", "memory-limit", "memory-growth"];
/// It holds for every serial program, and names nothing to change. So it comes last.
const GENERAL: &str = "one-thread";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    /// What is the case, with its evidence.
    pub sentence: String,
    /// The most that fixing it could save, in nanoseconds.
    pub saving: i64,
    /// The saving in words, and a way to get it.
    pub advice: String,
    /// The viewer's view and the query that show it.
    pub view: &'static str,
    pub query: QueryText,
}

/// After the urgent ones, the largest saving comes first.
pub fn find(profile: &Profile, window: Window) -> Vec<Finding> {
    let range = profile.span.map(|span| span.intersect(window));
    let mut findings = crate::device::findings(profile, window);
    if let Some(range) = range.filter(|range| range.length() >= SHORTEST_RUN) {
        let facts = Facts::gather(profile, window, range);
        findings.extend(RULES.iter().filter_map(|rule| rule(&facts)));
        findings.extend(crate::memory::findings(profile, range));
        findings.extend(crate::plans::findings::find(profile, window));
    }
    // These need enough samples, however short the run.
    if let Some(range) = range {
        findings.extend(crate::variables::findings::find(profile, window));
        findings.extend(crate::imbalance::findings(profile, window, range.length()));
    }
    let urgency = |finding: &Finding| URGENT.iter().position(|&rule| rule == finding.rule).unwrap_or(URGENT.len());
    findings.sort_by_key(|finding| (urgency(finding), finding.rule == GENERAL, -finding.saving));
    findings
}

/// What it means that [`find`] found nothing: it names only what was measured.
pub fn absence(profile: &Profile, window: Window) -> String {
    let Some(range) = profile.span.map(|span| span.intersect(window)) else {
        return "Findings need a profile with times and threads.".into();
    };
    if range.length() < SHORTEST_RUN {
        return format!("Findings need at least {}, and this is {}.", duration(SHORTEST_RUN), duration(range.length()));
    }
    let facts = Facts::gather(profile, window, range);
    if facts.cpu == 0 {
        return "Findings need samples of CPU time, and there are none here.".into();
    }
    let mut checked = Vec::new();
    if profile.tracks().any(|track| matches!(track.role, Role::Gc | Role::Compiler)) {
        checked.extend(["heavy GC", "a cold JIT"]);
    }
    if profile.runs.iter().any(|run| run.sources.iter().any(|source| source == metric::LOCK)) {
        checked.push("lock contention");
    }
    let before_last = if checked.is_empty() { String::new() } else { format!("{} or ", checked.join(", ")) };
    format!("No sign of {before_last}one thread doing all the work.")
}

/// The JIT's and all CPU time in each slice of time, which outlives a load that sums the events.
pub(crate) struct Warmup {
    detail: Detail,
    slice_length: i64,
    slices: FxHashMap<i64, (i64, i64)>,
}

impl Warmup {
    /// Enough for one question about a third of the window. The viewer may ask about any range, and keeps all.
    const MOST_SLICES: usize = 7000;

    pub fn new(detail: Detail) -> Self {
        Self { detail, slice_length: 50_000_000, slices: FxHashMap::default() }
    }

    #[inline]
    pub fn add(&mut self, time: i64, cpu: i64, is_compiler: bool) {
        if let Detail::Sums(window) = self.detail {
            if time < window.from.saturating_sub(self.slice_length) || time - self.slice_length >= window.to {
                return;
            }
            if self.slices.len() >= Self::MOST_SLICES {
                self.slice_length *= 2;
                for (slice, sums) in std::mem::take(&mut self.slices) {
                    self.add_to(slice / 2, sums);
                }
            }
        }
        self.add_to(time / self.slice_length, (if is_compiler { cpu } else { 0 }, cpu));
    }

    fn add_to(&mut self, slice: i64, (compiler, all): (i64, i64)) {
        let sums = self.slices.entry(slice).or_default();
        *sums = (sums.0 + compiler, sums.1 + all);
    }

    fn compiler_share(&self, range: Window) -> f64 {
        let slices = range.from / self.slice_length..=(range.to - 1) / self.slice_length;
        let inside = self.slices.iter().filter(|(slice, _)| slices.contains(slice));
        let (compiler, all) = inside.fold((0, 0), |sums, (_, slice)| (sums.0 + slice.0, sums.1 + slice.1));
        share(compiler, all)
    }
}

struct Facts<'p> {
    profile: &'p Profile,
    window: Window,
    /// The part of the window in which the program ran.
    range: Window,
    elapsed: i64,
    cpu: i64,
    cpu_by_track: Vec<i64>,
    interpreted: i64,
}

impl<'p> Facts<'p> {
    fn gather(profile: &'p Profile, window: Window, range: Window) -> Self {
        let (mut cpu_by_track, mut interpreted) = (vec![0; profile.tracks.len()], 0);
        if let Some(cpu) = profile.select_metric(metric::CPU, window) {
            for (context, value) in cpu.by_context() {
                cpu_by_track[context.track as usize] += value;
                interpreted += if context.leaf == Leaf::Interpreted { value } else { 0 };
            }
        }
        Self {
            profile,
            window,
            range,
            elapsed: range.length(),
            cpu: cpu_by_track.iter().sum(),
            cpu_by_track,
            interpreted,
        }
    }

    fn threads(&self, role: Role) -> impl Iterator<Item = (&str, i64)> {
        let tracks = self.profile.tracks().zip(&self.cpu_by_track);
        tracks.filter(move |(track, _)| track.role == role).map(|(track, &cpu)| (track.name.as_str(), cpu))
    }

    fn cpu_of(&self, role: Role) -> i64 {
        self.threads(role).map(|(_, cpu)| cpu).sum()
    }

    fn time_in(&self, state: &str) -> Option<i64> {
        let states = self.profile.select_metric(metric::WALL, self.window)?.breakdown(&Axis::State);
        states.into_iter().find(|&(name, _)| self.profile.labels.get(name).name == state).map(|(_, time)| time)
    }

    /// The program's own frame under which most of a metric lies, and its share.
    fn largest_frame(&self, metric: &str, counts: impl Fn(&Context) -> bool) -> Option<(&str, f64)> {
        let (profile, mut sums) = (self.profile, BTreeMap::<_, i64>::new());
        for (row, value) in profile.select_metric(metric, self.window)?.rows() {
            if counts(&profile.contexts[row.context as usize]) {
                let frame = profile.own_frame(profile.node_of(row.stack));
                *sums.entry(profile.labels.get(frame).name).or_default() += value;
            }
        }
        let total = sums.values().sum();
        let named = sums.into_iter().filter(|(name, _)| !name.starts_with('['));
        named.max_by_key(|(_, value)| *value).map(|(name, value)| (name, share(value, total)))
    }

    /// How long the process that was stopped the longest was stopped. The stops of several overlap, and do not add.
    fn longest_stop(&self, metric: &str, counts: impl Fn(Leaf) -> bool) -> i64 {
        let mut by_process = FxHashMap::<_, i64>::default();
        if let Some(stops) = self.profile.select_metric(metric, self.window) {
            for (context, value) in stops.by_context().filter(|(context, _)| counts(context.leaf)) {
                let track = self.profile.track(context);
                *by_process.entry((&track.host, track.pid)).or_default() += value;
            }
        }
        by_process.into_values().max().unwrap_or(0).min(self.elapsed)
    }
}

fn query(metric: &str, by: &[&str], condition: Option<&str>) -> QueryText {
    QueryText {
        metric: Some(metric.into()),
        by: by.iter().map(|&axis| axis.into()).collect(),
        conditions: condition.into_iter().map(String::from).collect(),
        ..QueryText::default()
    }
}

fn gc_bound(facts: &Facts) -> Option<Finding> {
    let (cpu, paused) = (facts.cpu_of(Role::Gc), facts.longest_stop(metric::PAUSE, |leaf| leaf == Leaf::GcPause));
    let (cpu_share, paused_share) = (share(cpu, facts.cpu), share(paused, facts.elapsed));
    let (is_busy, is_stopping) = (cpu_share >= 0.2 && share(cpu, facts.elapsed) >= 0.05, paused_share >= 0.1);
    let evidence = [
        (cpu > 0).then(|| format!("its threads used {} of the CPU time", percent(cpu_share))),
        (paused > 0).then(|| format!("its pauses stopped the program for {} of the run", percent(paused_share))),
    ];
    let (saving, kind) = if is_stopping { (paused, "elapsed") } else { (cpu, "CPU") };
    let finder = if facts.profile.series_named(metric::ALLOC).is_some() {
        "see the alloc metric"
    } else {
        "record with -e alloc"
    };
    (is_busy || is_stopping).then(|| Finding {
        rule: "gc-bound",
        sentence: format!(
            "The program is bound by garbage collection: {}.",
            evidence.into_iter().flatten().collect::<Vec<_>>().join(", and ")
        ),
        saving,
        advice: format!(
            "Allocating less ({finder}), or a larger heap, saves at most {} of {kind} time.",
            duration(saving)
        ),
        view: "timeline",
        query: if cpu > 0 { query(metric::CPU, &["role"], None) } else { query(metric::PAUSE, &[], None) },
    })
}

fn jit_warming(facts: &Facts) -> Option<Finding> {
    let compiler = facts.cpu_of(Role::Compiler);
    let last_third = Window { from: facts.range.to - facts.elapsed / 3, ..facts.range };
    let late_share = facts.profile.warmup.compiler_share(last_third);
    let saving = compiler + facts.interpreted;
    (late_share >= 0.15 && share(compiler, facts.elapsed) >= 0.05).then(|| Finding {
        rule: "jit-warming",
        sentence: format!(
            "The JIT is still warming up: its compilers used {} of the CPU time, and {} in the last third of the run.",
            percent(share(compiler, facts.cpu)),
            percent(late_share)
        ),
        saving,
        advice: format!(
            "A warm JVM saves at most {} of CPU time in compiling and interpreting; to see one, record longer or with --delay.",
            duration(saving)
        ),
        view: "timeline",
        query: query(metric::CPU, &["role"], None),
    })
}

fn lock_contention(facts: &Facts) -> Option<Finding> {
    let profile = facts.profile;
    let (waited, worst, query) = match profile.select_metric(metric::LOCK, facts.window) {
        Some(locks) => {
            let classes = locks.breakdown(&Axis::Class);
            let waited = classes.iter().map(|class| class.1).sum();
            let (class, worst) = *classes.first()?;
            let worst = format!(", {} of it on {}", percent(share(worst, waited)), profile.labels.get(class).name);
            (waited, worst, query(metric::LOCK, &["class", "code"], None))
        }
        None => (facts.time_in(state::BLOCKED)?, String::new(), query(metric::WALL, &[], Some("state=blocked"))),
    };
    let holder = facts.largest_frame(metric::LOCK_HOLDER, |_| true).map_or(String::new(), |(name, part)| {
        format!(" For {} of the waiting, the holder was in {name} (--metric lock-holder).", percent(part))
    });
    (share(waited, facts.elapsed.max(facts.cpu)) >= 0.1).then(|| Finding {
        rule: "lock-contention",
        sentence: format!(
            "Threads contend for locks: together they waited {} in a run of {}{worst}.{holder}",
            duration(waited),
            duration(facts.elapsed)
        ),
        saving: waited,
        advice: format!(
            "Holding locks for less time, or splitting them, saves at most {} of thread time.",
            duration(waited)
        ),
        view: "flame",
        query,
    })
}

fn gil_contention(facts: &Facts) -> Option<Finding> {
    let waited = facts.time_in(state::GIL)?;
    (share(waited, facts.elapsed.max(facts.cpu)) >= 0.25).then(|| Finding {
        rule: "gil-contention",
        sentence: format!(
            "Python's threads take turns: together they waited {} for the GIL in a run of {}.",
            duration(waited),
            duration(facts.elapsed)
        ),
        saving: waited,
        advice: format!(
            "Processes in place of threads, code that releases the GIL, or a free-threaded Python saves at most {} of thread time.",
            duration(waited)
        ),
        view: "flame",
        query: query(metric::WALL, &[], Some("state=gil")),
    })
}

fn pinning(facts: &Facts) -> Option<Finding> {
    let pinned = facts.time_in(state::PINNED).filter(|&pinned| share(pinned, facts.elapsed) >= 0.05)?;
    let place = facts.largest_frame(metric::WALL, |context| facts.profile.state(context) == Some(state::PINNED));
    let place = place.map_or(String::new(), |(name, part)| format!(", {} of it in {name}", percent(part)));
    Some(Finding {
        rule: "pinning",
        sentence: format!(
            "Virtual threads are pinned to their carriers while they wait: for {} in a run of {}{place}.",
            duration(pinned),
            duration(facts.elapsed)
        ),
        saving: pinned,
        advice: format!(
            "Waiting outside native calls, class initializers and, before JDK 24, `synchronized` frees carriers for at most {}.",
            duration(pinned)
        ),
        view: "flame",
        query: query(metric::WALL, &[], Some("state=pinned")),
    })
}

fn starvation(facts: &Facts) -> Option<Finding> {
    let (profile, mut waited) = (facts.profile, 0);
    for (context, value) in profile.select_metric(metric::RUNNABLE, facts.window)?.by_context() {
        waited += if profile.track(context).role == Role::Application { value } else { 0 };
    }
    let ran = if facts.cpu > 0 { facts.cpu_of(Role::Application) } else { facts.time_in(state::RUNNING)? };
    (share(waited, waited + ran) >= 0.4 && share(waited, facts.elapsed) >= 0.1).then(|| Finding {
        rule: "cpu-starved",
        sentence: format!(
            "The program was ready and had no CPU: its application threads waited {} for one, and ran for {}.",
            duration(waited),
            duration(ran)
        ),
        saving: waited,
        advice: format!(
            "More CPUs, or fewer busy threads and neighbours, save at most {} of thread time.",
            duration(waited)
        ),
        view: "timeline",
        query: query(metric::RUNNABLE, &["thread"], None),
    })
}

fn throttling(facts: &Facts) -> Option<Finding> {
    let throttled = facts.longest_stop(metric::THROTTLED, |_| true);
    let throttled_share = share(throttled, facts.elapsed);
    (throttled_share >= 0.05).then(|| Finding {
        rule: "cpu-throttling",
        sentence: format!(
            "The CPU quota of the program's cgroup stopped it for {} of the run.",
            percent(throttled_share)
        ),
        saving: throttled,
        advice: format!("A higher CPU limit saves at most {} of elapsed time.", duration(throttled)),
        view: "timeline",
        query: query(metric::THROTTLED, &["process"], None),
    })
}

fn one_thread(facts: &Facts) -> Option<Finding> {
    let (name, cpu) = facts.threads(Role::Application).max_by_key(|thread| thread.1)?;
    let (work_share, busy_share) = (share(cpu, facts.cpu_of(Role::Application)), share(cpu, facts.elapsed).min(1.0));
    let saving = cpu.min(facts.elapsed);
    (work_share >= 0.9 && busy_share >= 0.7).then(|| Finding {
        rule: GENERAL,
        sentence: format!(
            "One thread does all the work: \"{name}\" used {} of the application's CPU time, and ran for {} of the run.",
            percent(work_share),
            percent(busy_share)
        ),
        saving,
        advice: format!(
            "Sharing its work saves at most {} of elapsed time with two cores, and {} with any number.",
            duration(saving / 2),
            duration(saving)
        ),
        view: "timeline",
        query: query(metric::CPU, &["thread"], None),
    })
}
