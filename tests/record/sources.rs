//! The sources besides `cpu`, and what every recording notes of the machine.

use std::fs;

use crate::profile::assert_near;
use crate::programs::{java, jdks, trap, words};
use crate::run::{Recorded, after, alone, record, skipped_without_root, turn};

const PARTS: [[&str; 2]; 3] =
    [["Allocations$Point", "Allocations.small"], ["int[]", "Allocations.medium"], ["byte[]", "Allocations.large"]];

fn said(recorded: &Recorded, start: &str) -> f64 {
    recorded.stdout.lines().find_map(|line| line.strip_prefix(start)).unwrap().trim().parse().unwrap()
}

/// Each frame's own amount, not just its share, is right.
fn assert_amounts(recorded: &Recorded, metric: &str, tolerance: f64, classes_and_frames: &[[&str; 2]]) {
    let stacks = recorded.profile.stacks(&format!("--metric {metric} --by class,code"));
    for path in classes_and_frames {
        assert_near(
            stacks.with(path).total(),
            said(recorded, "total") * said(recorded, &format!("truth {}", path[1])),
            tolerance,
        );
    }
}

#[test]
fn allocation_by_class_and_call_path_and_what_is_still_live() {
    let _turn = turn();
    for version in jdks(&[11, 25]).into_iter().filter(|&version| version >= 11) {
        eprintln!("JDK {version}");
        let recorded = record("-e alloc --alloc-interval 64k", &java(version, "-Xmx1g -Dseconds=3 Allocations"));
        assert_amounts(&recorded, "alloc", 0.05, &PARTS);
        let live = recorded.profile.stacks("--metric live --by class,code");
        assert_near(live.with(&["long[]", "Allocations.kept"]).total(), said(&recorded, "live"), 0.07);
        assert!(live.share(&["Allocations.small"]) < 0.01);
        assert_eq!(live.with(&["ascribe_agent*"]).total(), 0.0);
    }
}

#[test]
fn allocation_before_jdk_11_is_estimated_from_buffers() {
    let _turn = turn();
    for version in jdks(&[8]).into_iter().filter(|&version| version < 11) {
        let recorded = record("-e alloc", &java(version, "-XX:+UseSerialGC -Xmx1g -Dseconds=2 Allocations"));
        assert_amounts(&recorded, "alloc", 0.15, &PARTS);
        assert!(recorded.stderr.contains("JDK 11"), "{}", recorded.stderr);
    }
}

#[test]
fn monitors_and_parked_locks_by_class_and_call_path() {
    let _turn = alone();
    for version in jdks(&[8, 25]) {
        let recorded = record("-e cpu,lock", &java(version, "-Dseconds=2 Locks"));
        assert_amounts(
            &recorded,
            "lock",
            0.05,
            &[["Locks$Gate", "Locks.onMonitor"], ["java.util.concurrent.locks.ReentrantLock*", "Locks.onLock"]],
        );
    }
}

#[test]
fn wall_time_has_states_and_adds_up_to_the_threads_life() {
    let _turn = turn();
    for (version, engine) in [(8, ""), (25, ""), (17, "--engine signal")] {
        let stacks = record(&format!("-e wall {engine}"), &java(version, "-Dseconds=2 Waits"))
            .profile
            .stacks("--by state,code --thread ^work");
        assert_near(stacks.total(), 2e9, 0.1);
        for (frame, state) in [("Waits.nap", "sleeping"), ("Waits.contend", "blocked"), ("Waits.compute", "runn*")] {
            // How long a woken thread waits for a core is up to the other tests.
            let under = stacks.with(&[frame]);
            let waited = if state == "runn*" { 0.0 } else { under.share(&["runnable"]).min(0.3) };
            under.assert_share(&[state], 0.9 * (1.0 - waited));
        }
    }
}

#[test]
fn wall_time_of_a_native_program() {
    let _turn = turn();
    let stacks = record("-e wall", &trap("doze")).profile.stacks("--by state,code");
    assert_near(stacks.with(&["sleeping", "_start", "main", "doze", "usleep"]).total(), 4e8, 0.1);
    assert_near(stacks.with(&["running", "main", "burn"]).total(), 2e8, 0.1);
}

#[test]
fn waiting_for_a_cpu_is_recorded() {
    let _turn = turn();
    let two_on_one = words(&["taskset", "-c", "0", "sh", "-c", "\"$@\" & \"$@\"; wait", "sh"]);
    let profile = record("-e cpu,wall", &[two_on_one, trap("in_kernel")].concat()).profile;
    assert!(profile.stacks("--metric runnable").total() > 1.2e9);
    assert!(profile.stacks("--metric wall --by state,code").with(&["runnable", "in_kernel"]).total() > 1.2e9);
}

#[test]
fn any_perf_event_is_a_source() {
    let _turn = turn();
    let profile = record("-e page-faults,cpu", &trap("touch_pages")).profile;
    assert_near(profile.stacks("").with(&["main", "touch_pages"]).total(), 20_000.0, 0.03);
    assert!(profile.stacks("--metric cpu").total() > 0.0);
}

#[test]
fn cgroup_throttling_is_recorded() {
    let _turn = turn();
    let name = format!("ascribe-test-{}", std::process::id());
    let versions = [("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "30000"), ("/sys/fs/cgroup", "cpu.max", "30000 100000")];
    let limited = versions.iter().find_map(|(root, file, quota)| {
        let group = format!("{root}/{name}");
        fs::create_dir(&group).ok()?;
        let is_limited = fs::File::options().write(true).open(format!("{group}/{file}")).is_ok()
            && fs::write(format!("{group}/{file}"), quota).is_ok();
        is_limited.then(|| group.clone()).or_else(|| fs::remove_dir(&group).ok().and(None))
    });
    let Some(group) = limited else {
        return assert!(skipped_without_root("a cgroup with a CPU quota"), "no CPU controller is writable");
    };
    let recorded = record("", &[after(&format!("echo $$ > {group}/cgroup.procs")), trap("in_kernel")].concat());
    fs::remove_dir(&group).unwrap();
    assert!(recorded.profile.stacks("--metric throttled").total() > 1e9, "{}", recorded.profile.text());
}
