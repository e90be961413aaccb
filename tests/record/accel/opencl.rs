//! C programs on PoCL.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;

use super::{end, events, loader_without_layers, opencl, record, row, truth, warnings, with};
use crate::programs::{build, succeed, text, words};
use crate::run::{Recorded, Recorder, alone, command, turn};

fn offload(flags: &[&str]) -> Vec<String> {
    [vec![build("offload", "cc -O2 -g truth/offload.c -lOpenCL")], words(&["--items", "8192"]), words(flags)].concat()
}

/// Returns the report.
fn assert_counts_and_paths(recorded: &Recorded) -> Value {
    let (report, truth) = (recorded.profile.json(""), |name: &str| truth(recorded, name));
    let device = &report["device"];
    assert_eq!(warnings(&report), [""; 0]);
    for kernel in ["light", "heavy"] {
        assert_eq!(row(&device["kernels"], "name", kernel)["launches"], truth(&format!("{kernel}_launches")));
        let time = recorded.profile.stacks(&format!("--metric kernel-time --where kernel=^{kernel}$"));
        time.assert_share(&["main", &format!("run_{kernel}"), "launch"], 1.0);
    }
    for (kind, name) in [("copy in", "upload"), ("copy out", "download")] {
        let transfers = row(&device["transfers"], "name", kind);
        assert_eq!(transfers["count"], truth(&format!("{name}s")));
        assert_eq!(transfers["bytes"], truth(&format!("{name}_bytes")));
    }
    assert_eq!(device["memory"]["allocations"], truth("buffers"));
    assert_eq!([&device["memory"]["peak"], &device["memory"]["live"]], [truth("buffer_bytes"), 0]);

    let needless = recorded.profile.stacks("--metric transfer-bytes --where waste=^[a-z]");
    needless.assert_share(&["main", "upload_weights"], 1.0);
    assert_eq!(needless.total() as i64, truth("needless_upload_bytes"));
    assert_eq!(row(&device["waste"], "kind", "unchanged")["count"], truth("needless_uploads"));
    let sentence = row(&report["findings"], "rule", "unchanged-upload")["sentence"].as_str().unwrap();
    assert!(sentence.contains("49 times") && sentence.contains("upload_weights"), "{sentence}");
    let buffers = device["buffers"].as_array().unwrap();
    let sum = |key: &str| buffers.iter().map(|buffer| buffer[key].as_i64().unwrap()).sum::<i64>();
    assert_eq!(
        ["bytes_in", "bytes_out", "unchanged"].map(sum),
        ["upload_bytes", "download_bytes", "needless_upload_bytes"].map(truth)
    );
    let wasted: Vec<_> = buffers.iter().filter(|buffer| buffer["unchanged"] != 0).collect();
    assert!(
        wasted.len() == 1 && sentence.contains(&format!("The buffer is `{}`", wasted[0]["name"].as_str().unwrap())),
        "{buffers:?}"
    );
    assert!(report["quality"]["samples"].as_i64().unwrap() > 0, "CPU samples run beside it");
    report
}

#[test]
fn counts_bytes_and_times_are_the_programs_own_through_the_layer_and_the_hook() {
    let _alone = alone();
    for variables in [vec![], vec![loader_without_layers()]] {
        let recorded = record(&variables, &offload(&[]));
        let device = &assert_counts_and_paths(&recorded)["device"];
        for (table, name, own) in [
            ("kernels", "light", "light_ns"),
            ("kernels", "heavy", "heavy_ns"),
            ("transfers", "copy in", "upload_ns"),
            ("transfers", "copy out", "download_ns"),
        ] {
            assert_eq!(row(&device[table], "name", name)["time"], truth(&recorded, own));
        }
        assert!((1..=truth(&recorded, "build_ns")).contains(&device["split"]["compile"].as_i64().unwrap()));
    }
}

