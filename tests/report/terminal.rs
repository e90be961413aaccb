//! `ascribe report`, and what every verb does with PROFILE and QUERY.

use std::process::Stdio;

use ascribe_model::{Diagnostic, Id, Node, Total, metric};
use serde_json::json;

use crate::fixture::{Fixture, MS, stdout};

#[test]
fn the_report_shows_methods_tree_and_lines() {
    let expected = "\
Hottest methods
             self             total  method
  70.0%    700 ms   70.0%    700 ms  a
  30.0%    300 ms   30.0%    300 ms  b
   0.0%         0   90.0%    900 ms  run
   0.0%         0   10.0%    100 ms  work

Call tree (a frame calls the one below it)
            total    self
  90.0%    900 ms          ├─ run
  60.0%    600 ms   60.0%  │  ├─ a
  30.0%    300 ms   30.0%  │  └─ b
  10.0%    100 ms          └─ work
  10.0%    100 ms   10.0%     a

Hot lines
             self             total  line
  50.0%    500 ms   50.0%    500 ms  a:10  App.java
  30.0%    300 ms   30.0%    300 ms  b:20  App.java
  20.0%    200 ms   20.0%    200 ms  a:11  App.java
";
    let report = Fixture::split().seal("p").text("report");
    assert!(report.contains(expected), "{report}");
}

#[test]
fn what_could_not_be_attributed_stays_in_the_totals_and_shows_in_the_quality_line() {
    let mut fixture = Fixture::new();
    fixture.samples("main", 0..80).samples("[truncated];[bad frame];f", 80..95).samples("[lost]", 95..100);
    fixture.span(metric::CPU, "[kernel]", &[], 100..120);
    fixture.batch.totals = vec![Total::new(Total::PROCESS_CPU, 100 * MS), Total::new(Total::PROCESS_CPU, 25 * MS)];
    let quality = "100 samples, 80.0% complete stacks, 76.0% of CPU time covered, 16.0% unsampled in [kernel], 5 lost, 5.00 ms of cpu in [lost], perf events";
    assert_eq!(fixture.seal("p").text("report").lines().next(), Some(quality));
    let report = fixture.json("");
    let sum =
        |rows: &str| report[rows].as_array().unwrap().iter().map(|row| row["self"].as_i64().unwrap()).sum::<i64>();
    assert_eq!([report["total"].as_i64().unwrap(), sum("methods"), sum("tree")], [120 * MS; 3]);
    assert_eq!(fixture.json("--metric samples")["total"], 100);
}

#[test]
fn callers_add_up_to_the_frame() {
    let callers = Fixture::split().seal("p").json("--callers ^a$")["callers"].take();
    let rows: Vec<_> =
        callers.as_array().unwrap().iter().map(|row| json!([row["depth"], row["name"], row["total"]])).collect();
    assert_eq!(json!(rows), json!([[0, "a", 700 * MS], [1, "run", 600 * MS], [1, "work", 100 * MS]]));
}

#[test]
fn idle_time_is_folded_away_until_it_is_asked_for() {
    let mut fixture = Fixture::new();
    fixture.info.sources = vec!["wall".into(), "cpu".into()];
    fixture.samples("run", 0..10).span(metric::WALL, "read", &[("state", "io")], 0..100);
    fixture.span(metric::WALL, "take", &[("state", "idle")], 100..400).seal("p");
    let report = fixture.text("report");
    assert!(report.contains("wall: 100 ms") && report.contains("300 ms of idle threads is folded away"), "{report}");
    assert!(report.contains("wall by state\n 100.0%    100 ms  io\n"), "{report}");
    let totals = ["--idle", "--where state=idle", "--idle --from 50ms --to 0.15"]
        .map(|options| fixture.json(options)["total"].take());
    assert_eq!(totals, [400 * MS, 300 * MS, 100 * MS]);
}

#[test]
fn warnings_are_always_shown_and_notes_on_request() {
    let mut fixture = Fixture::split();
    let warning = Diagnostic::warning("w", "Coarse inlining.");
    fixture.batch.diagnostics = vec![warning.clone(), Diagnostic::info("i", "A detail."), warning];
    let report = fixture.seal("p").text("report");
    assert!(report.contains("warning: Coarse inlining. (2 times)") && !report.contains("A detail."), "{report}");
    assert!(fixture.text("report -v").contains("note: A detail."));
}

#[test]
fn an_unsealed_profile_says_why() {
    let fixture = Fixture::split();
    let writer = fixture.writer("p");
    assert!(fixture.text("report").lines().next().unwrap().ends_with("still recording"));
    // A copy has no lock, whereas a dropped writer's may live on in a child that another test is starting.
    std::fs::create_dir(fixture.dir().join("copy")).unwrap();
    for file in ["profile.json", "journal.arrows"] {
        std::fs::copy(fixture.dir().join("p").join(file), fixture.dir().join("copy").join(file)).unwrap();
    }
    drop(writer);
    assert_eq!(fixture.json("copy")["quality"]["status"], "incomplete");
    assert_eq!(fixture.json("copy")["total"], 1000 * MS);
}

