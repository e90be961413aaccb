//! An ordinary user, and a container that refuses perf events.

use std::ops::Range;

use crate::profile::assert_near;
use crate::programs::{is_thorough, java, split, trap, words};
use crate::run::{Recorder, after, as_nobody, as_user, turn, without_perf};
use crate::truth::assert_true;

/// The `usual` ones of five, or all in a thorough run.
fn truth_programs(seconds: u32, usual: Range<usize>) -> Vec<Vec<String>> {
    let programs = [(17, "Split"), (25, "Bias"), (21, "Stubs"), (11, "Deep 100")];
    let all: Vec<_> = programs
        .iter()
        .map(|(version, program)| java(*version, &format!("-Dseconds={seconds} {program}")))
        .chain([split()])
        .collect();
    if is_thorough() { all } else { all[usual].to_vec() }
}

#[test]
fn an_ordinary_user_with_little_locked_memory() {
    // The kernel's allowance for rings is for each user, so other tests' recorders must not be this one's.
    let prefix = [after("ulimit -l 64"), as_user(65533)].concat();
    assert_true(truth_programs(3, 2..5), 98.0, |target| {
        let recorded = Recorder::new("").under(&prefix).run(target);
        assert!(recorded.profile.engine().starts_with("perf events"), "{}", recorded.stderr);
        assert!(recorded.stderr.contains("ulimit -l"), "{}", recorded.stderr);
        recorded
    });
}

#[test]
fn perf_events_refused() {
    let prefix = [without_perf(), as_nobody()].concat();
    assert_true(truth_programs(12, 1..2), 98.0, |target| {
        let recorded = Recorder::new("").under(&prefix).run(target);
        assert!(recorded.profile.text().lines().next().unwrap().contains("signal handler"));
        recorded
    });
}

/// The personality makes `uname` give 2.6, which is all that tells ascribe of an old kernel.
#[test]
fn an_old_kernel_gets_no_bpf_and_timers_that_count_only_in_user_mode() {
    let (_turn, old) = (turn(), words(&["setarch", "--uname-2.6"]));
    assert!(!Recorder::new("").under(&old).run(&split()).profile.engine().contains("BPF"));
    let refused = Recorder::new("--engine bpf").under(&old).try_run(&split());
    assert!(refused.code == Some(1) && refused.stderr.contains("deadlock"), "{}", refused.stderr);

    let stacks = Recorder::new("--engine signal").under(&old).run(&trap("in_kernel")).profile.stacks("");
    assert_near(stacks.total(), 8e8, 0.1);
    stacks.assert_share(&["[kernel]"], 0.9);
}

#[test]
fn kernel_time_stays_in_the_totals_with_or_without_stacks() {
    let _turn = turn();
    let profile = Recorder::new("").under(&as_nobody()).run(&trap("in_kernel")).profile;
    let stacks = profile.stacks("");
    assert_near(stacks.total(), 8e8, 0.1);
    stacks.assert_share(&[if profile.engine().contains("user mode") { "[kernel]" } else { "in_kernel" }], 0.9);
}
