//! Libraries that are replaced and deleted while the program runs.

use std::fs;

use crate::programs::{build, words};
use crate::run::{Recorder, Running, as_nobody, eventually, turn};

/// The libraries are alike but for one name, and the file system soon gives one the other's inode.
fn reloads(rounds: u32, milliseconds: u32) -> Vec<String> {
    let compiler = "cc -O2 -g -Wall -Wextra -Werror programs/reloads.c";
    let library = |work: &str| build(&format!("{work}.so"), &format!("{compiler} -shared -fPIC -DWORK={work}"));
    let (program, first, other) = (build("reloads", compiler), library("first"), library("other"));
    words(&[&program, "./plugin.so", &rounds.to_string(), &milliseconds.to_string(), &first, &other, &other])
}

#[test]
fn a_library_that_is_replaced_at_one_path_keeps_its_own_names() {
    let _turn = turn();
    for (flags, prefix) in [("", Vec::new()), ("", as_nobody()), ("--engine signal", Vec::new())] {
        let stacks = Recorder::new(flags).under(&prefix).run(&reloads(3, 100)).profile.stacks("");
        let shares = ["first", "other"].map(|work| stacks.share(&["main", "run", work]));
        assert!((shares[0] - 1.0 / 3.0).abs() < 0.05 && (shares[1] - 2.0 / 3.0).abs() < 0.05, "{flags}: {stacks:?}");
    }
}

#[test]
fn deleted_libraries_are_let_go() {
    let _turn = turn();
    let recorder = Recorder::new("-q");
    let running = Running::ready(&mut recorder.command(&reloads(100, 3)));
    let process = format!("/proc/{}", running.pid());
    eventually("the recorder holds no deleted library", || {
        let open = fs::read_dir(format!("{process}/fd")).unwrap().flatten().flat_map(|it| fs::read_link(it.path()));
        let held = format!("{:?}{}", Vec::from_iter(open), fs::read_to_string(format!("{process}/maps")).unwrap());
        !held.contains("plugin.so")
    });
    assert!(running.finish().1.success());
    // Nor does it name what it could not open in time after another library.
    let stacks = recorder.profile().stacks("");
    assert!(stacks.share(&["first"]) < 0.4 && stacks.share(&["other"]) < 0.73, "{stacks:?}");
}
