//! The target behaves as it does alone.

use crate::deadline::Finish;
use crate::profile::assert_near;
use crate::programs::{build, java, jdks, succeed, trap, words};
use crate::run::{Recorder, Running, alone, command, eventually, record, signal, turn};

const ENGINES: [&str; 3] = ["", "--engine perf", "--engine signal"];

#[test]
fn an_address_sanitizer_build() {
    let program = build("sanitized", "cc -O1 -g -fsanitize=address programs/traps.c -pthread");
    let _turn = turn();
    for engine in ENGINES {
        record(engine, &words(&[&program, "handler"])).profile.stacks("").assert_share(&["main", "burn"], 0.7);
    }
}

#[test]
fn a_thread_sanitizer_build() {
    let program = build("thread_sanitized", "cc -O1 -g -fsanitize=thread programs/observant.c -pthread -lm");
    let _turn = turn();
    // Its runtime cannot start under every random layout of memory.
    let recorded = record("-e cpu,alloc --engine signal", &words(&["setarch", "-R", &program, "float_flags"]));
    assert_eq!(recorded.stdout, "raised 0\n");
    assert_near(recorded.profile.stacks("--metric alloc").with(&["work"]).total(), f64::from(1 << 26), 0.1);
}

#[test]
fn epoll_wait_under_ignored_signals() {
    for engine in ENGINES {
        assert_eq!(record(&format!("-e cpu,wall {engine}"), &trap("ignored_signals")).stdout, "timed out\n");
    }
}

#[test]
fn timed_socket_calls_time_out_in_wall_mode() {
    for version in jdks(&[8, 11, 25]) {
        let recorded = record("-e wall", &java(version, "Timeouts"));
        assert_eq!(recorded.stdout, "accept timed out\nconnect timed out\n");
        assert!(recorded.profile.stacks("--by state,code").with(&["io", "Timeouts.accept"]).total() > 2e8);
    }
}

#[test]
fn a_large_process_forks_at_the_highest_rate() {
    let _turn = turn();
    for engine in ["", "--engine signal"] {
        assert_eq!(record(&format!("-i 50us {engine}"), &trap("forks")).stdout, "forked\n");
    }
}

#[test]
fn a_child_that_is_forked_while_the_loaders_list_is_locked() {
    let compiler = "cc -g -Wall -Wextra -Werror -finstrument-functions programs/forks_under_lock.c -pthread";
    let recorded = record("-e calls,alloc", &[build("forks_under_lock", compiler)]);
    assert_eq!(recorded.stdout, "status 0\n");
    assert_eq!(recorded.profile.stacks("--metric calls").with(&["main", "in_child"]).total(), 1.0);
    assert_near(recorded.profile.stacks("--metric alloc").with(&["main", "in_child"]).total(), f64::from(1 << 24), 0.1);
}

fn observant(question: &str) -> Vec<String> {
    let compiler = "cc -O1 -g -Wall -Wextra -Werror -finstrument-functions programs/observant.c -pthread -lm";
    words(&[&build("observant", compiler), question])
}

#[test]
fn a_thread_that_blocks_every_signal_is_sampled_by_signals() {
    let _turn = turn();
    let profile = record("--engine signal", &observant("signal_waits")).profile;
    profile.stacks("").assert_share(&["signal_waits", "work"], 0.8);
}

#[test]
fn the_agent_changes_nothing_that_a_program_can_ask_about() {
    let _turn = turn();
    for question in ["float_flags", "float_traps", "loader_error", "signal_waits", "small_signal_stack", "translations"]
    {
        let target = observant(question);
        let alone = succeed(&mut command(&target));
        for flags in ["-e cpu,calls --engine signal", "-e alloc,data", "-e nativemem"] {
            assert_eq!(record(flags, &target).stdout, alone, "{question} {flags}");
        }
    }
}

#[test]
fn a_program_that_filters_its_own_system_calls_is_left_with_a_warning() {
    let target = observant("sandbox");
    let _turn = turn();
    for flags in ["-e cpu,calls --engine signal", "-e cpu,alloc", "-e cpu,nativemem"] {
        let recorded = record(flags, &target);
        assert_eq!(recorded.stdout, "child's status 0\n", "{flags}");
        assert!(recorded.stderr.contains("filtered its own system calls"), "{}", recorded.stderr);
        assert!(recorded.profile.stacks("--metric cpu").with(&["main", "sandbox", "work"]).total() > 5e7, "{flags}");
    }
}

