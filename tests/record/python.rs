//! Python frames, on real interpreters.

use std::fs;

use crate::profile::{assert_near, sampling_error};
use crate::programs::{build, in_repository, is_thorough, succeed, tool, words};
use crate::run::{Recorder, Running, as_nobody, command, record, turn, without_perf};
use crate::truth::{assert_scores, score_with_housekeeping};

const VERSIONS: [&str; 7] = ["39", "310", "debian", "312", "313", "314", "314t"];
const SHAPES: [&str; 9] = ["split", "short", "deep", "generators", "callbacks", "churn", "threads", "brief", "forks"];

fn interpreter(version: &str) -> String {
    if version == "debian" { "/usr/bin/python3".into() } else { tool(&format!("conda/python{version}/bin/python")) }
}

fn job(version: &str, case: &str) -> Vec<String> {
    words(&[&interpreter(version), "-B", &in_repository("tests/programs/job.py"), case])
}

fn line_of(text: &str) -> usize {
    let source = fs::read_to_string(in_repository("tests/programs/job.py")).unwrap();
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

/// Each shape on one version, from the `first` on. A thorough run has each on all.
fn shapes(first: usize) -> Vec<Vec<String>> {
    let mut targets = Vec::new();
    for (index, shape) in SHAPES.iter().enumerate() {
        let count = if is_thorough() { VERSIONS.len() } else { 1 };
        for version in VERSIONS.iter().cycle().skip(first + index).take(count) {
            // Without BPF, short threads are sampled only at the kernel's tick.
            let seconds = if ["brief", "forks"].contains(shape) { "3" } else { "1" };
            targets.push(words(&[
                &interpreter(version),
                "-B",
                &in_repository("tests/truth/shapes.py"),
                shape,
                seconds,
            ]));
        }
    }
    targets
}

#[test]
fn every_shape_of_stack() {
    assert_scores(shapes(0), 98.0, |target| score_with_housekeeping(&record("", target), 95.0));
}

#[test]
fn every_shape_of_stack_for_an_ordinary_user() {
    assert_scores(shapes(3), 98.0, |target| {
        let recorded = Recorder::new("").under(&as_nobody()).run(target);
        assert_eq!(recorded.profile.diagnostic("late-python"), None);
        score_with_housekeeping(&recorded, 95.0)
    });
}

/// In these two, the loop publishes its record before it fills that in.
#[test]
fn calls_from_c_in_3_11_and_3_12() {
    let script = in_repository("tests/truth/shapes.py");
    let targets = ["debian", "312"].map(|version| words(&[&interpreter(version), "-B", &script, "short", "1"]));
    assert_scores(targets, 99.0, |target| score_with_housekeeping(&record("", target), 99.0));
}

#[test]
fn lines_are_told_apart_on_every_version() {
    let _turn = turn();
    for version in VERSIONS {
        let profile = record("", &job(version, "lines")).profile;
        let stacks = profile.stacks("--by line --focus job.lines");
        for (text, truth) in [("# a quarter", 25.0), ("# three quarters", 75.0)] {
            let share = 100.0 * stacks.share(&[&format!("job.lines:{}", line_of(text))]);
            assert!((share - truth).abs() <= sampling_error(800.0), "{version}: {stacks:?}");
        }
        let in_generator = profile.stacks("--focus genexpr");
        let is_own = |path: &[String]| path.last().is_some_and(|frame| frame.ends_with("<genexpr>"));
        let own: f64 = in_generator.0.iter().filter(|(path, _)| is_own(path)).map(|(_, time)| time).sum();
        assert!(own > 0.85 * in_generator.total(), "{version}: arithmetic is the line's own time: {in_generator:?}");
    }
}

#[test]
fn a_callback_lies_under_the_c_function_that_calls_it() {
    let _turn = turn();
    let target = words(&[&interpreter("312"), "-B", &in_repository("tests/truth/shapes.py"), "callbacks", "1"]);
    let stacks = record("", &target).profile.stacks("").with(&["shapes.compare"]);
    stacks.assert_share(&["shapes.sort", "ffi_call", "qsort*", "shapes.compare"], 0.98);
}

#[test]
fn the_children_of_multiprocessing_have_their_frames() {
    let _turn = turn();
    for prefix in [vec![], as_nobody(), [without_perf(), as_nobody()].concat()] {
        let stacks = Recorder::new("").under(&prefix).run(&job("313", "children")).profile.stacks("");
        let in_child = stacks.with(&["multiprocessing.process.BaseProcess.run", "job.child", "job.spin"]);
        assert_near(in_child.total(), 1.2e9, 0.1);
    }
}

#[test]
fn an_embedded_interpreter_lies_under_its_host() {
    let _turn = turn();
    let host = build("embed_python", "cc -O2 -g -Wall -Wextra -Werror programs/embed_python.c -ldl");
    let script = format!("import sys; sys.path.append('{}'); import job; job.lines()", in_repository("tests/programs"));
    let home = format!("PYTHONHOME={}", tool("conda/python312"));
    let library = tool("conda/python312/lib/libpython3.12.so");
    for prefix in [vec![], as_nobody()] {
        let target = words(&["env", &home, "PYTHONDONTWRITEBYTECODE=1", &host, &library, &script]);
        let stacks = Recorder::new("").under(&prefix).run(&target).profile.stacks("");
        assert_near(stacks.with(&["main", "run_script", "job.lines", "job.spin"]).total(), 8e8, 0.1);
    }
}

#[test]
fn attaching_copies_by_bpf_and_else_marks_its_late_reads() {
    let _turn = turn();
    let server = Running::ready(&mut command(&job("310", "serve")));
    for flags in ["", "--engine perf"] {
        let profile = Recorder::new(&format!("-p {} -d 1s {flags}", server.pid())).run(&[]).profile;
        profile.stacks("").assert_share(&["job.<module>", "job.serve", "job.lines", "job.spin"], 0.95);
        let is_marked = profile.diagnostic("late-python").is_some();
        assert_eq!(is_marked, !profile.engine().contains("BPF"), "{}", profile.text());
    }
}

#[test]
fn an_unknown_version_has_native_frames_and_a_reason() {
    let _turn = turn();
    let profile = record("", &job("38", "lines")).profile;
    assert!(profile.diagnostic("unknown-python").unwrap().contains("older than 3.9"));
    profile.stacks("").assert_share(&["_start", "_PyEval_EvalFrameDefault"], 0.9);
}

#[test]
fn threads_have_their_names_and_waiting_for_the_gil_is_a_state() {
    let _turn = turn();
    for version in ["39", "debian", "312", "314"] {
        let profile = record("-e wall", &job(version, "contend")).profile;
        let stacks = profile.stacks("--by thread,state,code");
        stacks.with(&["sleeper*"]).assert_share(&["sleeping", "job.nap"], 0.85);
        for thread in ["first of the two workers*", "second*"] {
            stacks.with(&[thread]).assert_share(&["gil", "job.spin"], 0.15);
        }
        stacks.with(&["MainThread*"]).assert_share(&["waiting", "job.contend"], 0.7);
        assert!(profile.json("")["findings"].to_string().contains("gil-contention"), "{}", profile.text());
    }
}

#[test]
fn a_numpy_array_is_named_by_the_line_that_made_it() {
    let _turn = turn();
    let mut target = job("debian", "arrays");
    target[0] = tool("venv/bin/python");
    let profile = record("-e data,alloc", &target).profile;
    profile.stacks("--metric memory --by data --focus job.arrays").assert_share(&["job.make_table", "table"], 0.5);
    let allocated = profile.stacks("--metric alloc").with(&["job.arrays", "job.make_table"]);
    assert_near(allocated.total(), f64::from(8 << 24), 0.2);
}

#[test]
fn a_program_sees_only_its_own_signals() {
    let _turn = turn();
    for (version, prefix) in [("debian", as_nobody()), ("314", [without_perf(), as_nobody()].concat())] {
        let target = job(version, "signals");
        let recorded = Recorder::new("").under(&prefix).run(&target);
        assert_eq!(recorded.stdout, succeed(&mut command(&target)));
        assert_near(recorded.profile.stacks("").with(&["job.signals", "job.spin"]).total(), 6.5e8, 0.2);
    }
}

#[test]
fn the_stubs_that_python_makes_for_perf_are_folded_away() {
    let _turn = turn();
    let script = "import os, job; job.lines(); os.remove(f'/tmp/perf-{os.getpid()}.map')";
    let path = format!("PYTHONPATH={}", in_repository("tests/programs"));
    let stacks = record("", &words(&["env", &path, &interpreter("312"), "-BXperf", "-c", script])).profile.stacks("");
    let has_both = |path: &[String]| path.windows(2).any(|pair| pair == ["job.lines", "job.spin"]);
    assert_near(stacks.0.iter().filter(|(path, _)| has_both(path)).map(|(_, time)| time).sum(), 8e8, 0.1);
}
