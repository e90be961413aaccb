//! Programs that are linked against musl, or built for another architecture.

use std::fs;
use std::process::{Command, Stdio};

use crate::programs::{build, text, tool, words};
use crate::run::{Recorded, Recorder, Running, announce, record, turn, without_perf};
use crate::truth::assert_true;

fn with_musl(linking: &str) -> String {
    let compiler = format!("gcc -specs {} -O2 -g -Wall -Wextra -Werror", tool("musl/specs"));
    build(&format!("musl{linking}"), &format!("{compiler} {linking} programs/resting.c"))
}

fn narrow() -> String {
    build("narrow", "cc -m32 -nostdlib -static programs/narrow.s")
}

#[track_caller]
fn assert_explained(recorded: &Recorded, phrases: &[&str]) {
    let message = recorded.profile.diagnostic("cannot-load-agent").unwrap_or_else(|| panic!("{}", recorded.stderr));
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
    assert!(recorded.stdout == "ready\n" && recorded.stderr.contains("cannot follow"), "{}", recorded.stderr);
}

#[test]
fn cpu_and_wall_work_on_musl() {
    let _turn = turn();
    for linking in ["", "-static"] {
        let recorder = Recorder::new("-q -e cpu,wall");
        let (running, profile) = (Running::ready(&mut recorder.command(&[with_musl(linking)])), recorder.profile());
        profile.await_stack("--metric wall", &["main", "rest", "read"]);
        assert!(running.finish().1.success());
        let (computing, resting) =
            (profile.stacks("--metric cpu").with(&["compute"]), profile.stacks("--metric wall").with(&["rest"]));
        for stacks in [computing, resting] {
            assert!(stacks.share(&["[truncated]"]) < 0.5 && stacks.share(&["memset"]) == 0.0, "{stacks:?}");
        }
        assert_eq!(profile.diagnostic("cannot-load-agent"), None);
    }
}

#[test]
fn stacks_are_whole_under_musls_qsort() {
    let split = build("split-musl", &format!("gcc -specs {} -O2 -g truth/split.c", tool("musl/specs")));
    assert_true([vec![split]], 98.0, |target| record("", target));
}

#[test]
fn what_needs_the_agent_says_why_it_is_missing_on_musl() {
    let _turn = turn();
    for (linking, why) in [("", "linked against musl"), ("-static", "a static executable")] {
        let target = [with_musl(linking)];
        let recorded = record("-e alloc,accel,data", &target);
        assert_explained(&recorded, &["-e alloc", "-e accel", why]);
        assert!(recorded.profile.diagnostic("no-heap").unwrap().contains(why));
        let counted = record("-e calls", &target);
        assert_explained(&counted, &["-e calls", why]);
        assert_eq!([recorded.profile.diagnostic("no-device"), counted.profile.diagnostic("no-calls")], [None, None]);
    }
}

#[test]
fn a_musl_child_of_a_preloaded_program_runs_unharmed() {
    let _turn = turn();
    let target = words(&["sh", "-c", &format!("{} 2>&1; exit $?", with_musl(""))]);
    assert_explained(&record("-e alloc", &target), &["-e alloc", "linked against musl"]);
    assert_eq!(Recorder::new("").under(&without_perf()).run(&target).stdout, "ready\n");
}

#[test]
fn a_musl_program_that_a_script_starts_gets_no_option_that_would_stop_a_jvm() {
    assert_eq!(record("", &words(&["sh", "-c", &format!("{} 2>&1", with_musl(""))])).stdout, "ready\n");
}

#[test]
fn a_command_for_another_architecture_is_refused() {
    const AARCH64: u8 = 183;
    let directory = tempfile::tempdir().unwrap();
    let (foreign, mut bytes) = (directory.path().join("foreign"), fs::read(with_musl("")).unwrap());
    bytes[18] = AARCH64;
    fs::copy(with_musl(""), &foreign).and_then(|_| fs::write(&foreign, bytes)).unwrap();
    for (program, why) in [(narrow(), "a 32-bit program"), (text(foreign), "built for another processor")] {
        let Recorded { code, stderr, profile, .. } = Recorder::new("").try_run(&[program]);
        assert!(code == Some(1) && stderr.contains(why) && stderr.lines().count() == 1, "{stderr}");
        assert!(!profile.path.exists());
    }
}

#[test]
fn a_32_bit_process_is_refused_and_as_a_child_gets_no_frames() {
    if !Command::new(narrow()).stdin(Stdio::null()).status().is_ok_and(|status| status.success()) {
        return announce("SKIPPED: this kernel runs no 32-bit programs\n");
    }
    let (_turn, waiting) = (turn(), Running::start(&mut Command::new(narrow())));
    let refused = Recorder::new(&format!("-p {}", waiting.pid())).try_run(&[]);
    assert!(refused.code == Some(1) && refused.stderr.contains("a 32-bit program"), "{}", refused.stderr);

    let recorder = Recorder::new("-q -e wall");
    let running = Running::start(&mut recorder.command(&words(&["env", &narrow()])));
    recorder.profile().await_stack("", &["[truncated]", "[no 64-bit user stack]"]);
    assert!(running.finish().1.success());
}