#[test]
fn the_programs_own_profiling_signals_stay_its_own() {
    let _turn = turn();
    for engine in ENGINES {
        let recorded = record(engine, &trap("own_handlers"));
        assert_eq!(recorded.stdout, "1 signals\n");
        assert_near(recorded.profile.stacks("").with(&["burn"]).total(), 4e8, 0.15);
    }
}

#[test]
fn a_jvm_that_deoptimises_and_unloads_gives_the_same_result_at_10_khz() {
    let _turn = alone();
    for version in jdks(&[8, 17, 25]) {
        let alone = command(&java(version, "-Dseconds=0 Stress")).finish();
        let recorded = Recorder::new("-i 100us -e cpu,wall,alloc,lock").try_run(&java(version, "-Dseconds=1 Stress"));
        assert_eq!((recorded.code, recorded.stdout.as_bytes()), (alone.status.code(), &alone.stdout[..]));
        // How much an unoptimised recorder loses at this rate depends on the machine.
        assert!(recorded.profile.stacks("--ignore ^\\[lost").share(&["[truncated]"]) < 0.02, "{}", recorded.stderr);
    }
}

#[test]
fn a_stopped_recorder_stops_nothing_and_counts_what_it_missed() {
    let (_turn, recorder) = (turn(), Recorder::new("-q --engine perf"));
    let mut running = Running::ready(&mut recorder.command(&trap("on_request 1500")));
    signal(running.pid(), libc::SIGSTOP);
    running.tell();
    assert_eq!(running.line(), "done");
    signal(running.pid(), libc::SIGCONT);
    assert!(running.finish().1.success());
    let stacks = recorder.profile().stacks("");
    stacks.assert_share(&["[lost]"], 0.5);
    assert_near(stacks.total(), 1.5e9, 0.1);
    assert!(recorder.profile().quality("lost") > 700.0 && recorder.profile().quality("covered") < 0.5);
}

#[test]
fn the_waits_that_a_stopped_recorder_missed_are_lost() {
    let _turn = turn();
    for flags in ["-q -e wall", "-q -e wall --engine signal"] {
        let recorder = Recorder::new(flags);
        let mut running = Running::ready(&mut recorder.command(&trap("fitful")));
        recorder.profile().await_stack("", &["fitful"]);
        signal(running.pid(), libc::SIGSTOP);
        running.tell();
        assert_eq!(running.line(), "done");
        signal(running.pid(), libc::SIGCONT);
        assert!(running.finish().1.success());
        let (stacks, text) = (recorder.profile().stacks(""), recorder.profile().text());
        assert!(stacks.with(&["[lost]"]).total() > 0.4e9 && stacks.share(&["[unknown]"]) == 0.0, "{stacks:?}");
        assert!(text.lines().next().unwrap().contains("of wall in [lost]"), "{text}");
    }
}

#[test]
fn a_jvm_exits_though_its_recorder_is_stopped() {
    let (_turn, recorder) = (turn(), Recorder::new("-q"));
    let mut running = Running::ready(&mut recorder.command(&java(21, "Stress until-told")));
    let jvm = crate::run::only_child(running.pid());
    signal(running.pid(), libc::SIGSTOP);
    running.tell();
    eventually("the JVM has exited", || !ascribe_linux::proc::is_running(jvm));
    signal(running.pid(), libc::SIGCONT);
    assert_eq!(running.finish().1.code(), Some(7));
}

#[test]
fn a_jvm_starts_after_its_recorder_was_killed() {
    let _turn = turn();
    for flags in ["-q", "-q --engine signal -e cpu,alloc,lock"] {
        let (recorder, script) =
            (Recorder::new(flags), words(&["sh", "-c", "echo ready; read go; \"$@\"; echo status $?", "sh"]));
        let mut running = Running::ready(&mut recorder.command(&[script, java(17, "-Dseconds=1 Stress")].concat()));
        signal(running.pid(), libc::SIGKILL);
        eventually("the recorder is dead", || !ascribe_linux::proc::is_running(running.pid()));
        running.tell();
        assert!(running.finish().0.ends_with("status 7\n"));
        assert_eq!(recorder.profile().status(), "incomplete");
    }
}
