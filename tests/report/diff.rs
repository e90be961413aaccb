//! `ascribe diff` on profiles whose changes are known.

use std::fs;

use ascribe_model::{Event, Metric, Role, Unit, metric};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::fixture::Fixture;

fn write(fixture: &Fixture, name: &str, stacks: &str) {
    let path = fixture.dir().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, stacks.replace('|', "\n")).unwrap();
}

/// Whether the gate passed, and the JSON.
fn diff(fixture: &Fixture, options: &str) -> (bool, Value) {
    let output = fixture.command(&format!("diff --json {options}")).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status.code(), Some(i32::from(report["gate"]["failed"] == true)));
    (output.status.success(), report)
}

fn seal_calls(fixture: &mut Fixture, name: &str, counts: &[(&str, i64)]) {
    let (calls, track) = (Metric::new(metric::CALLS, Unit::Count), fixture.batch.tracks[0].id);
    fixture.batch.events.clear();
    for &(stack, value) in counts {
        let code = fixture.path(stack.split(';'));
        fixture.batch.events.push(Event { track, metric: calls.id, value, code, ..Event::default() });
    }
    fixture.batch.metrics.push(calls);
    fixture.seal(name);
}

#[test]
fn a_profile_against_itself_is_all_zeros_even_if_empty() {
    let fixture = Fixture::split();
    fixture.seal("p");
    for options in ["", "--normalise", "--focus nothing", "--focus nothing --normalise", "--by thread,line"] {
        let (passed, report) = diff(&fixture, &format!("p p --fail-above 0% {options}"));
        let rows = ["methods", "tree"].into_iter().flat_map(|list| report[list].as_array().unwrap());
        assert!(passed && rows.into_iter().all(|row| row["self"]["delta"] == 0 && row["total"]["delta"] == 0));
        let text = fixture.text(&format!("diff p p {options}"));
        assert!(text.contains("BEFORE's total") && !text.contains("NaN") && !text.contains("inf"), "{text}");
    }
    assert!(fixture.text("diff p p").contains("Percentages are of BEFORE's total: 1.00 s."));
}

#[test]
fn names_match_whatever_the_address_the_pid_or_the_spelling() {
    let mut fixture = Fixture::new();
    let sample = |pid, address| format!("app {pid} 1.5: 7 cycles:|\t{address} work+0x1 (/opt/{pid}/app)|");
    write(&fixture, "a", &sample(10, "55d000"));
    write(&fixture, "b", &sample(20, "7fa123"));
    let tree = diff(&fixture, "a b --by process,code").1["tree"].clone();
    assert_eq!(
        json!([tree[0]["name"], tree[1]["name"], tree[1]["total"]["delta"], tree[2]]),
        json!(["app", "work", 0, null])
    );

    fixture.samples("a.B$$Lambda.add", 0..40).seal("p");
    write(&fixture, "other", "a/B$$Lambda$14.0x00007f01.add_[j] 40");
    assert_eq!(diff(&fixture, "other p").1["methods"].as_array().unwrap().len(), 1);
}

#[test]
fn the_gate_needs_a_growth_that_is_both_large_and_beyond_noise() {
    let fixture = Fixture::new();
    for (before, after, options, passes) in [
        ("m;a 3000|m;b 7000", "m;a 4000|m;b 7000", "5%", false),
        ("m;a 3000|m;b 7000", "m;a 4000|m;b 7000", "10%", true),
        ("m;a 30|m;b 70", "m;a 40|m;b 70", "5%", true),
        ("m;a 4000|m;b 7000", "m;a 3000|m;b 7000", "0%", true),
        ("m;a 3000|m;b 7000", "m;a 4000|m;b 6000", "5%", false),
        ("m;a 3000|m;b 7000", "m;a 6000|m;b 14000", "1% --normalise", true),
        ("m;a 3000|m;b 7000", "m;a 2000|m;b 3000", "5% --normalise", false),
        ("x 5000|y 5000", "x 4600|x;f 400|y 4600|y;f 400", "5%", false),
        ("m;b 7000", "m;a 500", "5% --focus a", false),
    ] {
        write(&fixture, "a", before);
        write(&fixture, "b", after);
        assert_eq!(
            diff(&fixture, &format!("a b --fail-above {options}")).0,
            passes,
            "{before} to {after} at {options}"
        );
    }
    write(&fixture, "a", "m;a;x 3000|m;b 7000");
    write(&fixture, "b", "m;a;x 4000|m;b 7000");
    let output = fixture.command("diff a b --fail-above 5").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let verdict = text.split_once("FAILED: these grew beyond noise and by more than 5% (500)").expect(&text).1;
    assert!(verdict.lines().count() == 3 && verdict.contains("+10.0%*") && verdict.ends_with("m > a > x\n"), "{text}");
}

