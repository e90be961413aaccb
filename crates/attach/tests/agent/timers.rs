//! Sampling by CPU-time timers, as used where perf events are denied.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use ascribe_attach::{Config, Listener, NoteCode, Record};

use crate::programs::{JDKS, compile, java, native};
use crate::target::{Target, assert_near};

pub fn every(milliseconds: u64) -> Config {
    Config { cpu_timer: Some(Duration::from_millis(milliseconds)), ..Config::default() }
}

/// Runs native.c, and returns the CPU time that each of its processes reported.
fn run(command: &mut Command, config: Config) -> (Target, Vec<(u32, u64)>) {
    let mut target = Target::launch(command, config);
    let ending = target.end();
    assert!(ending.status.success() && ending.errors.is_empty(), "{}: {:?}", ending.status, ending.errors);
    let reports = ending.output.iter().map(|line| line.split_once(' ').unwrap());
    (target, reports.map(|(pid, time)| (pid.parse().unwrap(), time.parse().unwrap())).collect())
}

#[test]
fn workers_are_sampled_and_sleepers_are_not_interrupted() {
    for interval in [1, 10] {
        let (target, reports) = run(&mut native("workers"), every(interval));
        assert_near(target.cpu_time(target.pid()), reports[0].1, 30, "workers");
        assert_eq!(target.held, [target.pid()]);
    }
}

#[test]
fn threads_shorter_than_a_tick_get_their_share() {
    for interval in [1, 7] {
        let (target, reports) = run(&mut native("short"), every(interval));
        assert_near(target.cpu_time(target.pid()), reports[0].1, 30, "short threads");
    }
}

#[test]
fn children_are_sampled_and_held_at_exit_and_exec() {
    let (target, reports) = run(&mut native("children"), every(1));
    let mut holds = Vec::new();
    for &(pid, time) in &reports[..2] {
        assert_near(target.cpu_time(pid), time, 30, "child");
        holds.push(target.held.iter().filter(|&&held| held == pid).count());
    }
    holds.sort();
    assert_eq!(holds, [1, 2]);
}

#[test]
fn a_large_process_can_fork() {
    let (target, _) = run(&mut native("large-forks"), every(1));
    assert_eq!(target.channels.len(), 21);
}

#[test]
fn a_program_can_take_the_signal_for_itself() {
    let (target, _) = run(&mut native("handlers"), every(1));
    assert!(target.cpu_time(target.pid()) > 0);
    assert_eq!((target.notes(), target.channels[0].signal()), (vec![NoteCode::SignalClash], None));
}

#[test]
fn address_sanitizer_runs() {
    let program = compile("cc", "native.c", "sanitized", &["-fsanitize=address"]);
    let (target, _) = run(Command::new(program).arg("workers"), every(1));
    assert!(target.cpu_time(target.pid()) > 0);
}

#[test]
fn samples_inside_the_loader_do_not_deadlock() {
    let mut target = Target::launch(&mut Command::new(compile("c++", "loader.cpp", "loader", &["-ldl"])), every(1));
    target.end_quietly();
    assert!(target.cpu_time(target.pid()) > 0);
}

#[test]
fn sampling_can_be_paused() {
    let mut target = Target::launch(&mut native("serve"), every(1)).ready();
    target.channels[0].set_sampling(false);
    target.ask("");
    target.records.clear();
    target.ask("");
    assert!(target.records.is_empty());
    target.channels[0].set_sampling(true);
    target.ask("");
    assert!(!target.records.is_empty());
    assert_eq!(target.threads("").len(), 1);
    target.finish();
    target.channels.clear();
    target.ask("");
    target.end_quietly();
}

#[test]
fn a_preloaded_agent_without_a_recorder_is_inert() {
    let environment = Listener::new(&every(1)).unwrap().environment();
    let target = Target::start(native("serve").envs(environment)).ready();
    assert_eq!(target.proc_file("timers"), "");
    assert!(target.proc_file("status").lines().any(|line| line == "SigCgt:\t0000000000000000"));
}

#[test]
fn every_thread_of_a_jvm_is_sampled() {
    for jdk in JDKS {
        let mut target = Target::launch(&mut java(jdk, "Burn"), every(1)).ready();
        let truth = target.ask_number("threads");
        assert_near(target.cpu_time(target.pid()), truth, 25, &format!("JDK {jdk}"));
        // Threads that have been joined may still be on their way out.
        target.wait_for(|target| {
            let timers = target.proc_file("timers").matches("ID:").count() / 2;
            timers.abs_diff(target.threads("").len()) <= 3
        });
        let sampled = target.records.iter().filter_map(|(_, record)| match record {
            Record::Cpu { capture, .. } => Some(capture.tid),
            _ => None,
        });
        assert!(sampled.collect::<BTreeSet<_>>().len() > 10);
        target.end_quietly();
    }
}
