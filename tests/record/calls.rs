//! `-e calls` in JVMs.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::deadline::Finish;
use crate::profile::{Profile, Stacks};
use crate::programs::{JDKS, java, jdks, succeed, words};
use crate::run::{ASCRIBE, Recorded, Recorder, Running, only_child, record, signal, turn};

fn count(version: u32, flags: &str, program: &str) -> Recorded {
    record(&format!("-q -e calls {flags}"), &java(version, program))
}

fn contexts(stacks: Stacks) -> BTreeMap<Vec<String>, f64> {
    stacks.0.into_iter().collect()
}

fn ascribe(words: &str, profiles: [&Profile; 2]) -> Command {
    let mut command = Command::new(ASCRIBE);
    command.args(words.split(' ')).args(profiles.map(|profile| &profile.path));
    command
}

fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {rows:#}"))
}

#[test]
fn every_total_is_exact_on_every_jdk() {
    let _turn = turn();
    for version in JDKS {
        let recorded = count(version, "", "-Xverify:all Calls");
        recorded.profile.stacks("--focus ^Calls").assert_counts(&recorded.stdout, &format!("JDK {version}"));
        let worker = recorded.profile.stacks("--thread ^worker-2$ --focus ^Calls.recover$");
        assert_eq!(worker.ending_in("Calls$Worker.run;Calls.round;Calls.recover"), 202.0);
    }
}

#[test]
fn hard_cases_are_exact_in_compiled_code() {
    let _turn = turn();
    for version in jdks(&[8, 25]) {
        // C2 compiles the rounds early, and they wait for it.
        let compiled = "-XX:-TieredCompilation -Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,Corners*::* -XX:CompileCommand=compileonly,java.lang.Ascribe*::* -XX:CompileThreshold=1000";
        let threads = if version >= 21 { "virtual" } else { "" };
        let recorded = count(version, "", &format!("{compiled} Corners 500 {threads}"));
        recorded.profile.stacks("--focus ^Corners").assert_counts(&recorded.stdout, &format!("JDK {version}"));
    }
}

#[test]
fn stacks_overflow_no_sooner_and_the_counts_survive_it() {
    let _turn = turn();
    for builder in ["tree", "packets"] {
        let recorded = count(17, &format!("--builder {builder} --include Corners"), "Corners 0 deep overflow");
        let methods = recorded.profile.json("")["methods"].clone();
        for name in ["Corners.dive", "Corners.descend"] {
            assert!(
                recorded.stdout.contains(&format!("truth {name} {}\n", named(&methods, name)["self"])),
                "{methods:#}"
            );
        }
        assert_eq!(
            recorded.profile.stacks("--focus after").ending_in("Corners.main;Corners.overflow;Corners.after"),
            1.0
        );
    }
}

#[test]
fn both_builders_leave_the_same_tree_when_the_jvm_is_killed() {
    let _turn = turn();
    let trees = ["--builder tree", "--builder packets", "--call-sites"].map(|flags| {
        let recorder = Recorder::new(&format!("-q -e calls {flags}"));
        let mut running = Running::start(&mut recorder.command(&java(21, "Corners 50 virtual wait")));
        let truth: Vec<_> =
            std::iter::repeat_with(|| running.line()).take_while(|line| line.starts_with("truth")).collect();
        signal(only_child(running.pid()), libc::SIGKILL);
        running.finish();
        recorder.profile().stacks("--focus ^Corners").assert_counts(&truth.join("\n"), flags);
        (
            contexts(recorder.profile().stacks("--focus ^Corners.(constructors|handlers|initialiser)$")),
            recorder.profile(),
        )
    });
    assert!(trees[0].0.len() > 50 && trees[0].0 == trees[1].0 && trees[0].0 == trees[2].0);

    let lines = |profile: &Profile| {
        let stacks =
            profile.stacks("--by line --focus ^Corners.handlers").with(&["Corners.handlers:*", "Corners.after:*"]);
        stacks.0.into_iter().map(|(_, calls)| calls).collect::<Vec<_>>()
    };
    assert_eq!((lines(&trees[1].1), lines(&trees[2].1)), (vec![400.0], vec![200.0, 200.0]));
}

#[test]
fn a_program_runs_on_when_the_recorder_that_merges_its_packets_is_killed() {
    let _turn = turn();
    let recorder = Recorder::new("-q -e calls --builder packets");
    let mut running = Running::ready(&mut recorder.command(&java(17, "Dedup 4000 wait")));
    signal(running.pid(), libc::SIGKILL);
    // Its calls would fill all packets many times.
    running.tell();
    assert_eq!(running.line(), "4000");
}

