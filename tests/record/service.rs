//! What an on-call engineer asks of a service: who holds the lock, why it paused, and all of a container.

use std::fs;
use std::path::PathBuf;

use crate::profile::assert_near;
use crate::programs::{java, text, trap, words};
use crate::run::{Recorder, Running, after, alone, command, eventually, record, signal, skipped_without_root, turn};

#[test]
fn a_lock_names_its_holder() {
    let _alone = alone();
    for version in [8, 25] {
        let profile = record("-e lock", &java(version, "Holding")).profile;
        let holders = profile.stacks("--metric lock-holder --by class,code");
        holders.with(&["java.lang.Object"]).assert_share(&["Holding.refresh", "java.lang.Thread.sleep*"], 0.9);
        holders.with(&["java.util.concurrent.locks.ReentrantLock"]).assert_share(&["Holding.compact"], 0.9);
        assert_near(holders.total(), profile.stacks("").total(), 0.35);
        assert!(profile.text().contains("the holder was in Holding."), "{}", profile.text());
    }
}

#[test]
fn a_pause_names_its_operation_and_java_hides_native_frames() {
    let _turn = turn();
    let profile = record("", &java(21, "-XX:+UseG1GC Parking dumps")).profile;
    let pauses = profile.stacks("--metric pause --by code,operation");
    pauses.with(&["[safepoint]"]).assert_share(&["ThreadDump"], 0.5);
    pauses.with(&["[gc pause]"]).assert_share(&["G1CollectFull*"], 0.5);

    let (whole, report) = (profile.stacks(""), profile.json("--java"));
    assert_eq!(report["total"].as_f64(), Some(whole.total()));
    assert!(report["methods"].as_array().unwrap().iter().all(|it| it["kind"] == "java" || it["kind"] == "marker"));
    assert_eq!(profile.stacks("--java").with(&["Parking.main"]).total(), whole.with(&["Parking.main"]).total());
    assert!(!profile.ask("export --format speedscope --java").contains("JVM_"));
}

#[test]
fn a_restarted_rotation_carries_on_within_its_size() {
    let _turn = turn();
    let recorder = Recorder::new("-q --rotate 1s --keep 500kB");
    let (profile, mut totals) = (recorder.profile(), Vec::new());
    for _ in 0..2 {
        assert!(recorder.command(&trap("doze")).status().unwrap().success());
        totals.push(profile.stacks("").total());
    }
    assert_near(totals[1], 2.0 * totals[0], 0.2);
    fs::write(profile.path.join("chunk-000001/ballast"), vec![0; 450_000]).unwrap();
    let running = Running::start(&mut recorder.command(&words(&["cat"])));
    eventually("the oldest is deleted", || !profile.path.join("chunk-000001").exists());
    let rival = recorder.command(&words(&["true"])).output().unwrap();
    assert!(String::from_utf8_lossy(&rival.stderr).contains("another recorder is writing"));
    assert!(running.finish().1.success() && profile.path.join("chunk-000002").exists());
}

#[test]
fn a_cgroup_has_the_processes_that_enter_it_once_each_with_their_labels() {
    let _turn = turn();
    let name = format!("ascribe-pod{:032x}", std::process::id());
    let create = |mount: PathBuf| Some(mount.join(&name)).filter(|pod| fs::create_dir(pod).is_ok());
    let Some(pod) = ascribe_linux::cgroup::mount_points().into_iter().find_map(create) else {
        return assert!(skipped_without_root("a cgroup of its own"), "no cgroup is writable");
    };
    let containers = ["a", "b"].map(|digit| pod.join(digit.repeat(64)));
    let inside = |container: &PathBuf, target: &[String]| {
        fs::create_dir(container).unwrap();
        command(&[&after(&format!("echo $$ > {}/cgroup.procs", text(container)))[..], target].concat())
    };
    let recorder = Recorder::new(&format!("-q -e cpu,alloc --cgroup {}", text(&pod)));
    let recording = Running::start(&mut recorder.command(&[]));
    eventually("it records", || recorder.profile().has_begun());
    let twice = [words(&["sh", "-c", "sleep 0.3; \"$@\"; \"$@\"", "sh"]), trap("doze")].concat();
    assert!(inside(&containers[0], &twice).status().unwrap().success());
    let mut jvm = Running::ready(&mut inside(&containers[1], &java(17, "Leaky")));
    jvm.tell();
    assert_eq!(jvm.line(), "leaked");
    signal(recording.pid(), libc::SIGTERM);
    assert!(recording.finish().1.success() && jvm.finish().1.success());
    for directory in containers.iter().chain([&pod]) {
        fs::remove_dir(directory).unwrap();
    }

    let profile = recorder.profile();
    let stacks = profile.stacks("--by label:pod,label:container,code");
    assert_near(stacks.with(&[&name[11..], "aaaaaaaaaaaa", "main", "burn"]).total(), 4e8, 0.15);
    profile.stacks("--metric alloc --by label:container,code").assert_share(&["bbbbbbbbbbbb", "Leaky.garbage"], 0.7);
}

#[test]
fn an_unusable_target_or_url_is_named_before_anything_is_recorded() {
    for (flags, named) in [
        ("--cgroup /no/such.service", "/no/such.service"),
        ("-p NoSuchMainClass", "NoSuchMainClass"),
        ("--push ftp://me:SECRET@127.0.0.1 -- true", "ftp://127.0.0.1"),
        ("--push http://127.0.0.1:99999/?key=SECRET -- true", "127.0.0.1:99999"),
        ("--rotate 1s --keep 3x -- true", "3x"),
    ] {
        let refused = Recorder::new(flags).try_run(&[]);
        assert!(refused.code != Some(0) && !refused.profile.path.exists(), "{flags}");
        assert!(refused.stderr.contains(named) && !refused.stderr.contains("SECRET"), "{}", refused.stderr);
    }
}
