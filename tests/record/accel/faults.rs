//! Whatever goes wrong, the program runs on, CPU sampling continues, and one warning explains.

use super::{opencl, record, warnings, with};
use crate::profile::Profile;
use crate::programs::{text, words};
use crate::run::{Recorder, Running, command, only_child, signal, turn};

fn assert_only_cpu(profile: &Profile, warning: &str) {
    let report = profile.json("");
    assert_eq!(warnings(&report), [warning]);
    assert!(report["metric"] == "cpu" && report["device"]["kernels"][0].is_null());
}

#[test]
fn without_a_driver_there_are_only_cpu_samples() {
    let (_turn, empty) = (turn(), tempfile::tempdir().unwrap());
    let recorded = record(&[format!("OCL_ICD_VENDORS={}/", text(empty.path()))], &opencl("launches"));
    assert_eq!(recorded.stdout, "no platform\n");
    assert_only_cpu(&recorded.profile, "no-device");
}

#[test]
fn a_loader_that_was_bypassed_is_named() {
    let _turn = turn();
    let target = [
        words(&["env", "-u", "OPENCL_LAYERS", "-u", "OCL_ICD_FILENAMES", "-u", "OCL_ICD_VENDORS"]),
        opencl("launches"),
    ];
    let profile = record(&[], &target.concat()).profile;
    assert_only_cpu(&profile, "opencl-bypassed");
    assert!(profile.quality("samples") > 0.0);
}

#[test]
fn an_attach_says_that_it_is_too_late() {
    let _turn = turn();
    let target = Running::ready(&mut command(&[with(&[]), opencl("stuck")].concat()));
    assert_only_cpu(
        &Recorder::new(&format!("-e accel -d 100ms -p {}", target.pid())).run(&[]).profile,
        "accel-attached",
    );
}

#[test]
fn a_killed_program_keeps_its_commands_and_counts_the_unfinished() {
    let _turn = turn();
    let recorder = Recorder::new("-q -e accel").under(&with(&[]));
    let running = Running::ready(&mut recorder.command(&opencl("stuck")));
    signal(only_child(running.pid()), libc::SIGKILL);
    running.finish();
    let report = recorder.profile().json("");
    assert_eq!(warnings(&report), ["killed", "unfinished-commands"]);
    assert_eq!(report["device"]["kernels"][0]["launches"], 201);
}

#[test]
fn the_program_outlives_a_killed_recorder() {
    let _turn = turn();
    let recorder = Recorder::new("-q -e accel").under(&with(&[]));
    let running = Running::ready(&mut recorder.command(&opencl("stuck gated transfers")));
    signal(running.pid(), libc::SIGKILL);
    assert!(running.finish().0.contains("truth live"));
}