#[test]
fn a_program_without_events_is_counted_too_and_rapl_is_shared_out() {
    const STEP: i64 = 10_000;
    const WRAPS_AT: i64 = 100 * STEP;

    let (_alone, sysfs, is_over) = (alone(), tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let zone = sysfs.path().join("class/powercap/intel-rapl:0");
    let write = |file, content: &dyn ToString| {
        fs::write(zone.join("draft"), content.to_string())
            .and_then(|()| fs::rename(zone.join("draft"), zone.join(file)))
            .unwrap();
    };
    fs::create_dir_all(&zone).unwrap();
    write("name", &"package-0");
    write("max_energy_range_uj", &WRAPS_AT);
    write("energy_uj", &0);
    let target = offload(&["--blind"]);
    let (recorded, used) = thread::scope(|scope| {
        let steps = (1..).take_while(|_| !is_over.load(Ordering::Relaxed)).inspect(|step| {
            write("energy_uj", &(step * STEP % WRAPS_AT));
            thread::sleep(Duration::from_millis(4));
        });
        let meter = scope.spawn(|| steps.count() as i64 * STEP);
        let sysfs = format!("ASCRIBE_SYSFS={}", text(sysfs.path()));
        let recorded = Recorder::new("-e accel").under(&with(&[sysfs])).try_run(&target);
        is_over.store(true, Ordering::Relaxed);
        (recorded, meter.join().unwrap())
    });
    assert_eq!(recorded.code, Some(0), "{}", recorded.stderr);
    let device = &assert_counts_and_paths(&recorded)["device"];
    let measured = row(&device["power"], "meter", "RAPL package-0")["energy"].as_i64().unwrap();
    let [light, heavy] =
        ["light", "heavy"].map(|name| row(&device["kernels"], "name", name)["energy"].as_i64().unwrap());
    assert!(0 < heavy && light + heavy < measured && measured <= used, "{light}, {heavy}, {measured}, {used}");
    recorded.profile.stacks("--metric energy --where kernel=^heavy$").assert_share(&["run_heavy"], 1.0);
}

#[test]
fn the_program_gets_the_same_answers_to_its_questions() {
    let _turn = turn();
    let own = |variables: &[String]| succeed(&mut command(&[with(variables), opencl("questions")].concat()));
    // The signal engine preloads the agent, whose functions then come before the loader's.
    for (flags, variables) in [("", vec![]), ("--engine signal", vec![]), ("", vec![loader_without_layers()])] {
        let recorded = Recorder::new(&format!("-e accel {flags}")).under(&with(&variables)).run(&opencl("questions"));
        assert_eq!(recorded.stdout, own(&variables));
        let kernel = &recorded.profile.json("")["device"]["kernels"][0];
        assert!(kernel["launches"] == 6 && kernel["statistics"]["min"].as_i64().unwrap() > 0, "{kernel}");
    }
}

#[test]
fn every_kind_of_transfer_and_allocation_has_its_bytes() {
    let _turn = turn();
    let recorded = record(&[], &opencl("transfers"));
    let device = &recorded.profile.json("")["device"];
    for (name, own) in [("copy in", "in"), ("copy out", "out"), ("copy on device", "within"), ("fill memory", "filled")]
    {
        assert_eq!(row(&device["transfers"], "name", name)["bytes"], truth(&recorded, own), "{name}");
    }
    for measure in ["peak", "live"] {
        assert_eq!(device["memory"][measure], truth(&recorded, measure));
    }
}

/// The program would hang if anything waited for one of its commands.
#[test]
fn nothing_is_waited_for_and_waiting_in_a_queue_is_not_running() {
    let _alone = alone();
    let profile = record(&[], &opencl("gated")).profile;
    let report = profile.json("");
    assert_eq!(warnings(&report), [""; 0]);
    assert_eq!(report["device"]["kernels"][0]["launches"], 10_000);
    let (table, timeline) = (&report["device"]["transfers"][0], events(&profile, "transfer-time"));
    let running: i64 = timeline.iter().map(|copy| copy.duration.unwrap()).sum();
    assert_eq!([&table["count"], &table["time"]], [100, running]);
    assert!(table["queued"].as_i64().unwrap() > running, "{table}");
    assert!(running <= 2 * (end(&timeline[99]) - timeline[0].time), "the copies overlap");
}

#[test]
fn each_bad_habit_is_found_at_its_call_path() {
    let _alone = alone();
    let report = record(&[], &opencl("habits")).profile.json("");
    for (rule, parts) in [
        ("unchanged-upload", &["29 times", "send_term"][..]),
        ("round-trip", &["30 times", "bounce"]),
        ("recompile", &["once", "rebuild"]),
        ("wait-after-launch", &["60 times", "wait_each"]),
        ("idle-device", &["computed", "habits > think"]),
        ("launch-bound", &["main > habits", "30 times", "4 launches per repeat"]),
    ] {
        let finding = row(&report["findings"], "rule", rule);
        assert!(parts.iter().all(|part| finding["sentence"].as_str().unwrap().contains(part)), "{finding}");
        assert!(finding["saving"].as_i64().unwrap() > 0, "{finding}");
    }
    assert!(!report["device"]["waste"].to_string().contains("reset_sum"), "the zeros are needed");
}
