//! The tagging API, from C, C++, Rust and Java.

use serde_json::Value;

use crate::deadline::Finish;
use crate::programs::{build, in_repository, java, jdks, succeed};
use crate::run::{Recorded, command, record, turn};

fn tag<'r>(report: &'r Value, name: &str) -> &'r Value {
    report["tags"].as_array().unwrap().iter().find(|tag| tag["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

/// The program prints lines that end in a tag's name and its share. Returns the report.
fn assert_shares(recorded: &Recorded, points: f64) -> Value {
    let (report, by_level) = (recorded.profile.json(""), recorded.profile.stacks("--by label:operator"));
    let query = tag(&report, "<q1>")["total"].as_f64().unwrap();
    let truth: Vec<_> = recorded.stdout.lines().filter(|line| !line.starts_with("root")).collect();
    assert!(truth.len() >= 3, "{}", recorded.stdout);
    for line in truth {
        let (name, share) = line.trim_start_matches("truth ").split_once(' ').unwrap();
        let own = tag(&report, name)["self"].as_f64().unwrap();
        let error = 100.0 * (own / query - share.parse::<f64>().unwrap());
        assert!(error.abs() <= points, "{line} is off by {error} points in\n{}", recorded.profile.text());
        assert_eq!((by_level.with(&[name]).total(), &tag(&report, name)["level"]), (own, &"operator".into()));
    }
    assert_eq!(tag(&report, "Scan")["rows"], 250_000);
    report
}

fn c(name: &str, compiler: &str) -> Vec<String> {
    vec![build(name, &format!("{compiler} -Wall -Wextra -Wvla -Werror -I../crates/tags/include programs/tagged.c"))]
}

#[test]
fn scopes_generated_code_and_rows_in_c_and_cpp() {
    let _turn = turn();
    for (name, compiler) in [("tagged-c", "cc -O2 -std=c99 -pedantic"), ("tagged-cpp", "c++ -O0 -x c++")] {
        let recorded = record("-i 200us", &c(name, compiler));
        let report = assert_shares(&recorded, 3.0);
        assert_eq!(tag(&report, "Filter")["rows"], 7, "a forked child counted them");
        recorded.profile.stacks("--by operator,code --focus qsort").assert_share(&["<q1>", "main"], 0.97);
        assert!(recorded.profile.text().contains("250,000"));
    }
}

#[test]
fn scopes_in_rust() {
    let _turn = turn();
    let library = build(
        "libascribe_tags.rlib",
        "rustc --edition 2024 -O --crate-type lib --crate-name ascribe_tags ../crates/tags/src/lib.rs",
    );
    let program =
        build("tagged-rust", &format!("rustc --edition 2024 -O --extern ascribe_tags={library} programs/tagged.rs"));
    assert_shares(&record("-i 200us", std::slice::from_ref(&program)), 3.0);
    assert!(succeed(&mut command(&[program])).starts_with("Scan"));
}

#[test]
fn java_scopes_are_spans_too_and_split_allocation() {
    let _turn = turn();
    for version in jdks(&[8, 25]) {
        let sources = if version == 8 { "cpu" } else { "cpu,alloc --alloc-interval 16k" };
        let recorded = record(&format!("-i 200us -e {sources}"), &java(version, "Tagged"));
        let report = assert_shares(&recorded, 4.0);
        let spans: Vec<_> = report["spans"].as_array().unwrap().iter().map(|it| (&it["name"], &it["count"])).collect();
        assert_eq!(spans, [(&"Scan".into(), &250.into()), (&"Filter".into(), &250.into())]);
        recorded.profile.stacks("--span Filter --by operator").assert_share(&["Filter"], 0.97);
        if version > 8 {
            recorded.profile.stacks("--metric alloc --by operator --span Scan").assert_share(&["Filter"], 0.9);
        }
    }
}

#[test]
fn without_ascribe_they_do_nothing() {
    let missing = in_repository("no-such-library.so");
    for program in
        [c("tagged-c", "cc -O2 -std=c99 -pedantic"), c("tagged-static", "cc -O2 -static"), java(25, "Tagged")]
    {
        let output = command(&program).env("ASCRIBE_TAGS", &missing).finish();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