#[test]
fn a_small_budget_folds_then_overflows_and_says_so() {
    let _turn = turn();
    for flags in ["--memory-budget 16k", "--memory-budget 16k --builder packets"] {
        let recorded = count(17, &format!("{flags} --include Calls"), "Calls 20");
        recorded.profile.stacks("").assert_counts(&recorded.stdout, flags);
    }
    let Recorded { profile, stdout, .. } = count(17, "--memory-budget 256k", "Calls 20");
    let stacks = profile.stacks("");
    stacks.assert_counts(&stdout, "with the JDK");
    let marked = |marker| stacks.share(&[marker]);
    assert!(marked("[recursion]") > 0.0 && marked("[overflow]") > 0.0);
    assert!((profile.quality("full_context") + marked("[recursion]") + marked("[overflow]") - 1.0).abs() < 1e-9);
    let text = profile.text();
    assert!(["with a full context", "--memory-budget", "Not counted"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn short_threads_do_not_use_up_the_budget() {
    let _turn = turn();
    for flags in ["--memory-budget 1m", "--builder packets"] {
        let recorded = count(17, &format!("{flags} --include Corners"), "Corners 0 relay");
        assert_eq!(recorded.profile.stacks("").ending_in("Corners.runner;Corners.after"), 2000.0, "{flags}");
        assert_eq!(recorded.profile.stacks("--thread later").ending_in("Corners.runner"), 1000.0, "{flags}");
        assert_eq!(recorded.profile.quality("full_context"), 1.0, "{flags}");
    }
}

#[test]
fn filters_leave_out_frames_and_keep_the_rest_in_place() {
    let _turn = turn();
    let stacks =
        count(11, "--include Calls,java.util.HashMap.put* --exclude Calls.hit,*$Key", "Calls 5").profile.stacks("");
    let frames = || stacks.0.iter().flat_map(|(path, _)| path);
    assert!(frames().all(|frame| frame.starts_with("Calls") || frame.starts_with("java.util.HashMap.put")));
    assert!(frames().all(|frame| frame != "Calls.hit" && !frame.contains("$Key")));
    assert_eq!(stacks.ending_in("Calls.round;java.util.HashMap.put;java.util.HashMap.putVal"), 23.0 * 40.0);
    assert_eq!(stacks.ending_in("Calls.byLastDigit"), stacks.ending_in("Calls.round;Calls.byLastDigit"));
}

#[test]
fn counts_gate_a_change_show_its_growth_and_divide_sampled_time() {
    let _turn = turn();
    let [small, again, large] = [3000, 3000, 6000].map(|size| count(8, "", &format!("Dedup {size}")).profile);
    let gate = |after| ascribe("diff --metric calls --fail-above 0.1%", [&small, after]).finish().status.code();
    assert_eq!([gate(&again), gate(&large)], [Some(0), Some(1)]);
    let growth = succeed(&mut ascribe("diff --metric calls --growth 2", [&small, &large]));
    assert!(growth.contains("java.lang.String.equals") && !growth.contains("Dedup.name"), "{growth}");

    let callers =
        small.json("--callers ^java.lang.String.equals$ --min-share 0 --focus Dedup.distinct")["callers"].clone();
    assert_eq!(named(&callers, "java.util.ArrayList.indexOf")["total"], 3000 * 2999 / 2);

    let sampled = record("-q", &java(8, "-Xint Dedup 3000")).profile;
    let [by_time, by_calls] = [[&sampled, &small], [&small, &sampled]].map(|profiles| {
        serde_json::from_str::<Value>(&succeed(&mut ascribe("report --json --min-share 0", profiles))).unwrap()
    });
    let method = named(&by_time["methods"], "java.util.ArrayList.contains");
    let in_context = named(&by_time["tree"], "Dedup.distinct");
    assert_eq!(
        (&in_context["calls"], &in_context["total_per_call"].as_f64()),
        (&1.into(), &in_context["total"].as_f64())
    );
    let per_call = method["total"].as_f64().unwrap() / method["calls"].as_f64().unwrap();
    // JSON's reader may round the last digit, so it reads both sides.
    assert_eq!(method["total_per_call"], Value::from(per_call).to_string().parse::<Value>().unwrap());
    assert_eq!(named(&by_calls["methods"], "java.util.ArrayList.contains")["total_per_call"], method["total_per_call"]);
    assert!(succeed(&mut ascribe("report", [&sampled, &small])).contains("per call"));
}

#[test]
fn mistakes_are_explained() {
    for (flags, hint) in [
        ("-e calls -p 1", "cannot attach"),
        ("--include Shop", "need -e calls"),
        ("-e calls --memory-budget 1k", "from 16k to 8g"),
        ("-e calls --include ^Shop", "only * is special"),
        ("-e calls --call-sites --builder tree", "uses packets"),
        ("--span checkout", "a class and a method"),
    ] {
        let target = if flags.contains("-p") { Vec::new() } else { words(&["true"]) };
        let refused = Recorder::new(flags).try_run(&target);
        assert!(refused.code == Some(2) && refused.stderr.contains(hint), "{flags}: {}", refused.stderr);
    }
    assert!(record("-e calls", &words(&["true"])).stderr.contains("-finstrument-functions"));
    assert!(record("-e calls", &java(17, "-Xshare:on Dedup 1")).stderr.contains("leave out -Xshare:on"));
}
