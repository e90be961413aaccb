//! Programs that know their own profile, scored by tests/truth/score.py.

use std::fs;
use std::process::Command;

use crate::deadline::Finish;
use crate::profile::sampling_error;
use crate::programs::{in_repository, java, jdks, split, succeed};
use crate::run::{Recorded, alone, record, turn};

const WORK_THREADS: &str = "^(work|ForkJoinPool)";

#[derive(Debug)]
pub struct Score {
    pub complete: f64,
    pub error: f64,
    pub coverage: Option<f64>,
    pub impossible: f64,
    pub samples: f64,
    /// Those of the threads whose shares are scored.
    pub scored_samples: f64,
}

impl Score {
    pub fn of(recorded: &Recorded) -> Self {
        let (said, stacks) =
            (recorded.profile.path.with_file_name("said"), recorded.profile.path.with_file_name("stacks"));
        fs::write(&said, &recorded.stdout).unwrap();
        fs::write(&stacks, recorded.profile.collapsed("--by thread,code")).unwrap();
        let line = succeed(Command::new("python3").arg(in_repository("tests/truth/score.py")).args([said, stacks]));
        let figures: Vec<Option<f64>> =
            line.split(", ").map(|part| part.split([' ', '%']).nth(1).and_then(|figure| figure.parse().ok())).collect();
        let report = recorded.profile.json(&format!("--top 1 --thread {WORK_THREADS}"));
        let scored = report["metrics"].as_array().unwrap().iter().find(|metric| metric["name"] == "samples").unwrap();
        Self {
            complete: figures[0].unwrap(),
            error: figures[1].unwrap(),
            coverage: figures[2],
            impossible: figures[3].unwrap(),
            samples: report["quality"]["samples"].as_f64().unwrap(),
            scored_samples: scored["total"].as_f64().unwrap(),
        }
    }

    pub fn is_true(&self, least_complete: f64) -> bool {
        let is_covered = self.coverage.is_none_or(|coverage| (90.0..=110.0).contains(&coverage));
        let is_near = self.error <= sampling_error(self.scored_samples).max(3.0);
        self.samples >= 500.0 && self.complete >= least_complete && is_near && is_covered && self.impossible <= 0.1
    }
}

