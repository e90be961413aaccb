//! The rules that turn a profile into advice. A new rule is one function and one entry in `RULES`.
//!
//! Rules judge the program as a whole, so they heed a query's time range and none of its other filters.

use ascribe_model::{Role, metric, state};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::amount::{duration, percent, share};
use crate::forest::Leaf;
use crate::{Axis, Profile, QueryText, Window};

/// Below this much elapsed time, a share says more about start-up than about the program.
const SHORTEST_RUN: i64 = 500_000_000;

const RULES: [fn(&Facts) -> Option<Finding>; 5] = [gc_bound, jit_warming, lock_contention, throttling, one_thread];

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

/// The largest saving first.
pub fn find(profile: &Profile, window: Window) -> Vec<Finding> {
    let range = profile.span.map(|span| span.intersect(window));
    let mut findings = crate::device::findings(profile, window);
    if let Some(range) = range.filter(|range| range.length() >= SHORTEST_RUN) {
        let facts = Facts::gather(profile, window, range);
        findings.extend(RULES.iter().filter_map(|rule| rule(&facts)));
        findings.extend(crate::variables::findings::find(profile, window));
        findings.extend(crate::plans::findings::find(profile, window));
    }
    findings.sort_by_key(|finding| -finding.saving);
    findings
}

/// The JIT's and all CPU time in each slice of time, which outlives a load that sums the events.
#[derive(Default)]
pub(crate) struct Warmup(FxHashMap<i64, (i64, i64)>);

impl Warmup {
    const SLICE: i64 = 50_000_000;

    #[inline]
    pub fn add(&mut self, time: i64, cpu: i64, is_compiler: bool) {
        let slice = self.0.entry(time / Self::SLICE).or_default();
        *slice = (slice.0 + if is_compiler { cpu } else { 0 }, slice.1 + cpu);
    }

    fn compiler_share(&self, range: Window) -> f64 {
        let slices = range.from / Self::SLICE..=(range.to - 1) / Self::SLICE;
        let inside = self.0.iter().filter(|(slice, _)| slices.contains(slice));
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
        None => {
            let states = profile.select_metric(metric::WALL, facts.window)?.breakdown(&Axis::State);
            let (_, blocked) = states.into_iter().find(|&(name, _)| profile.labels.get(name).name == state::BLOCKED)?;
            (blocked, String::new(), query(metric::WALL, &[], Some("state=blocked")))
        }
    };
    (share(waited, facts.elapsed.max(facts.cpu)) >= 0.1).then(|| Finding {
        rule: "lock-contention",
        sentence: format!(
            "Threads contend for locks: together they waited {} in a run of {}{worst}.",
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
        rule: "one-thread",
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
