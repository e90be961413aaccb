//! What a JVM's profile holds besides the right shares.

use std::fs;

use crate::deadline::Finish;
use crate::programs::{build, java, jdks, text, tool, words};
use crate::run::{alone, record, turn};

fn upcall_library() -> String {
    let headers = tool("jdk17/include");
    build("libupcall.so", &format!("cc -O2 -shared -fPIC -I{headers} -I{headers}/linux programs/upcall.c"))
}

#[test]
fn one_stack_runs_through_java_c_and_java_again() {
    let _turn = turn();
    for version in jdks(&[8, 21]) {
        let recorded = record("", &java(version, &format!("-Dseconds=1 Upcall {}", upcall_library())));
        let stacks = recorded.profile.stacks("--by thread,code").with(&["work with a name longer than Linux keeps"]);
        stacks.assert_share(&["java.lang.Thread.run", "Upcall.down", "Java_Upcall_down", "call_back"], 0.97);
        stacks.assert_share(&["call_back", "JavaCalls::call_helper", "Upcall.up", "Truth.spin"], 0.3);
    }
}

#[test]
fn a_library_that_is_deleted_once_loaded_still_unwinds() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    std::fs::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let copy = text(directory.path().join("libgone.so"));
    fs::copy(upcall_library(), &copy).unwrap();
    let recorder = crate::run::Recorder::new("").under(&crate::run::as_nobody());
    let stacks = recorder.run(&java(21, &format!("-Dseconds=1 Upcall {copy} delete"))).profile.stacks("--thread ^work");
    stacks.assert_share(&["java.lang.Thread.run", "Upcall.down", "Java_Upcall_down", "call_back"], 0.97);
}

#[test]
fn lines_are_right_when_interpreted_compiled_and_inlined() {
    let _turn = turn();
    let line_of = |file: &str, code: &str| {
        let source = fs::read_to_string(crate::programs::in_repository(&format!("tests/truth/{file}"))).unwrap();
        source.lines().position(|line| line.contains(code)).unwrap() + 1
    };
    let caller = format!("Split.third:{}", line_of("Split.java", "void third"));
    let hot = format!("Truth.spin:{}", line_of("Truth.java", "i < steps"));
    for (version, flags) in [(8, ""), (17, "-Xint"), (17, ""), (25, "-Xint"), (25, "")] {
        let stacks = record("", &java(version, &format!("-Dseconds=1 {flags} Split")))
            .profile
            .stacks("--by line --focus Split.third");
        stacks.assert_share(&[&caller, &hot], 0.95);
    }
}

#[test]
fn the_jvms_own_threads_and_pauses_are_there() {
    let _turn = turn();
    for version in jdks(&[11, 25]) {
        let profile =
            record("", &java(version, "-Dseconds=1 -XX:+UseParallelGC -XX:ParallelGCThreads=2 Churn")).profile;
        let stacks = profile.stacks("--by thread,code");
        for thread in [
            &[if version <= 11 { "ParGC Thread*" } else { "GC Thread*" }][..],
            &["C2 CompilerThread*", "Compile::Compile"],
            &["main", "Churn.main"],
        ] {
            assert!(stacks.share(thread) > 0.0, "JDK {version} has no {thread:?}");
        }
        assert!(profile.stacks("--metric pause").with(&["[gc pause]"]).total() > 1e6, "JDK {version}");
    }
}

#[test]
fn a_jvm_behind_a_shell_and_python_is_followed() {
    let _turn = alone();
    let wrappers = words(&[
        "sh",
        "-c",
        "\"$@\"; true",
        "sh",
        "python3",
        "-c",
        "import subprocess, sys; subprocess.run(sys.argv[1:])",
    ]);
    let recorded = record("", &[wrappers, java(25, "-Dseconds=1 Split")].concat());
    recorded.profile.stacks("--by process,code --thread ^work").assert_share(&["java [*", "Split.half"], 0.4);
    assert_eq!(recorded.stderr.matches("Picked up").count(), 0);
}

#[test]
fn the_last_samples_are_decoded_before_the_jvm_is_gone() {
    let _turn = alone();
    for version in jdks(&[8, 25]) {
        let profile = record("-i 100us", &java(version, "-Xshare:off -version")).profile;
        let stacks = profile.stacks("");
        let failed = stacks.share(&["[truncated]"]) - stacks.share(&["[stack deeper than its copy]"]);
        assert!(failed < 0.01 && stacks.share(&["java.*"]) > 0.1, "{}", profile.collapsed("--focus truncated"));
    }
}

#[test]
fn the_users_own_java_options_stay() {
    let recorder = crate::run::Recorder::new("-q");
    let mut command = recorder.command(&java(17, "-XshowSettings:properties -version"));
    let stderr = String::from_utf8(command.env("JAVA_TOOL_OPTIONS", "-Dmine=kept").finish().stderr).unwrap();
    assert!(stderr.contains("mine = kept"), "{stderr}");
}
