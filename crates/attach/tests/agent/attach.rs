//! Attaching to running JVMs, and detaching again.

use std::fs;
use std::time::Instant;

use ascribe_attach::{Config, Error, NoteCode, attach};

use crate::programs::{JDKS, java, native};
use crate::target::{TIMEOUT, Target, assert_near};
use crate::{alloc, locks, timers};

fn everything() -> Config {
    Config { alloc_interval: Some(1 << 20), lock_threshold: locks::above(0).lock_threshold, ..timers::every(1) }
}

fn refusal(target: &Target) -> String {
    attach(target.pid(), &Config::default()).err().expect("the attach is refused").to_string()
}

#[test]
fn threads_old_and_new_are_sampled_and_the_exit_is_held() {
    for jdk in JDKS {
        let mut target = Target::start(&mut java(jdk, "Burn")).ready();
        let before = target.ask_number("cpuTime");
        target.channels.push(attach(target.pid(), &timers::every(1)).unwrap());
        let truth = target.ask_number("threads") - before;
        assert_near(target.cpu_time(target.pid()), truth, 25, &format!("JDK {jdk}"));
        target.end_quietly();
        assert_eq!(target.held, [target.pid()]);
    }
}

#[test]
fn locks_are_recorded_after_park_was_compiled() {
    for jdk in JDKS {
        let mut target = Target::start(&mut java(jdk, "Contend")).ready();
        target.ask("many");
        target.channels.push(attach(target.pid(), &locks::above(0)).unwrap());
        locks::check_every_kind_of_lock(&mut target, &format!("JDK {jdk}"));
        target.detach();
        target.ask("reentrant");
        target.end_quietly();
    }
}

#[test]
fn allocation_before_the_attach_is_not_counted() {
    for &jdk in &JDKS[1..] {
        let mut target = Target::start(&mut java(jdk, "Allocate")).ready();
        for _ in 0..3 {
            target.ask("large");
        }
        target.channels.push(attach(target.pid(), &alloc::every(32 << 10)).unwrap());
        let truth = target.ask_number("keep");
        target.finish();
        assert_eq!(alloc::allocated(&target, "long[]"), 0);
        assert_near(alloc::allocated(&target, "int[]"), truth, 20, &format!("JDK {jdk} allocated"));
        assert_near(alloc::live(&target)["int[]"], truth, 20, &format!("JDK {jdk} live"));
        target.end_quietly();
    }
}

/// In an idle JVM, the first sample is of the agent's own thread as it attaches.
#[test]
fn a_thread_may_allocate_before_it_has_an_object() {
    let mut target = Target::attached(&mut java(11, "Contend"), alloc::every(1));
    target.finish();
    target.detach();
    target.end_quietly();
}

#[test]
fn cycles_leave_nothing_behind() {
    for jdk in JDKS {
        let launched = Target::launch(&mut java(jdk, "Contend"), Config::default());
        for target in [Target::start(&mut java(jdk, "Contend")), launched] {
            let mut target = target.ready();
            let mut mappings = Vec::new();
            for _ in 0..10 {
                target.channels.clear();
                target.channels.push(attach(target.pid(), &everything()).unwrap());
                target.records.clear();
                target.finish();
                let is_counted = |line: &&str| line.contains("ascribe") && !line.contains("agent-loader");
                mappings.push(target.proc_file("maps").lines().filter(is_counted).count());
            }
            // One ring, and one copy of the agent, which has at least four mappings.
            assert!(mappings.iter().all(|&count| count == mappings[0] && count < 8), "JDK {jdk}: {mappings:?}");
            target.detach();
            assert_eq!(target.proc_file("timers"), "");
            let caught = target.proc_file("status").split("SigCgt:\t").nth(1).map(|rest| rest[..16].to_owned());
            assert_eq!(u64::from_str_radix(&caught.unwrap(), 16).unwrap() >> (libc::SIGURG - 1) & 1, 0);
            target.end_quietly();
        }
    }
}

#[test]
fn a_second_recorder_is_turned_away() {
    let mut target = Target::attached(&mut java(21, "Burn"), timers::every(1));
    assert!(matches!(attach(target.pid(), &Config::default()), Err(Error::Busy(_))));
    target.ask("threads");
    assert!(target.cpu_time(target.pid()) > 0);
}