/// Scores each of `targets`, and fails with all that are not true.
pub fn assert_scores(
    targets: impl IntoIterator<Item = Vec<String>>,
    least_complete: f64,
    score: impl Fn(&[String]) -> Score,
) {
    let _turn = turn();
    let mut failures = String::new();
    for target in targets {
        let score = score(&target);
        if !score.is_true(least_complete) {
            failures += &format!("{} {}: {score:?}\n", target[0], target.get(3..).unwrap_or_default().join(" "));
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

pub fn assert_true(
    targets: impl IntoIterator<Item = Vec<String>>,
    least_complete: f64,
    run: impl Fn(&[String]) -> Recorded,
) {
    assert_scores(targets, least_complete, |target| Score::of(&run(target)));
}

/// The scorer calls a stack complete if it holds the program's own root. Threads that are short-lived or that carry
/// virtual ones also work outside it, being started, ended and scheduled, and those stacks are whole too.
pub fn score_with_housekeeping(recorded: &Recorded, least_under_root: f64) -> Score {
    let score = Score::of(recorded);
    let whole = 100.0 * (1.0 - recorded.profile.stacks(&format!("--thread {WORK_THREADS}")).share(&["[truncated]"]));
    Score { complete: if score.complete >= least_under_root { whole } else { score.complete }, ..score }
}

fn on(versions: &[u32], program: &str) -> Vec<Vec<String>> {
    versions.iter().map(|&version| java(version, &format!("-Dseconds=2 {program}"))).collect()
}

fn assert_true_on(usual: &[u32], program: &str, least_complete: f64) {
    assert_true(on(&jdks(usual), program), least_complete, |target| record("", target));
}

#[test]
fn split_in_java() {
    assert_true_on(&[17], "Split", 99.0);
}

/// Their code blobs are laid out like those of no release with long-term support.
#[test]
fn jdk_23_and_24() {
    let cases = [(23, "Bias"), (23, "Churn"), (24, "Stubs"), (24, "Deep 100")];
    assert_true(cases.iter().flat_map(|&(version, program)| on(&[version], program)), 98.0, |target| {
        record("", target)
    });
}

#[test]
fn split_in_c() {
    assert_true([split()], 99.0, |target| record("", target));
}

#[test]
fn safepoint_bias() {
    assert_true_on(&[8, 25], "Bias", 99.0);
}

#[test]
fn loops_beside_a_call_that_is_inlined_late() {
    assert_true_on(&[11, 25], "Boxes", 99.0);
}

#[test]
fn stubs_and_intrinsics() {
    assert_true_on(&[11, 21, 25], "Stubs", 99.0);
}

#[test]
fn intrinsics_that_use_the_frame_pointers_register() {
    assert_true_on(&[21, 25], "Digests", 99.0);
}

#[test]
fn intrinsics_that_push_inside_a_compiled_method() {
    assert_true_on(&[11, 25], "Searches", 99.0);
}

#[test]
fn a_hundred_frames() {
    assert_true_on(&[21], "Deep 100", 99.0);
}

#[test]
fn five_thousand_frames() {
    assert_true_on(&[8, 17], "Deep 5000", 98.0);
}

#[test]
fn five_thousand_frames_without_bpf() {
    // The agent cannot copy a stack in the kernel, where a thread spends over 1% of its time if others preempt it.
    let _alone = alone();
    for target in on(&jdks(&[11, 25]), "-Dseconds=3 Deep 5000") {
        let score = Score::of(&record("--engine perf", &target));
        assert!(score.is_true(98.0), "{}: {score:?}", target[0]);
    }
}

#[test]
fn classes_that_unload() {
    assert_true_on(&[11], "Churn", 98.0);
}

#[test]
fn threads_that_live_a_millisecond() {
    assert_scores(on(&jdks(&[8, 21]), "ShortThreads"), 98.0, |target| {
        score_with_housekeeping(&record("", target), 85.0)
    });
}

#[test]
fn two_thousand_idle_threads_under_a_file_limit() {
    let limited = crate::run::after("ulimit -n 1024");
    assert_true(on(&jdks(&[17]), "Idle"), 98.0, |target| crate::run::Recorder::new("").under(&limited).run(target));
}

#[test]
fn virtual_threads() {
    // The program counts steps, which stand for CPU time only if both threads run on the same carrier.
    let one_carrier = "-Djdk.virtualThreadScheduler.parallelism=1 -Djdk.virtualThreadScheduler.maxPoolSize=1";
    let variants = ["", "-Xint", "-XX:TieredStopAtLevel=1", "-XX:+UseZGC"];
    let targets = variants.iter().zip([25, 21, 25, 21]).flat_map(|(flags, usual)| {
        let versions: Vec<_> = jdks(&[usual]).into_iter().filter(|&version| version >= 21).collect();
        on(&versions, &format!("-Dseconds=3 {one_carrier} {flags} Virtual"))
    });
    assert_scores(targets, 98.0, |target| score_with_housekeeping(&record("", target), 94.0));
}

#[test]
fn sleeping_and_blocking() {
    assert_true(on(&jdks(&[8, 21]), "-Dseconds=3 Waits"), 98.0, |target| record("-e wall", target));
}

#[test]
fn every_collector_that_a_jdk_has() {
    let collectors = ["Serial", "Parallel", "G1", "Z", "Shenandoah"]
        .map(|name| format!("-XX:+UnlockExperimentalVMOptions -XX:+Use{name}GC"));
    let has = |version, flags: &str| {
        crate::run::command(&java(version, &format!("{flags} -version"))).finish().status.success()
    };
    let versions = jdks(&[8, 25]);
    let available = versions.iter().flat_map(|&version| {
        collectors.iter().filter(move |flags| has(version, flags)).map(move |flags| (version, flags))
    });
    let targets: Vec<_> =
        available.flat_map(|(version, flags)| on(&[version], &format!("-Dseconds=1 -Xmx256m {flags} Churn"))).collect();
    assert!(targets.len() >= 3 * versions.len());
    assert_true(targets, 98.0, |target| record("", target));
}

/// replay.rs has every instruction of each tier on each JDK.
#[test]
fn tiny_methods_in_every_tier() {
    let tiers = [(8, "-Xint"), (17, "-XX:TieredStopAtLevel=1"), (25, "-XX:-TieredCompilation -XX:-Inline")];
    let targets = tiers.iter().flat_map(|&(usual, tier)| on(&jdks(&[usual]), &format!("-Dseconds=1 {tier} Tiny")));
    assert_true(targets, 99.0, |target| record("", target));
}