#[test]
fn several_runs_allow_for_their_own_variation() {
    let fixture = Fixture::new();
    let sides = [
        ("steady", &[10_000, 10_100, 9_900][..]),
        ("slower", &[11_000, 11_100]),
        ("erratic", &[9_000, 13_000, 11_000]),
    ];
    for (side, totals) in sides {
        for total in totals {
            write(&fixture, &format!("{side}/{total}"), &format!("f {total}"));
        }
    }
    let (passed, report) = diff(&fixture, "steady slower --fail-above 5%");
    assert_eq!(json!([passed, report["before"]["runs"], report["change"]["delta"]]), json!([false, 3, 1050]));
    assert!(diff(&fixture, "steady erratic --fail-above 5%").0);
    assert!(!diff(&fixture, "--before steady/10000 --after erratic/11000 --fail-above 5%").0);
    assert_eq!(diff(&fixture, "steady slower --sum").1["change"]["delta"], -7900);
}

#[test]
fn chunks_and_ranks_are_one_run_and_each_run_has_its_own_start() {
    let mut fixture = Fixture::split();
    fixture.seal("a/rank-0/chunk-000001").seal("a/rank-0/chunk-000002").seal("a/rank-1");
    fixture.info.started += 3_600_000_000_000;
    for event in &mut fixture.batch.events {
        event.time += 3_600_000_000_000;
    }
    fixture.thread("late", Role::Application).seal("b/first").seal("b/second");
    let report = diff(&fixture, "a b --metric samples --to 100ms").1;
    assert_eq!(
        [&report["before"]["runs"], &report["before"]["total"], &report["after"]["runs"], &report["after"]["total"]],
        [1, 300, 2, 100]
    );
}

#[test]
fn equal_programs_seldom_show_any_change() {
    let (fixture, mut random) = (Fixture::new(), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let mut draw = |name| {
        let mut counts = [0; 300];
        for _ in 0..20_000 {
            counts[(random.next_u32() % 300).min(random.next_u32() % 300) as usize] += 1;
        }
        let lines = counts.iter().enumerate().map(|(index, count)| format!("m;g{};f{index} {count}|", index % 7));
        write(&fixture, name, &lines.collect::<String>());
    };
    let alarms = (0..20).filter(|_| {
        draw("a");
        draw("b");
        diff(&fixture, "a b --top 1").1["paths"] != json!([])
    });
    assert!(alarms.count() <= 1);
}

#[test]
fn exact_counts_have_no_noise_and_show_what_outgrows_the_input() {
    let mut fixture = Fixture::new();
    let contexts = ["main", "main;contains", "main;contains;equals", "main;link"];
    for (name, counts) in [("n", [1, 200, 19_914, 199]), ("more", [1, 200, 19_917, 199]), ("2n", [1, 400, 79_814, 399])]
    {
        seal_calls(&mut fixture, name, &contexts.into_iter().zip(counts).collect::<Vec<_>>());
    }
    assert!(!diff(&fixture, "n more --metric calls --fail-above 0.01%").0);
    assert!(diff(&fixture, "n more --metric calls --fail-above 0.02%").0);
    let (passed, report) = diff(&fixture, "n 2n --growth 2 --fail-above 10%");
    let [quadratic] = &report["paths"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(!passed && quadratic["path"] == json!(["main", "contains", "equals"]));
    assert!(fixture.text("diff n 2n --growth 2").contains("n^2.00  main > contains > equals"));
    assert!(fixture.text("diff n 2n --growth 4").contains("Nothing grows faster"));
}

#[test]
fn mistakes_are_told_apart_from_a_failed_gate() {
    let fixture = Fixture::split();
    write(fixture.seal("p"), "counts", "f 1");
    for (call, code, expected) in [
        ("diff p", 2, "<AFTER>"),
        ("diff p p --growth 1", 2, "above 1"),
        ("diff p p --fail-above much", 2, "such as 5%"),
        ("diff p counts", 2, "cannot compare counts: this profile has no metric \"cpu\": choose from samples"),
        ("diff p absent", 1, "no profile at absent"),
    ] {
        let (found, message) = fixture.failure(call);
        assert!(found == code && message.contains(expected), "{call}: {message}");
    }
}
