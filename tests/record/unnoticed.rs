//! A launched program prints what it prints without ascribe, and its JVMs get the agent however they start.

use std::path::Path;
use std::process::Output;

use crate::deadline::Finish;
use crate::profile::Profile;
use crate::programs::{CLASSES, JDKS, build, java, text, tool, words};
use crate::run::{Recorder, after, announce, command, skipped_without_root, turn};

#[track_caller]
fn assert_same_output(flags: &str, target: &[String]) -> Profile {
    let shown = |output: Output| {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        (output.status.code(), stdout, stderr)
    };
    let (recorder, directory) = (Recorder::new(&format!("-q {flags}")), tempfile::tempdir().unwrap());
    let plain = shown(command(target).current_dir(&directory).finish());
    assert_eq!(plain.0, Some(0), "{target:?}: {plain:?}");
    assert_eq!(shown(recorder.command(target).finish()), plain, "{target:?}");
    recorder.profile()
}

#[track_caller]
fn assert_has_agent(target: &[String]) {
    let allocated = assert_same_output("-e alloc", target).stacks("");
    assert!(allocated.with(&["Options.allocate"]).total() > 0.0, "{target:?}");
}

fn shell(script: &str) -> Vec<String> {
    words(&["sh", "-c", script])
}

#[test]
fn every_jdk_and_its_tools_say_nothing_of_the_agent() {
    let _turn = turn();
    for version in JDKS {
        assert_has_agent(&java(version, "-Xss1m Options"));
        let bin = tool(&format!("jdk{version}/bin"));
        assert_same_output("", &shell(&format!("{bin}/java -version && {bin}/javac -version")));
    }
}

#[test]
fn an_embedded_jvm_gets_the_agent() {
    let (_turn, home) = (turn(), tool("jdk17"));
    let compiler = format!("cc -O2 -Wall -Wextra -Werror -I{home}/include -I{home}/include/linux programs/embed.c");
    let linked = format!("{compiler} -DLINKED -L{home}/lib/server -ljvm -Wl,-rpath,{home}/lib/server");
    let (host, plugin) = (build("embed", &compiler), build("embed.so", &format!("{linked} -shared -fPIC")));
    let arguments = [format!("{home}/lib/server/libjvm.so"), CLASSES.clone(), "Options".into()];
    assert_has_agent(&[std::slice::from_ref(&host), &arguments[..]].concat());
    assert_has_agent(&[&[build("embed-linked", &linked)], &arguments[..]].concat());
    assert_has_agent(&[&[host], &arguments[..], &[plugin]].concat());
}

#[test]
fn a_launcher_that_starts_itself_again_keeps_the_agent() {
    let _turn = turn();
    // The launcher does that when the path leads to another JDK's libjvm.
    let other = format!("LD_LIBRARY_PATH={}", tool("jdk11/lib/server"));
    assert_has_agent(&[words(&["env", &other]), java(17, "Options")].concat());
}

#[test]
fn a_script_that_changes_ld_preload_keeps_the_agent_and_sees_its_own_value() {
    let _turn = turn();
    for change in ["unset LD_PRELOAD", "export LD_PRELOAD=libm.so.6"] {
        let show = after(r#"echo "[$LD_PRELOAD]""#);
        assert_has_agent(&[after(change), show, java(21, "Options")].concat());
    }
    assert_same_output("", &words(&["env", "-i", "env"]));
}

#[test]
fn a_jvm_with_a_cleared_environment_is_attached_to_without_a_word() {
    let _turn = turn();
    assert_has_agent(&[words(&["env", "-i", "MILLISECONDS=2000"]), java(25, "Options")].concat());
}

#[test]
fn a_jvm_can_still_write_its_archive_of_classes() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let jar = text(directory.path().join("options.jar"));
    crate::programs::succeed(&mut command(&words(&[
        &tool("jdk21/bin/jar"),
        "cf",
        &jar,
        "-C",
        &CLASSES,
        "Options.class",
    ])));
    for version in [21, 25] {
        let launcher = tool(&format!("jdk{version}/bin/java"));
        let archiving = "-XX:ArchiveClassesAtExit=classes.jsa -Xlog:disable";
        assert_has_agent(&shell(&format!("{launcher} {archiving} -cp {jar} Options && test -s classes.jsa")));
    }
}

#[test]
fn ldd_and_the_loader_of_32_bit_programs_say_nothing_of_it() {
    let _turn = turn();
    assert_same_output("-e alloc", &shell("ldd /bin/sh | cut -d'(' -f1"));
    if !Path::new("/lib32/libc.so.6").exists() {
        return announce("SKIPPED: there is no 32-bit libc\n");
    }
    // Run as a program, libc goes through its loader and prints its version.
    assert_same_output("-e alloc", &shell("/lib32/libc.so.6"));
}

#[test]
fn a_child_that_cannot_reach_the_libraries_starts_without_them() {
    if skipped_without_root("another mount namespace") {
        return;
    }
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let script = format!("mount -t tmpfs none {} && exec \"$@\"", text(&directory));
    let target = [words(&["unshare", "-m", "sh", "-c", &script, "sh"]), java(17, "Options")].concat();
    let place = words(&["env", &format!("ASCRIBE_AGENT_DIR={}", text(&directory))]);
    let recorded = Recorder::new("-q").under(&place).run(&target);
    assert_eq!((&*recorded.stdout, &*recorded.stderr), ("[]\n", ""));
}