#[test]
fn a_folder_is_one_profile_and_the_newest_is_the_default() {
    let mut fixture = Fixture::split();
    fixture.seal("z-old");
    fixture.info.started += 1;
    for build in ["x", "y"] {
        fixture.info.labels.insert("build".into(), build.into());
        fixture.seal(&format!("job/chunk-{build}"));
    }
    assert_eq!(fixture.text("export --format collapsed --by label:build"), "x 1000000000\ny 1000000000\n");
    assert_eq!(fixture.json("job z-old")["total"], 3000 * MS);
}

#[test]
fn every_line_fits_the_terminal_and_no_name_reaches_it_raw() {
    let mut fixture = Fixture::new();
    let forks = (0..40).map(|depth| format!("{}{}", "f;".repeat(depth), "宽".repeat(90)));
    for (stack, index) in forks.zip(0..) {
        fixture.samples(&stack, index * 20..index * 20 + 20);
    }
    fixture.samples("evil\x1b[2J\nname", 0..100).seal("p");
    for columns in [40, 80, 133] {
        let report =
            stdout(fixture.command("report --min-share 0").env("COLUMNS", columns.to_string()).output().unwrap());
        let width = |line: &str| line.chars().count() + line.matches('宽').count();
        assert!(
            report.lines().map(width).max().is_some_and(|widest| widest <= columns && widest > columns - 4),
            "{report}"
        );
        assert!(report.contains("evil\\x1b[2J\\x0aname") && !report.contains('\x1b'), "{report}");
    }
}

#[test]
fn deep_stacks_stay_whole_and_count_once() {
    for depth in [65, 1000, 100_000] {
        let (mut fixture, stack) = (Fixture::new(), format!("main{}", ";recurse".repeat(depth)));
        fixture.samples(&stack, 0..3).seal("p");
        assert_eq!(fixture.text("export --format collapsed --metric samples"), format!("{stack} 3\n"));
        let report = fixture.text("report");
        assert!(report.contains("100.0%   3.00 ms  recurse") && report.lines().count() < 25, "{report}");
    }
}

#[test]
fn mistakes_in_the_call_exit_with_2_and_name_the_choices() {
    let fixture = Fixture::split();
    fixture.seal("p");
    for (words, advice) in [
        ("report --focus (", "bad regular expression for --focus"),
        ("report --callers [", "bad regular expression for --callers"),
        ("report --by colour", "choose from code, line, thread"),
        ("report --by code,code", "given twice"),
        ("report --metric alloc", "choose from cpu, samples"),
        ("report --where state", "write AXIS=REGEX"),
        ("report --from soon", "write an offset"),
        ("report --from 2s --to 1s", "--from must be earlier"),
        ("export --format png", "collapsed, csv, firefox, html"),
        ("export --format svg -o p/events.parquet", "part of the profile"),
    ] {
        let (code, message) = fixture.failure(words);
        assert!(code == 2 && message.contains(advice), "{words}: {code} {message}");
    }
}

#[test]
fn a_missing_or_contradictory_profile_exits_with_1() {
    let mut fixture = Fixture::split();
    let fails_with = |fixture: &Fixture, words, advice| {
        let (code, message) = fixture.failure(words);
        assert!(code == 1 && message.contains(advice), "{words}: {code} {message}");
    };
    fails_with(&fixture, "report", "record one with");
    fails_with(&fixture, "report nowhere", "no profile at nowhere");
    let frame = fixture.batch.frames[0].id;
    fixture.batch.nodes.extend([(1, 2), (2, 1)].map(|(id, parent)| Node {
        id: Id(id),
        parent: Some(Id(parent)),
        frame,
    }));
    fails_with(fixture.seal("cycle"), "report cycle", "damaged");
    fixture.batch.nodes.truncate(fixture.batch.nodes.len() - 2);
    fixture.batch.events[0].value = i64::MAX;
    fails_with(fixture.seal("huge"), "report huge", "64 bits");
}

#[test]
fn an_empty_profile_says_so() {
    assert!(Fixture::new().seal("p").text("report").contains("Nothing was recorded"));
    assert!(Fixture::split().seal("p").text("report --thread nobody").contains("No event passes"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let fixture = Fixture::split();
    fixture.seal("p");
    for words in ["report", "report --json", "export --format collapsed", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = fixture.command(words).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]), "{words}");
    }
}

#[test]
fn completions_know_the_options() {
    assert!(Fixture::new().text("completions zsh").contains("--callers"));
}
