//! A target that cannot be trusted, and a recorder that may be root.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::process::Command;

use ascribe_linux::User;
use ascribe_linux::files::{Root, View};
use ascribe_store::Recording;

use crate::programs::{build, succeed, text, tool, words};
use crate::run::{Recorder, Running, command, skipped_without_root, turn};

const NOBODY: u32 = 65534;

fn resting() -> String {
    build("resting", "cc -O2 -g -Wall -Wextra -Werror programs/resting.c -pthread")
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn root_reads_only_what_the_target_could_and_keeps_its_profile_private() {
    if skipped_without_root("a second user") {
        return;
    }
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let [program, debug] = ["stripped", "stripped.debug"].map(|name| text(directory.path().join(name)));
    succeed(Command::new("objcopy").args(["--only-keep-debug", &resting(), &debug]));
    succeed(Command::new("objcopy").args(["--strip-all", "--add-gnu-debuglink", &debug, &resting(), &program]));
    [&text(&directory), &program].into_iter().for_each(|path| set_mode(path, 0o755));
    for (mode, is_named) in [(0o644, true), (0o640, false)] {
        set_mode(&debug, mode);
        let target = words(&["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", &program]);
        let target = Running::ready(&mut command(&target));
        let recorder = Recorder::new(&format!("-q -e wall -p {}", target.pid()));
        let (recording, profile) = (Running::start(&mut recorder.command(&[])), recorder.profile());
        profile.await_stack("", &[if is_named { "main" } else { "stripped+0x*" }]);
        target.finish();
        assert!(recording.finish().1.success());
        assert_eq!(profile.stacks("").share(&["main"]) > 0.0, is_named, "{}", profile.collapsed(""));
        let mut files = fs::read_dir(&profile.path).unwrap().map(|file| file.unwrap().metadata().unwrap());
        assert!(files.all(|file| file.mode() & 0o077 == 0));
    }
}

#[test]
fn a_perf_map_must_be_the_targets_own_file() {
    if skipped_without_root("a second user") {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    set_mode(&directory, 0o755);
    let [own, planted, link] = ["own", "planted", "link"].map(|name| directory.path().join(name));
    for (path, owner) in [(&own, NOBODY), (&planted, NOBODY - 1)] {
        fs::write(path, "").and_then(|()| chown(path, Some(owner), None)).unwrap();
        set_mode(path, 0o644);
    }
    symlink(&own, &link).unwrap();
    let view = View { root: Root::default(), user: User::without_groups(NOBODY) };
    assert_eq!([own, planted, link].map(|path| view.open_own(&path).is_some()), [true, false, false]);
}

#[test]
fn a_library_that_is_cut_short_does_not_end_the_recorder() {
    let _turn = turn();
    let library = build("liboverwritten.so", "cc -shared -fPIC -DLIBRARY programs/overwritten.c");
    let program =
        build("overwritten", &format!("cc -Wall -Wextra -Werror programs/overwritten.c {library} -Wl,-z,now"));
    let recorder = Recorder::new("-q -e wall");
    let (mut running, profile) = (Running::ready(&mut recorder.command(&[program])), recorder.profile());
    profile.await_stack("", &["first", "before"]);
    File::create(library).unwrap();
    running.tell();
    profile.await_stack("", &["after"]);
    assert!(running.finish().1.success());
    assert_eq!(profile.status(), "complete");
}

#[test]
fn a_profile_holds_neither_the_environment_nor_the_stack() {
    const SECRET: &str = "swordfish";
    let _turn = turn();
    let variables = words(&["env", &format!("SECRET={SECRET}"), &format!("JAVA_TOOL_OPTIONS=-Dpassword={SECRET}")]);
    let script = format!("{} && {} -version", resting(), tool("jdk17/bin/java"));
    let profile = Recorder::new("-e cpu,wall,alloc,data").under(&variables).run(&words(&["sh", "-c", &script])).profile;
    let recording = Recording::open(&profile.path).unwrap().unwrap();
    let everything = format!("{:?}", (recording.info.clone(), recording.map(Result::unwrap).collect::<Vec<_>>()));
    let as_number = u64::from_le_bytes(*b" swordfi").to_string();
    assert!(everything.contains("compute") && !everything.contains(SECRET) && !everything.contains(&as_number));
}
