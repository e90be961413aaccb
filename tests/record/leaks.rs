//! Live memory on the heap and off it, at any moment and however the program ends.

use crate::profile::{Profile, assert_near};
use crate::programs::{build, java, jdks};
use crate::run::{Recorder, Running, command, eventually, only_child, record, signal, turn};

#[track_caller]
fn assert_top_entry(profile: &Profile, query: &str, frame: &str, bytes: f64) {
    let stacks = profile.stacks(query);
    assert_near(stacks.with(&[frame]).total(), bytes, 0.2);
    stacks.assert_share(&[frame], 0.5);
}

#[test]
fn leaks_survive_rotation_and_sigkill() {
    let _turn = turn();
    for (version, collector) in [(25, "G1"), (11, "Serial"), (21, "Z")] {
        let recorder = Recorder::new("-q -e alloc,nativemem --alloc-interval 128k --rotate 1s --keep 3");
        let target = java(version, &format!("-Xmx256m -XX:+Use{collector}GC Leaky"));
        let (mut running, profile) = (Running::ready(&mut recorder.command(&target)), recorder.profile());
        for _ in 0..2 {
            running.tell();
            assert_eq!(running.line(), "leaked");
        }
        signal(only_child(running.pid()), libc::SIGKILL);
        running.finish();

        assert!(!profile.path.join("chunk-000001").exists());
        assert_top_entry(&profile, "--metric live", "Leaky.heap", 80e6);
        assert_top_entry(&profile, "--metric native-live", "Leaky.direct", 100e6);
        let earlier = profile.stacks("--metric live --to -1s").with(&["Leaky.heap"]).total();
        assert!((45e6..75e6).contains(&earlier), "{earlier}");
        let last = ascribe_store::find(&profile.path).unwrap().pop().unwrap();
        assert_eq!(profile.chunk(last).collapsed("--metric live"), profile.collapsed("--metric live"));

        let report = profile.json("--top 1");
        let growth = |frame: &str| report["findings"].to_string().contains(&format!("keeps growing under {frame}"));
        assert!(growth("Leaky.heap") && growth("Leaky.direct") && !growth("Leaky.garbage"), "{}", report["findings"]);
        assert!(report["memory"]["levels"]["resident"][0].as_f64() > Some(0.0), "{}", report["memory"]);
        let resident = profile.stacks("--metric resident");
        assert!(
            ["[Java heap]", "[native memory]"].iter().all(|part| resident.with(&[part]).total() > 5e7),
            "{resident:?}"
        );
    }
}

#[test]
fn a_second_recorder_finds_native_leaks_by_name_beside_the_first() {
    let _turn = turn();
    for version in jdks(&[17]).into_iter().filter(|&version| version >= 11) {
        let jar = format!("{}/leaky-{}.jar", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        let mut packing = command(&[crate::programs::tool("jdk17/bin/jar")]);
        crate::programs::succeed(packing.args(["cfe", &jar, "Leaky", "-C", &crate::programs::CLASSES, "Leaky.class"]));
        let mut target = Running::ready(&mut command(&java(version, &format!("-jar {jar}"))));
        let recorders = ["-e alloc,lock", "-e nativemem,alloc --span Leaky.direct"]
            .map(|flags| Recorder::new(&format!("-q {flags} --alloc-interval 128k -p LEAKY-{}", std::process::id())));
        let [first, second] = recorders.each_ref().map(|recorder| {
            let running = Running::start(&mut recorder.command(&[]));
            eventually("it records", || recorder.profile().has_begun());
            running
        });
        for recorder in [second, first] {
            target.tell();
            assert_eq!(target.line(), "leaked");
            signal(recorder.pid(), libc::SIGINT);
            assert!(recorder.finish().1.success());
        }
        let [first, second] = recorders.map(|recorder| recorder.profile());
        assert_top_entry(&first, "--metric live", "Leaky.heap", 80e6);
        assert_top_entry(&second, "--metric live", "Leaky.heap", 40e6);
        assert_top_entry(&second, "", "Leaky.direct", 50e6);
        assert_near(second.stacks("--metric native-alloc").with(&["Leaky.garbage", "deflateInit*"]).total(), 26e6, 0.3);
        assert_eq!(second.json("")["spans"][0]["count"], 100);
        assert!(target.finish().1.success());
    }
}

/// At this interval, what the agent itself has the JVM allocate for its walk of the heap is sampled too.
#[test]
fn the_program_goes_on_after_a_second_recorder_has_walked_its_heap() {
    let _turn = turn();
    for version in jdks(&[21]).into_iter().filter(|&version| version >= 11) {
        let mut target = Running::ready(&mut command(&java(version, "Leaky")));
        let flags = format!("-q -e alloc --alloc-interval 1k -p {}", target.pid());
        let host = Recorder::new(&flags);
        let running = Running::start(&mut host.command(&[]));
        eventually("it records", || host.profile().has_begun());
        target.tell();
        record(&format!("{flags} -d 0.3s"), &[]);
        assert_eq!(target.line(), "leaked");
        signal(running.pid(), libc::SIGINT);
        assert!(running.finish().1.success() && target.finish().1.success());
        assert_top_entry(&host.profile(), "--metric live", "Leaky.heap", 40e6);
    }
}

#[test]
fn native_memory_of_a_c_program_follows_every_kind_of_release() {
    let _turn = turn();
    let program = build("releases", "cc -O1 -g -fno-inline -Wall -Wextra -Werror programs/releases.c");
    let profile = record("-e nativemem --alloc-interval 16k", &[program]).profile;
    let live = profile.stacks("--by class,code");
    assert_near(live.with(&["malloc", "main", "leak"]).total(), 20e6, 0.15);
    assert_eq!(live.with(&["mmap", "main", "punch"]).total(), f64::from(3 << 20));
    assert_eq!(live.with(&["churn"]).total() + live.with(&["reserve"]).total(), 0.0);
    assert_near(profile.stacks("--metric native-alloc").with(&["churn"]).total(), 60e6, 0.15);
}
