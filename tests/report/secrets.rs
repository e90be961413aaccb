//! What may be secret in a stored profile is shown and handed on only when that is asked for.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};

use ascribe_model::{Batch, Event, Listing, Mode, Node, Operator, QueryRun, Role, Symbol, SymbolKind};
use ascribe_store::Recording;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::fixture::{Fixture, in_checkout};

const SECRET: &str = "987654321";
const FORMATS: [&str; 10] =
    ["collapsed", "csv", "firefox", "html", "jfr", "otlp", "perfetto", "pprof", "speedscope", "svg"];

fn with_password() -> Fixture {
    let mut fixture = Fixture::split();
    fixture.info.command = ["java", &format!("-Ddb={SECRET}"), "-jar", "shop.jar", SECRET].map(String::from).into();
    fixture
}

fn unzipped(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

/// With what is compressed in it unpacked.
fn exported(fixture: &Fixture, format: &str, flags: &str) -> String {
    fixture.text(&format!("export p --format {format} -o out {flags}"));
    let mut bytes = fs::read(fixture.dir().join("out")).unwrap();
    if format == "pprof" {
        bytes = unzipped(&bytes);
    } else if format == "html" {
        let page = String::from_utf8(bytes.clone()).unwrap();
        let snapshot = page.split_once("id=\"snapshot\"").unwrap().1.split(['>', '<']).nth(1).unwrap();
        bytes.extend(unzipped(&BASE64_STANDARD.decode(snapshot).unwrap()));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn mode(fixture: &Fixture, path: &str) -> u32 {
    fs::metadata(fixture.dir().join(path)).unwrap().permissions().mode() & 0o777
}

fn stored(fixture: &Fixture, name: &str) -> String {
    let recording = Recording::open(&fixture.dir().join(name)).unwrap().unwrap();
    format!("{:?} {:?}", recording.info.clone(), Vec::from_iter(recording.map(Result::unwrap)))
}

#[test]
fn an_export_names_nothing_that_its_filter_left_out() {
    let mut fixture = Fixture::new();
    fixture.samples("run;shown", 0..20);
    // It does nearly all the work, so a finding names it.
    fixture.thread(&format!("thread{SECRET}"), Role::Application).samples(&format!("run;method{SECRET}"), 20..2000);
    assert!(fixture.seal("p").text("report p --thread main").contains(SECRET));
    for filter in ["--thread main", "--focus shown", "--ignore method", "--where tid=100", "--to 15ms"] {
        for format in FORMATS {
            let text = exported(&fixture, format, filter);
            assert!(text.contains("shown") && !text.contains(SECRET), "{format} {filter}");
        }
    }
}

#[test]
fn an_older_profile_shows_its_command_shortened() {
    let fixture = with_password();
    fixture.seal("p");
    assert!(fixture.text("report p").contains("java -jar shop.jar"));
    for verb in ["report p", "report p --json", "diff p p", "diff p p --json"] {
        assert!(!fixture.text(verb).contains(SECRET), "{verb}");
    }
    for format in FORMATS {
        assert!(!exported(&fixture, format, "").contains(SECRET), "{format}");
    }
    fixture.text("merge p -o merged");
    assert!(!stored(&fixture, "merged").contains(SECRET));

    assert!(fixture.text("report p --full-command").contains(SECRET));
    assert!(exported(&fixture, "svg", "--full-command").contains(SECRET));
    fixture.text("merge p -o whole --full-command");
    assert!(fixture.text("report whole").contains(SECRET));
    assert_eq!(["out", "whole/profile.json", "whole/events.parquet"].map(|path| mode(&fixture, path)), [0o600; 3]);
}

#[test]
fn a_command_that_was_kept_whole_is_shown_but_not_handed_on() {
    let mut fixture = with_password();
    fixture.info.full_command = true;
    fixture.seal("p").text("merge p -o merged");
    assert!(fixture.text("report p").contains(SECRET));
    assert!(!exported(&fixture, "svg", "").contains(SECRET) && !stored(&fixture, "merged").contains(SECRET));
}

#[test]
fn export_and_merge_redact_the_literals_of_queries() {
    let mut fixture = with_password();
    let query = format!("query 1: count at job.py:2 (account {SECRET})");
    let scan = format!("Scan JDBCRelation((select {SECRET}) t) #2");
    let operator = [&*query, "stage 0", &scan].into_iter().fold(None, |parent, name| {
        let frame = fixture.batch.define(Symbol::new(SymbolKind::Operator, name, "", ""), 0, Mode::Plain);
        fixture.batch.nodes.push(Node::new(parent, frame));
        Some(Node::new(parent, frame).id)
    });
    for event in &mut fixture.batch.events {
        *event = Event { operator, ..*event };
    }
    fixture.batch.take_plans(&mut Batch {
        queries: vec![QueryRun { name: query.clone(), ..QueryRun::default() }],
        operators: vec![Operator { query, name: scan, detail: format!("(id = {SECRET})"), ..Operator::default() }],
        listings: vec![Listing { file: "gen.java".into(), text: format!("a = {SECRET}L;") }],
        ..Batch::default()
    });
    fixture.seal("p");
    assert!(exported(&fixture, "collapsed", "--by operator").contains(SECRET));
    for format in FORMATS {
        assert!(!exported(&fixture, format, "--by operator --redact").contains(SECRET), "{format}");
    }
    fixture.text("merge p -o merged --redact");
    assert!(!stored(&fixture, "merged").contains(SECRET) && stored(&fixture, "merged").contains("shop.jar"));
    let report = fixture.json("merged");
    let operator = &report["queries"][0]["operators"][0];
    assert_eq!((&operator["name"], &operator["self"]), (&"Scan JDBCRelation #2".into(), &1_000_000_000.into()));
}

#[test]
fn a_redacted_profile_of_spark_keeps_every_cost() {
    let fixture = Fixture::new();
    symlink(in_checkout("tests/report/released/0.1.0/spark"), fixture.dir().join("p")).unwrap();
    fixture.text("merge p -o merged --redact");
    let costs = |name: &str| {
        let queries = fixture.json(name)["queries"].as_array().unwrap().clone();
        let operators = queries.iter().flat_map(|query| query["operators"].as_array().unwrap());
        Vec::from_iter(operators.map(|operator| operator["self"].as_i64().unwrap()))
    };
    assert!(costs("p").iter().any(|&cost| cost > 0));
    assert_eq!(costs("merged"), costs("p"));
}
