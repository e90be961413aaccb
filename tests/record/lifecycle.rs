//! How a recording starts, goes on and ends.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::deadline::{Finish, within_deadline};
use crate::profile::assert_near;
use crate::programs::{java, succeed, trap, words};
use crate::run::{ASCRIBE, Recorder, Running, eventually, only_child, record, signal, skipped_without_root, turn};

#[test]
fn input_output_exit_code_and_inherited_state_are_the_commands_own() {
    let script = "cat; ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -Sn; exit 42";
    let run = |mut command: Command| {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
        within_deadline(child.id(), || child.wait_with_output().unwrap())
    };
    let (limit, target) = (crate::run::after("ulimit -Sn 500"), words(&["sh", "-c", script]));
    let recorder = Recorder::new("").under(&limit);
    let (alone, recorded) =
        (run(crate::run::command(&[limit, target.clone()].concat())), run(recorder.command(&target)));
    assert_eq!(
        (recorded.status.code(), String::from_utf8(recorded.stdout)),
        (Some(42), String::from_utf8(alone.stdout))
    );
    assert!(String::from_utf8(recorded.stderr).unwrap().contains("ascribe report"));
}

#[test]
fn signals_are_passed_on_and_the_profile_is_sealed() {
    let _turn = turn();
    for (number, code) in [(libc::SIGTERM, 143), (libc::SIGINT, 130)] {
        let recorder = Recorder::new("-q");
        let mut running = Running::ready(&mut recorder.command(&java(17, "Service")));
        signal(running.pid(), number);
        assert_eq!(running.line(), "");
        assert_eq!(running.finish().1.code(), Some(code));
        assert_eq!(recorder.profile().status(), "complete");
        recorder.profile().stacks("").assert_share(&["Bias.first"], 0.1);
    }
}

#[test]
fn a_command_that_dies_by_a_signal_is_reported_as_such() {
    let recorder = Recorder::new("-q");
    let status = recorder.command(&words(&["sh", "-c", "kill -KILL $$"])).finish().status;
    assert_eq!((status.signal(), &*recorder.profile().status()), (Some(libc::SIGKILL), "incomplete"));
    assert!(recorder.profile().text().contains("incomplete: the command was killed"));
}

#[test]
fn sigterm_seals_even_if_the_command_ignores_it() {
    let (_turn, recorder) = (turn(), Recorder::new("-q"));
    let running = Running::ready(&mut recorder.command(&trap("serve 1")));
    signal(running.pid(), libc::SIGTERM);
    eventually("the profile is sealed", || recorder.profile().status() == "complete");
    assert_eq!(running.finish().0, "1 signals\n");
}

#[test]
fn sigterm_seals_as_pid_1() {
    if skipped_without_root("a PID namespace") {
        return;
    }
    let _turn = turn();
    for unshare in [&["unshare", "--pid", "--fork", "--mount-proc"][..], &["unshare", "--pid", "--fork"]] {
        let recorder = Recorder::new("-q").under(&words(unshare));
        let mut running = Running::ready(&mut recorder.command(&java(25, "Service")));
        signal(only_child(running.pid()), libc::SIGTERM);
        assert_eq!(running.line(), "");
        assert_eq!(running.finish().1.code(), Some(143));
        assert_eq!(recorder.profile().status(), "complete");
        recorder.profile().stacks("--thread ^work").assert_share(&["java.lang.Thread.run", "Service.round"], 0.95);
    }
}

#[test]
fn delay_and_duration_cut_out_a_part_and_the_command_runs_on() {
    let _turn = turn();
    for engine in ["", "--engine signal"] {
        let recorded = record(&format!("--delay 1s -d 1s {engine}"), &java(17, "-Dseconds=3 Split"));
        assert!(recorded.stdout.contains("truth Split.half"));
        let stacks = recorded.profile.stacks("");
        stacks.assert_share(&["java.lang.Thread.run", "Truth.spin"], 0.85);
        assert!(stacks.total() < 1.3e9 && stacks.share(&["JNI_CreateJavaVM"]) == 0.0);
        assert_near(recorded.profile.quality("covered"), 1.0, 0.1);
    }
}

#[test]
fn rotation_keeps_the_newest_chunks_and_each_opens_alone() {
    let (_turn, recorder) = (turn(), Recorder::new("-q --rotate 1s --keep 2"));
    let running = Running::ready(&mut recorder.command(&java(21, "Service")));
    let profile = recorder.profile();
    eventually("four chunks have been written", || {
        profile.samples_so_far() > 0 && profile.path.join("chunk-000005").exists()
    });
    assert_eq!(profile.status(), "recording");
    assert!(running.finish().1.success());
    let chunks: Vec<_> =
        fs::read_dir(&profile.path).unwrap().map(|entry| profile.chunk(entry.unwrap().path())).collect();
    assert_eq!(chunks.len(), 2);
    assert_eq!(chunks.iter().map(|chunk| chunk.stacks("").total()).sum::<f64>(), profile.stacks("").total());
    chunks
        .iter()
        .min_by_key(|chunk| &chunk.path)
        .unwrap()
        .stacks("--by thread,code")
        .assert_share(&["work", "Bias.first"], 0.5);
}

#[test]
fn a_long_recording_shows_progress_and_report_finds_the_newest_profile() {
    let directory = tempfile::tempdir().unwrap();
    let stderr = Command::new(ASCRIBE).args(["record", "sleep", "5.5"]).current_dir(&directory).finish().stderr;
    assert!(String::from_utf8(stderr).unwrap().contains("recording for 5 s"));
    assert!(succeed(Command::new(ASCRIBE).arg("report").current_dir(&directory)).contains("sleep"));
}

#[test]
fn the_ranks_of_a_job_share_one_output() {
    let (_turn, recorder) = (turn(), Recorder::new("-q"));
    for rank in ["0", "1"] {
        succeed(recorder.command(&trap("handler")).env("OMPI_COMM_WORLD_RANK", rank));
    }
    assert_eq!(recorder.profile().stacks("--by rank").0.len(), 2);
    assert_eq!(recorder.profile().json("")["runs"][0]["interval"], 10_000_000);
}
