//! C, C++, Rust and other JITs.

use std::fs;
use std::process::Command;

use crate::profile::assert_near;
use crate::programs::{build, files_ending, in_repository, succeed, text, trap, words};
use crate::run::{Recorder, alone, as_nobody, is_root, record, skipped_without_root, turn};

const IN_HANDLER: [&str; 6] = ["_start", "main", "handler", "raise", "burn_in_handler", "burn"];

#[test]
fn every_linker_and_layout_gives_the_same_stacks() {
    let _turn = turn();
    for (index, flags) in
        ["-fuse-ld=bfd -pie", "-fuse-ld=bfd -no-pie", "-fuse-ld=lld -pie", "-fuse-ld=lld -no-pie", "-static"]
            .iter()
            .enumerate()
    {
        let program = build(&format!("linked-{index}"), &format!("cc -O2 {flags} programs/traps.c -pthread"));
        record("", &words(&[&program, "handler"])).profile.stacks("").assert_share(&IN_HANDLER, 0.97);
    }
}

#[test]
fn cpp_frames_are_demangled_and_inlined_while_libraries_come_and_go() {
    let _turn = turn();
    let recorded = record("-i 100us", &[build("shapes", "c++ -O2 -g -Wall -Wextra -Werror programs/shapes.cpp")]);
    assert_eq!(recorded.stdout, "4000 caught\n");
    let stacks = recorded.profile.stacks("--ignore ^\\[lost");
    stacks.assert_share(&["main", "shapes::measure", "shapes::Circle<double>::area"], 0.05);
    stacks.assert_share(&["_start", "main"], 0.97);
}

#[test]
fn inlined_frames_come_from_split_debug_files() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let run = |words: &[&str]| succeed(Command::new(words[0]).args(&words[1..]).current_dir(directory.path()));
    let assert_inlined = |program: &str| {
        let stacks = record("-i 200us", &[text(directory.path().join(program))]).profile.stacks("");
        stacks.assert_share(&["main", "shapes::measure", "shapes::Circle<double>::area"], 0.05);
    };
    let source = in_repository("tests/programs/shapes.cpp");
    run(&["c++", "-O2", "-gdwarf-5", "-gsplit-dwarf", &source, "-o", "loose"]);
    assert_inlined("loose");
    // Binutils' packer knows no later version.
    run(&["c++", "-O2", "-gdwarf-4", "-gsplit-dwarf", &source, "-o", "packed"]);
    run(&["dwp", "-e", "packed"]);
    files_ending(directory.path(), ".dwo").iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_inlined("packed");
}

#[test]
fn a_stack_goes_on_under_a_handler_on_an_alternate_stack() {
    let _turn = turn();
    for flags in ["", "--engine perf", "--engine signal"] {
        let stacks = record(flags, &trap("alternate_stack")).profile.stacks("");
        stacks.assert_share(&["burn_on_alternate_stack", "burn"], 0.95);
        // Without BPF, the interrupted stack can be read only while its handler still runs.
        let least = if flags.is_empty() && is_root() { 0.95 } else { 0.4 };
        stacks.assert_share(&["main", "alternate_stack", "raise", "burn_on_alternate_stack"], least);
    }
}

#[test]
fn rust_frames_are_demangled_and_inlined() {
    let _turn = turn();
    let stacks = record("", &[build("orbit", "rustc --edition 2024 -O -g programs/orbit.rs")]).profile.stacks("");
    // A method's name depends on the compiler's scheme of mangling.
    let share = |method| stacks.share(&["orbit::main", "orbit::simulate", method]);
    assert!(share("orbit::Planet::advance") + share("<orbit::Planet>::advance") >= 0.6, "{stacks:?}");
}

#[test]
fn a_stripped_program_gets_its_names_from_its_own_debug_file_only() {
    let (_turn, directory) = (turn(), tempfile::tempdir().unwrap());
    let [program, debug] = ["stripped", "stripped.debug"].map(|name| text(directory.path().join(name)));
    succeed(Command::new("objcopy").args(["--only-keep-debug", "--compress-debug-sections", &trap("")[0], &debug]));
    succeed(Command::new("objcopy").args(["--strip-all", "--add-gnu-debuglink", &debug, &trap("")[0], &program]));
    let target = words(&[&program, "handler"]);
    let named = record("", &target).profile;
    named.stacks("").assert_share(&IN_HANDLER, 0.97);
    named.stacks("--by line").assert_share(&["burn:*"], 0.97);

    fs::copy(&crate::programs::split()[0], &debug).unwrap();
    let unnamed = record("", &target).profile;
    unnamed.stacks("").assert_share(&["stripped+0x*", "raise", "stripped+0x*"], 0.97);
    assert!(unnamed.quality("complete") > 0.97);
}

#[test]
fn kernel_frames_continue_the_stack() {
    if skipped_without_root("sampling the kernel") {
        return;
    }
    let _turn = turn();
    record("", &trap("in_kernel"))
        .profile
        .stacks("")
        .assert_share(&["main", "in_kernel", "read", "do_syscall_64", "vfs_read"], 0.9);
}

#[test]
fn every_thread_of_a_burst_appears() {
    let _turn = alone();
    for engine in ["", "--engine perf"] {
        let profile = record(&format!("-i 500us {engine}"), &trap("burst")).profile;
        assert_eq!(profile.stacks("--by thread").with(&["burst-*"]).0.len(), 200);
        assert_near(profile.stacks("").total(), profile.json("")["totals"]["process-cpu"].as_f64().unwrap(), 0.1);
    }
}

#[test]
fn deep_stacks_are_whole_or_under_a_truncated_root() {
    let _turn = turn();
    for (engine, depth) in [("", 65), ("", 1000), ("", 10_000), ("--engine perf", 1000), ("--engine perf", 10_000)] {
        let profile = record(engine, &trap(&format!("recurse {depth}"))).profile;
        let stacks = profile.stacks("").with(&["burn"]);
        for (path, _) in &stacks.0 {
            let frames = path.iter().filter(|name| *name == "descend").count();
            assert!(
                path[0] == "_start" && frames == depth + 1
                    || path[..2] == ["[truncated]", "[stack deeper than its copy]"],
                "{depth}: {frames}"
            );
        }
        if depth <= 1000 || profile.engine().contains("BPF") {
            stacks.assert_share(&["_start"], 0.9);
        }
    }
}

#[test]
fn a_frame_larger_than_the_fragment_is_passed_by_a_flagged_live_read() {
    let _turn = turn();
    let profile = Recorder::new("").under(&as_nobody()).run(&trap("big_frame")).profile;
    profile.stacks("").assert_share(&["_start", "main", "big_frame", "over_array", "burn"], 0.9);
    assert!(profile.diagnostic("live-read").is_some());
}

#[test]
fn the_frames_of_node_come_from_its_perf_map() {
    let _turn = alone();
    let script = "function inner() { let x = 0; for (let i = 0; i < 1e6; i++) x += i % 7; return x }
        function outer() { let x = 0; for (const end = Date.now() + 1000; Date.now() < end;) x += inner(); return x }
        outer(); console.log(process.pid)";
    let recorded = record("", &words(&["node", "--perf-basic-prof", "--no-turbo-inlining", "-e", script]));
    fs::remove_file(format!("/tmp/perf-{}.map", recorded.stdout.trim())).unwrap();
    let stacks = recorded.profile.stacks("--focus inner");
    assert!(stacks.total() > 0.6 * recorded.profile.stacks("").total(), "{}", recorded.profile.text());
    stacks.assert_share(&["node::Start", "JS:*"], 0.97);
}
