//! Files that the JDK, async-profiler and perf write here and now, and diffs of real recordings.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::deadline::Finish;
use crate::programs::{build, java, succeed, tool, words};
use crate::run::{ASCRIBE, alone, command, record, turn};

fn regress() -> String {
    build("regress", "cc -O2 -g -Wall -Wextra -Werror programs/regress.c")
}

fn run(directory: &Path, program: &str, arguments: &str) -> String {
    succeed(Command::new(program).args(arguments.split(' ')).current_dir(directory))
}

fn report(directory: &Path, arguments: &str) -> Value {
    serde_json::from_str(&run(directory, ASCRIBE, &format!("report --json {arguments}"))).unwrap()
}

fn total_of(report: &Value, name: &str) -> i64 {
    let row = report["methods"].as_array().unwrap().iter().find(|row| row["name"] == name);
    row.map_or(0, |row| row["total"].as_i64().unwrap())
}

/// The fields of each event of one type, as the JDK reads them.
fn jfr_events(directory: &Path, file: &str) -> impl Fn(&str) -> Vec<Value> + use<> {
    let arguments = format!(
        "-J-XX:TieredStopAtLevel=1 print --json --stack-depth 0 --events *Sample,JavaMonitorEnter,*TLAB {file}"
    );
    let printed: Value = serde_json::from_str(&run(directory, &tool("jdk25/bin/jfr"), &arguments)).unwrap();
    move |kind| {
        let events = printed["recording"]["events"].as_array().unwrap().iter();
        events.filter(|event| event["type"] == kind).map(|event| event["values"].clone()).collect()
    }
}

fn sum(events: &[Value], field: &str) -> i64 {
    events.iter().map(|event| event[field].as_i64().unwrap()).sum()
}

#[test]
fn the_newest_jdks_recording_has_the_jdks_totals() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let settings = "filename=a.jfr,settings=none,+jdk.CPUTimeSample#enabled=true,+jdk.CPUTimeSample#throttle=10ms,\
        +jdk.CPUTimeSample#stackTrace=true,+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=10ms";
    succeed(
        command(&java(25, &format!("-XX:StartFlightRecording={settings} -Dseconds=1 Split"))).current_dir(&directory),
    );
    let (events, directory) = (jfr_events(directory.path(), "a.jfr"), directory.path());
    let samples = report(directory, "a.jfr --metric samples --ignore ^\\[lost");
    assert_eq!(samples["total"], events("jdk.CPUTimeSample").len());
    assert_eq!(report(directory, "a.jfr --metric execution-samples")["total"], events("jdk.ExecutionSample").len());
    assert!(total_of(&samples, "Truth.spin") > 0 && total_of(&report(directory, "a.jfr"), "Truth.spin") >= 10_000_000);
}

#[test]
fn async_profilers_batched_wall_samples_and_its_locks_add_up() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let directory = directory.path();
    run(directory, &tool("jdk17/bin/jar"), &format!("xf {} linux-x64", tool("async-profiler.jar")));
    let agent = format!(
        "{}/linux-x64/libasyncProfiler.so=start,event=itimer,wall=5ms,lock,alloc=4k,jfr,file=a.jfr",
        directory.display()
    );
    succeed(command(&java(17, &format!("-agentpath:{agent} -Dseconds=1 Locks"))).current_dir(directory));
    let events = jfr_events(directory, "a.jfr");
    let (wall, total) =
        (events("profiler.WallClockSample"), |query| report(directory, &format!("a.jfr {query}"))["total"].clone());
    assert!(sum(&wall, "samples") > wall.len() as i64);
    assert_eq!(total("--metric wall"), sum(&wall, "samples") * 5_000_000);
    assert_eq!(total("--metric cpu"), events("jdk.ExecutionSample").len() * 10_000_000);
    let allocated = sum(&events("jdk.ObjectAllocationInNewTLAB"), "tlabSize")
        + sum(&events("jdk.ObjectAllocationOutsideTLAB"), "allocationSize");
    assert_eq!(total("--metric alloc"), allocated);
    let locks = report(directory, "a.jfr --metric lock");
    assert_eq!(locks["totals"]["jfr:jdk.JavaMonitorEnter"], events("jdk.JavaMonitorEnter").len());
    assert!(total_of(&locks, "Locks.onMonitor") > 0 && total_of(&locks, "Locks.onLock") > 0, "{locks}");
}

#[test]
fn perfs_copies_of_the_stack_are_unwound_however_the_file_was_written() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let directory = directory.path();
    fs::copy(regress(), directory.join("app")).unwrap();
    let record = "perf record -q -N -e cpu-clock:u -c 2000000 --call-graph dwarf,4096";
    for (file, options) in
        [("plain", "-o plain ./app"), ("packed", "-z -o packed ./app"), ("piped", "-z -o - ./app > piped")]
    {
        succeed(Command::new("sh").args(["-c", &format!("{record} {options}")]).current_dir(directory));
        let (own, script) =
            (report(directory, &format!("{file} --metric samples")), format!("script -G -F period -i {file}"));
        let samples = run(directory, "perf", &script).lines().count() as i64;
        assert!(own["total"] == samples && total_of(&own, "main") * 10 >= samples * 8, "{file}: {samples}: {own}");
    }
    fs::write(directory.join("text"), run(directory, "perf", "script --no-inline -i plain")).unwrap();
    let (ours, theirs) =
        (report(directory, "plain --ignore clock_gettime|vdso"), report(directory, "text --ignore clock_gettime|vdso"));
    for name in ["parse", "render"] {
        assert!(
            total_of(&theirs, name) > 0
                && (total_of(&ours, name) - total_of(&theirs, name)).abs() * 10 <= total_of(&theirs, name)
        );
    }

    fs::copy(build("regress-again", "cc -O1 programs/regress.c"), directory.join("app")).unwrap();
    let rebuilt = report(directory, "plain");
    assert!(
        total_of(&rebuilt, "spin") == 0 && rebuilt["diagnostics"].to_string().contains("Frames in app are offsets"),
        "{rebuilt}"
    );
}

#[test]
fn ten_diffs_of_the_same_program_pass_and_a_tenth_more_fails() {
    let _alone = alone();
    let recorded = |arguments: &[&str]| {
        record("-q -i 100us --label build=7", &words(&[&[&*regress()], arguments].concat())).profile
    };
    let (same, slower) = ([(); 5].map(|()| recorded(&[])), recorded(&["slower"]));
    let gate = |before: &Path, after: &Path| {
        Command::new(ASCRIBE).arg("diff").args([before, after]).args(["--fail-above", "5%"]).finish()
    };
    for (index, before) in same.iter().enumerate() {
        for output in same[index + 1..].iter().map(|after| gate(&before.path, &after.path)) {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        }
        let output = gate(&before.path, &slower.path);
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.code() == Some(1) && text.split("FAILED").nth(1).unwrap().contains("main > parse"),
            "{text}"
        );
    }
    assert!(slower.collapsed("--by label:build").starts_with("7 "));
}
