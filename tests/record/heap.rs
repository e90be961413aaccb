//! The malloc shim: native `-e alloc`, what it must survive, and what is said where it cannot be.

use std::process::Command;

use crate::profile::assert_near;
use crate::programs::{build, succeed, text, words};
use crate::run::{Recorder, command, record, skipped_without_root, turn, without_perf};

const COMPILER: &str = "cc -O2 -Wall -Wextra -Werror programs/heaps.c -pthread";

fn heaps(case: &str) -> Vec<String> {
    let early = build("libearly.so", &format!("{COMPILER} -g -DEARLY -shared -fPIC"));
    words(&[&build("heaps", &format!("{COMPILER} -g -Wl,--no-as-needed {early}")), case])
}

#[test]
fn allocation_and_leaks_have_their_call_paths() {
    let _turn = turn();
    let profile = record("-e alloc --alloc-interval 16k", &heaps("leak")).profile;
    let (allocated, live) = (profile.stacks(""), profile.stacks("--metric live --by data"));
    assert_near(allocated.with(&["churn"]).total(), 128e6, 0.1);
    assert_near(allocated.with(&["main", "leak"]).total(), 32e6, 0.1);
    assert_near(live.with(&["main", "leak", "forgotten"]).total(), 32e6, 0.1);
    assert_eq!(live.with(&["churn"]).total() + live.with(&["inherited"]).total(), 0.0);
}

#[test]
fn the_shim_follows_early_constructors_fork_and_exec() {
    let _turn = turn();
    let stacks = record("-e data", &heaps("family")).profile.stacks("--by data");
    for path in [["fill_early", "early_table"], ["main", "inherited"], ["main", "anew"]] {
        stacks.assert_share(&path, 0.2);
    }
}

#[test]
fn the_program_sees_the_allocator_that_it_chose() {
    let _turn = turn();
    let sanitized = words(&[&build("heaps-asan", &format!("{COMPILER} -fsanitize=address")), "observe"]);
    let sanitizing = "ASAN_OPTIONS=allocator_may_return_null=1:detect_leaks=0";
    for (setting, target) in
        [("A=1", heaps("observe")), ("LD_PRELOAD=libjemalloc.so.2", heaps("observe")), (sanitizing, sanitized)]
    {
        let prefix = words(&["env", setting]);
        let alone = succeed(&mut command(&[&prefix[..], &target].concat()));
        assert_eq!(Recorder::new("-e data,alloc").under(&prefix).run(&target).stdout, alone, "{setting}");
    }
    let with_jemalloc = Recorder::new("-e data").under(&words(&["env", "LD_PRELOAD=libjemalloc.so.2"])).run(&heaps(""));
    with_jemalloc.profile.stacks("--by data").assert_share(&["inherited"], 0.3);
}

#[test]
fn a_full_ring_is_counted_and_recording_goes_on() {
    let _turn = turn();
    let profile = record("-e data", &heaps("flood")).profile;
    assert!(profile.quality("lost") > 100_000.0);
    profile.stacks("--by data --focus gather").assert_share(&["inherited"], 0.2);
}

#[test]
fn variables_need_no_perf_events() {
    let _turn = turn();
    let stacks = Recorder::new("-e data").under(&without_perf()).run(&heaps("")).profile.stacks("--by data");
    stacks.assert_share(&["main", "inherited"], 0.2);
    stacks.assert_share(&["fixed"], 0.2);
}

#[test]
fn what_is_missing_is_named_and_the_rest_is_given() {
    let _turn = turn();
    for (name, flags, code, cause, heap) in [
        ("heaps-static", "-g -static", "no-heap", "a static executable", "[unknown]"),
        ("heaps-own", "-g -DOWN_ALLOCATOR", "no-heap", "an allocator of its own (`malloc`)", "inherited"),
        ("heaps-plain", "", "no-debug-data", "compile it with -g", "[block at *"),
    ] {
        let profile = record("-e data", &[build(name, &format!("{COMPILER} {flags}"))]).profile;
        assert!(profile.diagnostic(code).is_some_and(|message| message.contains(cause)), "{}", profile.text());
        profile.stacks("--by data").assert_share(&["fixed"], 0.3);
        profile.stacks("--by data").assert_share(&[heap], 0.3);
    }
}

/// No PMU is at hand, so the sysfs tree names the kernel's page faults as its loads: they too come with an address.
#[test]
fn a_pmu_in_sysfs_is_used_by_itself_and_its_samples_reach_their_variables() {
    if skipped_without_root("mounting over sysfs") {
        return;
    }
    let (_turn, devices) = (turn(), tempfile::tempdir().unwrap());
    for (file, content) in [
        ("type", "1"),
        ("events/mem-loads", "event=2,ldlat=3"),
        ("format/event", "config:0-7"),
        ("format/ldlat", "config1:0-15"),
    ] {
        let path = devices.path().join("cpu").join(file);
        succeed(Command::new("mkdir").arg("-p").arg(path.parent().unwrap()));
        std::fs::write(path, content).unwrap();
    }
    let mount = format!("mount --bind {} /sys/bus/event_source/devices", text(&devices));
    let prefix = [words(&["unshare", "--mount"]), crate::run::after(&mount)].concat();
    let profile = Recorder::new("-e data").under(&prefix).run(&heaps("faults")).profile;
    assert!(profile.diagnostic("latency").is_some_and(|message| message.contains("PEBS")));
    // The kernel gives a fault no latency, so the samples add up to nothing, and are read from the table.
    let mut loads = Vec::new();
    for batch in ascribe_store::Recording::open(&profile.path).unwrap().unwrap() {
        let metric = ascribe_model::Metric::new(ascribe_model::metric::LATENCY, ascribe_model::Unit::Count).id;
        loads.extend(batch.unwrap().events.into_iter().filter(|event| event.metric == metric));
    }
    assert!(loads.len() >= 2 && loads.iter().all(|load| load.address.is_some() && load.data == loads[0].data));
    assert!(loads[0].data.is_some() && loads[0].code.is_some());
}

#[test]
fn every_entry_point_of_a_shared_allocator_is_seen_once_and_no_other_appears() {
    let _turn = turn();
    for (library, binding, own) in [
        ("libc.so.6", "lazy", None),
        ("libjemalloc.so.2", "lazy", Some("by_mallocx")),
        ("libtcmalloc_minimal.so.4", "now", Some("by_tc_malloc")),
        ("libmimalloc.so.2", "now", Some("by_mi_malloc")),
    ] {
        let linking =
            if own.is_some() { format!("-Wl,--no-as-needed,-z,{binding} -l:{library}") } else { String::new() };
        let compiler = format!("c++ -O1 -g -Wall -Wextra -Werror programs/allocators.cpp {linking}");
        let recorded = record("-e alloc --alloc-interval 64k", &[build(&format!("with-{library}"), &compiler)]);
        let ways: Vec<_> = recorded.stdout.lines().collect();
        assert_eq!(ways[5..], *own.as_slice(), "{library}");
        let (allocated, live) = (recorded.profile.stacks("--metric alloc"), recorded.profile.stacks("--metric live"));
        for way in ways {
            let bytes = allocated.with(&[way]).total();
            assert!((bytes / 2e8 - 1.0).abs() < 0.06, "{library}: {way} has {bytes}");
            assert!(live.with(&[way]).total() < 1e5, "{library}: {way} leaks");
        }
    }
}
