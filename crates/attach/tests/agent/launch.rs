//! Injection into launched JVMs, and the hold at exit.

use std::fs;

use ascribe_attach::{Config, Listener};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;

use crate::programs::{JDKS, java};
use crate::target::{TIMEOUT, Target};

#[test]
fn every_way_out_of_a_jvm_is_held() {
    for jdk in JDKS {
        for (way, code) in [("return", 0), ("exit", 3), ("halt", 4), ("signal", 143)] {
            let mut target = Target::launch(&mut java(jdk, "Life"), Config::default()).ready();
            assert!(target.channels[0].is_jvm());
            if way == "signal" {
                target.signal(Signal::TERM);
                target.until(|target| target.held.first().copied());
            } else {
                target.say(way);
            }
            let ending = target.end();
            assert_eq!((ending.status.code(), &target.held), (Some(code), &vec![target.pid()]), "{jdk} {way}");
            assert!(ending.output.is_empty() && ending.errors.is_empty(), "{jdk}: {:?}", ending.errors);
        }
    }
}

#[test]
fn debug_non_safepoints_is_on_unless_the_user_says_otherwise() {
    for jdk in JDKS {
        for (option, expected) in [("", "true"), ("-XX:-DebugNonSafepoints", "false")] {
            let arguments = format!("-XX:+UnlockDiagnosticVMOptions {option} Life");
            let mut target = Target::launch(&mut java(jdk, &arguments), Config::default()).ready();
            assert_eq!(target.ask("flag"), expected, "JDK {jdk}");
        }
    }
}

#[test]
fn the_agent_keeps_no_file_open() {
    let target = Target::launch(&mut java(17, "Life"), Config::default()).ready();
    for entry in fs::read_dir(format!("/proc/{}/fd", target.pid())).unwrap() {
        let file = fs::read_link(entry.unwrap().path()).unwrap_or_default().display().to_string();
        assert!(!file.contains("memfd") && !file.contains("socket"), "{file}");
    }
}

#[test]
fn a_jvm_runs_after_its_recorder_is_gone() {
    let environment = Listener::new(&Config::default()).unwrap().environment();
    let mut target = Target::start(java(17, "Life").envs(environment)).ready();
    assert!(!target.proc_file("maps").contains("ascribe-ring"));
    target.end_quietly();
}

#[test]
fn a_jvm_exits_while_its_recorder_is_stopped() {
    let mut listener = Listener::new(&Config::default()).unwrap();
    Target::start(java(17, "Life").envs(listener.environment())).ready().end_quietly();
    assert_eq!(listener.accept().len(), 1);
}

#[test]
fn the_hold_wakes_the_listener() {
    let mut target = Target::launch(&mut java(17, "Life"), Config::default()).ready();
    target.say("exit");
    let timeout = TIMEOUT.try_into().unwrap();
    let listener = target.listener.as_ref().unwrap();
    assert_eq!(poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&timeout)), Ok(1));
    assert!(target.channels[0].is_exiting());
}

#[test]
fn a_hello_with_the_wrong_token_is_ignored() {
    let mut listener = Listener::new(&Config::default()).unwrap();
    let mut environment = listener.environment();
    let (_, launch) = environment.iter_mut().find(|(name, _)| name == "ASCRIBE_RECORDER").unwrap();
    *launch = format!("{}/1", launch.to_str().unwrap().rsplit_once('/').unwrap().0).into();
    let target = Target::start(java(17, "Life").envs(environment)).ready();
    assert!(target.proc_file("maps").contains("ascribe-ring"));
    assert!(listener.accept().is_empty());
}
