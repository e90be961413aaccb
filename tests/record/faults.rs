//! Bad input and things that go wrong: one clear message, and nothing lost or hidden.

use std::fs;
use std::process::Command;

use crate::deadline::Finish;
use crate::programs::{CLASSES, java, succeed, text, tool, trap, words};
use crate::run::{
    ASCRIBE, Recorded, Recorder, Running, as_nobody, command, record, skipped_without_root, turn, without_perf,
};

#[track_caller]
fn assert_refused(recorded: Recorded, code: i32, phrases: &[&str]) {
    assert_eq!(recorded.code, Some(code), "{}", recorded.stderr);
    assert!(phrases.iter().all(|phrase| recorded.stderr.contains(phrase)), "{}", recorded.stderr);
    assert!(recorded.stdout.is_empty() && !recorded.profile.path.exists());
}

fn echo() -> Vec<String> {
    words(&["echo", "ran"])
}

#[test]
fn a_command_that_cannot_run() {
    assert_refused(Recorder::new("").try_run(&words(&["no-such-command"])), 127, &["no-such-command", "PATH"]);
    assert_refused(Recorder::new("").try_run(&words(&["/etc/passwd"])), 126, &["/etc/passwd", "execute"]);
}

#[test]
fn a_dead_pid() {
    let mut child = Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    assert_refused(Recorder::new(&format!("-p {}", child.id())).try_run(&[]), 1, &["no process has pid", "ps"]);
}

#[test]
fn mistakes_in_the_call() {
    for (flags, phrase) in [
        ("-e cycels", "page-faults"),
        ("-i 1", "unit"),
        ("-i 1us", "50"),
        ("-e cpu,cpu", "twice"),
        ("--keep 2", "--rotate"),
        ("-p 1", "--pid"),
    ] {
        assert_refused(Recorder::new(flags).try_run(&echo()), 2, &[phrase]);
    }
    assert_refused(Recorder::new("").try_run(&[]), 2, &["COMMAND"]);
}

#[test]
fn denied_perf_events_where_nothing_can_replace_them() {
    let denied = |flags: &str| Recorder::new(flags).under(&without_perf());
    assert_refused(
        denied("-e page-faults").try_run(&echo()),
        1,
        &["-e page-faults needs perf events", "seccomp", "PERFMON"],
    );
    let server = Running::ready(&mut command(&trap("serve")));
    assert_refused(denied(&format!("-p {}", server.pid())).try_run(&[]), 1, &["seccomp", "JVM"]);
    assert_eq!(server.finish().0, "0 signals\n");
    let doctor = succeed(&mut command(&[without_perf(), words(&[ASCRIBE, "doctor"])].concat()));
    assert!(
        doctor.starts_with("limited sampling") && doctor.contains("signal handler") && doctor.contains("PERFMON"),
        "{doctor}"
    );
}

#[test]
fn another_users_process() {
    if skipped_without_root("a second user") {
        return;
    }
    let server = Running::ready(&mut command(&trap("serve")));
    assert_refused(
        Recorder::new(&format!("-p {}", server.pid())).under(&as_nobody()).try_run(&[]),
        1,
        &["CAP_SYS_PTRACE"],
    );
}

#[test]
fn an_output_that_exists_or_cannot_be_written_stops_the_command_from_running() {
    let existing = record("", &echo());
    let before = existing.profile.collapsed("");
    for (output, phrase) in [(text(&existing.profile.path), "already exists"), ("/proc/profile".into(), "cannot write")]
    {
        for flags in [&[][..], &["--rotate", "1m"]] {
            let output = Command::new(ASCRIBE).args(["record", "-o", &output]).args(flags).args(echo()).finish();
            let stderr = String::from_utf8(output.stderr).unwrap();
            assert!(
                output.status.code() == Some(1)
                    && output.stdout.is_empty()
                    && stderr.contains(phrase)
                    && stderr.contains("-o"),
                "{stderr}"
            );
        }
    }
    assert_eq!(existing.profile.collapsed(""), before);
}

#[test]
fn a_failed_walk_is_named_and_counted_in_every_view() {
    let _turn = turn();
    let profile = record("", &trap("unwalkable")).profile;
    let (stacks, report) = (profile.stacks(""), profile.json("--min-share 0"));
    let failed = stacks.share(&["[truncated]", "[no unwind information]", "lost_frame"]);
    assert!(failed > 0.1 && (1.0 - failed - profile.quality("complete")).abs() < 0.02, "{}", profile.text());
    let own =
        |table: &str| report[table].as_array().unwrap().iter().map(|row| row["self"].as_f64().unwrap()).sum::<f64>();
    assert_eq!(
        [report["total"].as_f64().unwrap(), own("methods"), own("tree"), profile.stacks("--by thread").total()],
        [stacks.total(); 4]
    );
}

#[test]
fn a_jvm_that_hides_a_field_is_named_and_gets_native_frames() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let mut library = fs::read(tool("jdk25/lib/server/libjvm.so")).unwrap();
    let field = b"_scopes_pcs_offset\0";
    while let Some(at) = library.windows(field.len()).position(|window| window == field) {
        library[at + 1] = b'X';
    }
    // The launcher and the JVM find the JDK from their own real paths, so those two are copies and the rest are links.
    let home = directory.path().join("jdk");
    succeed(Command::new("cp").arg("-rs").arg(fs::canonicalize(tool("jdk25")).unwrap()).arg(&home));
    for (file, bytes) in [
        ("lib/server/libjvm.so", library),
        ("bin/java", fs::read(tool("jdk25/bin/java")).unwrap()),
        ("lib/libjli.so", fs::read(tool("jdk25/lib/libjli.so")).unwrap()),
    ] {
        fs::remove_file(home.join(file)).unwrap();
        fs::write(home.join(file), bytes).unwrap();
        fs::set_permissions(home.join(file), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    let recorded = record(
        "",
        &[words(&[&text(home.join("bin/java")), "-cp", &CLASSES]), java(25, "-Dseconds=1 Stubs")[3..].to_vec()]
            .concat(),
    );
    let message = recorded.profile.diagnostic("unknown-jvm").unwrap();
    assert!(
        message.contains("nmethod::_scopes_pcs_offset")
            && message.contains("JVM 25")
            && recorded.stderr.contains("_scopes_pcs_offset"),
        "{message}"
    );
    let stacks = recorded.profile.stacks("--thread ^work");
    stacks.assert_share(&["[truncated]", "[unreadable JVM]"], 0.95);
    stacks.assert_share(&["Java_java_util_zip_Deflater*"], 0.02);
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_command() {
    let _turn = turn();
    let recorded = Recorder::new("")
        .under(&crate::run::after("ulimit -S -f 100"))
        .try_run(&[crate::run::after("ulimit -S -f unlimited"), java(17, "-Dseconds=2 Stress")].concat());
    assert_eq!(recorded.code, Some(7), "{}", recorded.stderr);
    assert!(recorded.stderr.contains("the recording stopped early: cannot write"), "{}", recorded.stderr);
    assert_eq!(recorded.profile.status(), "incomplete");
}