#[test]
fn recompile_replaces_code_and_spares_endless_loops() {
    for jdk in JDKS {
        let log = if jdk == 8 { "-XX:TraceRedefineClasses=1" } else { "-Xlog:redefine+class+load" };
        let mut target = Target::start(&mut java(jdk, &format!("{log} -XX:+PrintCompilation -XX:-Inline Burn")));
        let mut lines = Vec::new();
        let start = Instant::now();
        let mut await_compilation = |target: &mut Target, words: &[&str]| loop {
            assert!(start.elapsed() < TIMEOUT, "JDK {jdk} did not compile {words:?}");
            lines.push(target.line());
            if lines.last().is_some_and(|line| words.iter().all(|word| line.contains(word)) && !line.contains("made")) {
                break;
            }
        };
        target.say("loop");
        await_compilation(&mut target, &["%", " 4 ", "Loop::run"]);
        target.channels.push(attach(target.pid(), &Config { recompile: true, ..Config::default() }).unwrap());
        await_compilation(&mut target, &["Commands::spin"]);
        lines.extend(target.end().output);
        let was_redefined = |class: &str| lines.iter().any(|line| line.contains(&format!("redefined name={class},")));
        assert!((jdk < 25 || was_redefined("Commands")) && !was_redefined("Burn$Loop"), "JDK {jdk}");
        assert_eq!(target.notes().contains(&NoteCode::RecompileFailed), was_redefined("Commands"), "JDK {jdk}");
    }
}

#[test]
fn recompile_leaves_lambdas_working() {
    // A debugger makes JDK 8 record what its code came from, so that each class must be retransformed.
    let debugger = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,quiet=y,address=127.0.0.1:0";
    let mut target = Target::start(&mut java(8, &format!("{debugger} Contend"))).ready();
    target.ask("many");
    target.channels.push(attach(target.pid(), &Config { recompile: true, ..Config::default() }).unwrap());
    target.ask("many");
    target.end_quietly();
}

#[test]
fn a_jvm_that_is_still_starting_comes_to_no_harm() {
    for jdk in JDKS {
        let mut target = Target::start(&mut java(jdk, "Contend"));
        let channel = target.until(|target| attach(target.pid(), &locks::above(0)).ok());
        target.channels.push(channel);
        let mut target = target.ready();
        target.ask("reentrant");
        assert!(target.notes().is_empty() && !target.records.is_empty(), "JDK {jdk}: {:?}", target.notes());
        target.end_quietly();
    }
}

#[test]
fn what_is_no_jvm_is_not_signalled() {
    let mut target = Target::start(&mut native("serve")).ready();
    assert!(matches!(attach(target.pid(), &Config::default()), Err(Error::NotJvm(_))));
    target.end_quietly();
    assert!(matches!(attach(target.pid(), &Config::default()), Err(Error::NoProcess(_))));
}

#[test]
fn a_jvm_that_forbids_it_is_not_signalled() {
    for jdk in JDKS {
        let mut command = java(jdk, "Life");
        let mut target = Target::start(command.env("JAVA_TOOL_OPTIONS", "-XX:+DisableAttachMechanism")).ready();
        assert!(refusal(&target).contains("DisableAttachMechanism"));
        target.end_quietly();
    }
}

#[test]
fn a_jvm_without_signal_handlers_is_reached_only_by_its_socket() {
    for jdk in JDKS {
        let mut target = Target::attached(&mut java(jdk, "-Xrs Life"), Config::default());
        target.detach();
        fs::remove_file(format!("/tmp/.java_pid{}", target.pid())).unwrap();
        refusal(&target);
        target.end_quietly();
    }
}

#[test]
fn a_deleted_socket_causes_no_thread_dump() {
    for jdk in JDKS {
        let mut target = Target::attached(&mut java(jdk, "Life"), Config::default());
        target.detach();
        fs::remove_file(format!("/tmp/.java_pid{}", target.pid())).unwrap();
        assert_eq!(attach(target.pid(), &Config::default()).is_ok(), jdk >= 17);
        target.end_quietly();
    }
}

#[test]
fn the_jvms_own_reason_is_passed_on() {
    let mut target = Target::start(&mut java(21, "-XX:-EnableDynamicAgentLoading Life")).ready();
    assert!(refusal(&target).contains("-XX:+EnableDynamicAgentLoading"));
    target.end_quietly();
}
