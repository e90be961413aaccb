//! A command's arguments stay out of its profile.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::programs::{files_ending, java, words};
use crate::run::{Recorded, Recorder, Running, after, command, record, turn};

const SECRET: &str = "hunter2";

fn is_leaked(Recorded { profile, stderr, .. }: &Recorded) -> bool {
    let manifest = fs::read_to_string(profile.path.join("profile.json")).unwrap();
    [stderr, &manifest, &profile.json("").to_string()].iter().any(|text| text.contains(SECRET))
}

#[test]
fn only_the_main_class_is_kept() {
    let _turn = turn();
    let target = java(17, &format!("-Ddb.password={SECRET} Tiny"));
    for flags in ["", "--redact"] {
        let recorded = record(flags, &target);
        assert!(!is_leaked(&recorded));
        assert_eq!(recorded.profile.json("")["runs"][0]["command"], serde_json::json!([target[0], "Tiny"]));
    }
    let running = Running::ready(&mut command(&words(&["sh", "-c", "echo ready; read line", SECRET])));
    assert!(!is_leaked(&record(&format!("-p {} -d 0.1s", running.pid()), &[])));
}

#[test]
fn a_full_command_is_for_the_owner_alone() {
    let _turn = turn();
    let recorder = Recorder::new("--full-command").under(&after("umask 022"));
    let Recorded { profile, stdout, stderr, .. } = recorder.run(&words(&["sh", "-c", "umask", SECRET]));
    assert!(stdout == "0022\n" && !stderr.contains(SECRET) && profile.text().contains(SECRET), "{stdout}");
    for file in files_ending(&profile.path, "") {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}
