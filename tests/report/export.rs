//! `ascribe export`, and files of collapsed stacks as profiles.

use std::fs;

use ascribe_model::{Event, Metric, Unit};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fixture::Fixture;

#[test]
fn any_axis_nests_under_any_other() {
    let mut fixture = Fixture::split();
    let operator = fixture.path(["query", "Filter"]);
    for event in &mut fixture.batch.events[..100] {
        event.operator = operator;
    }
    fixture.batch.tracks[1].rank = Some(3);
    fixture.seal("p");
    for (options, expected) in [
        ("", "run;a 600|run;b 300|work;a 100"),
        ("--by line --thread main", "run:3;a:10 400|run:3;a:11 200|run:4;b:20 300"),
        ("--by thread,code --focus ^a", "main;run;a 600|worker;work;a 100"),
        ("--by code,thread --ignore b", "run;a;main 600|work;a;worker 100"),
        ("--by host,process,rank", "box;java [100];[unknown] 900|box;java [100] rank 3;3 100"),
        ("--by operator,data,kernel", "[no operator];[unknown];[unknown] 900|query;Filter;[unknown];[unknown] 100"),
        ("--where operator=^query$ --where line=:10", "run;a 100"),
        ("--by state,class,label:x --where tid=101", "[unknown];[unknown];[unknown] 100"),
        ("--from 550ms --to 2023-11-14T22:13:20.610Z", "run;a 50|run;b 10"),
    ] {
        let text = fixture.text(&format!("export --format collapsed --metric samples {options}"));
        assert_eq!(text.lines().collect::<Vec<_>>().join("|"), expected, "{options}");
    }
}

#[test]
fn names_break_no_format() {
    let mut fixture = Fixture::new();
    let code = fixture.path(["a;b\nc", "</script><b>&\x01"]);
    fixture.samples("f", 0..1).batch.events[0].code = code;
    fixture.info.command = vec!["</title><b>".into()];
    assert_eq!(fixture.seal("p").text("export --format collapsed"), "a\\x3bb\\x0ac;</script><b>&\\x01 1000000\n");
    let svg = fixture.text("export --format svg");
    assert!(
        svg.contains("<title>&lt;/script&gt;&lt;b&gt;&amp;\\x01 (1.00 ms, 100.0%)</title>") && !svg.contains("<b>"),
        "{svg}"
    );
    assert!(!fixture.text("export --format html").contains("<b>"));
}

#[test]
fn a_flame_graph_has_a_box_as_wide_as_each_share() {
    let svg = Fixture::split().seal("p").text("export --format svg");
    assert!(svg.contains(r#"<title>b (300 ms, 30.0%)</title><rect x="730.00" y="56" width="359.30""#), "{svg}");
}

#[test]
fn collapsed_stacks_read_back_however_they_were_saved() {
    let fixture = Fixture::split();
    let clean = fixture.seal("p").text("export --format collapsed");
    let untidy = format!("\u{feff}# made by hand 1\n\n{}", clean.replace('\n', " \r\n").trim_end());
    let utf16 = |bytes: fn(u16) -> [u8; 2]| untidy.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in
        [clean.clone().into_bytes(), untidy.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        fs::write(fixture.dir().join("stacks"), bytes).unwrap();
        assert_eq!(fixture.text("export stacks --format collapsed"), clean);
    }
    assert_eq!(fixture.failure("report stacks --from 1s").0, 2);
}

#[test]
fn other_files_are_refused_and_odd_lines_are_counted() {
    let fixture = Fixture::new();
    for bytes in [&b"\x7fELF\0\0 1\n"[..], b"{\n  \"count\": 1\n}\n"] {
        fs::write(fixture.dir().join("file"), bytes).unwrap();
        assert!(fixture.failure("report file").1.contains("in no format that ascribe reads"));
    }
    fs::write(fixture.dir().join("file"), "a_[j];b_[k] 2\nno count\na;b -1\na_[i];b 2.0\n").unwrap();
    let report = fixture.json("file");
    assert_eq!([&report["total"], &report["diagnostics"][0]["count"]], [4, 2]);
    assert_eq!([&report["methods"][0]["name"], &report["methods"][0]["kind"]], ["b", "kernel"]);
}

#[test]
fn a_table_nests_its_axes_and_holds_no_formula() {
    let mut fixture = Fixture::split();
    fixture.thread("=cmd()", ascribe_model::Role::Application).samples("@a,\"b\"; -1+1;@a,\"b\"", 0..5).seal("p");
    let table = fixture.text("export --format csv --metric samples --by thread,code --ignore ^(b|work)$");
    let expected = [
        "thread,code,self,total,metric,unit,module,file",
        "main,a,600,600,samples,count,,App.java",
        "'=cmd(),\"'@a,\"\"b\"\"\",5,5,samples,count,,App.java",
        "main,run,0,600,samples,count,,App.java",
        "'=cmd(),' -1+1,0,5,samples,count,,App.java",
    ];
    assert_eq!(table.lines().collect::<Vec<_>>(), expected);
}

fn stacks() -> impl Strategy<Value = Vec<(Vec<String>, i64)>> {
    let name = prop_oneof![4 => "[abc](:[12])?", 1 => "[a-z<é\"\\\\][a-z <>(,😀]{0,6}[a-z)]"];
    prop::collection::vec((prop::collection::vec(name, 1..7), 1..1_i64 << 44), 1..30)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn export_then_import_keeps_totals_and_stacks(
        stacks in stacks(),
        (metric, unit) in prop::sample::select(&[("cpu", Unit::Nanoseconds), ("alloc", Unit::Bytes), ("calls", Unit::Count), ("energy", Unit::Microjoules)]),
        by in prop::sample::select(&["code", "thread,code", "code,process"]),
    ) {
        let (mut fixture, row) = (Fixture::new(), Metric::new(metric, unit));
        fixture.thread("other", ascribe_model::Role::Application);
        for (time, (stack, value)) in (1..).zip(&stacks) {
            let (track, code) = (fixture.batch.tracks[time as usize % 2].id, fixture.path(stack.iter().map(String::as_str)));
            fixture.batch.events.push(Event { time, track, metric: row.id, value: *value, samples: 3, code, ..Event::default() });
        }
        fixture.batch.metrics.push(row);
        let expected = fixture.seal("p").text(&format!("export p --format collapsed --by {by}"));
        for format in ["collapsed", "pprof", "speedscope"] {
            fixture.text(&format!("export p --format {format} --by {by} -o {format}"));
            prop_assert_eq!(&fixture.text(&format!("export {format} --format collapsed")), &expected);
            let report = fixture.json(format);
            prop_assert_eq!(&report["total"], stacks.iter().map(|stack| stack.1).sum::<i64>());
            prop_assert!(format == "collapsed" || report["metric"] == metric && report["unit"] == unit.as_str());
            prop_assert!(format == "collapsed" || metric != "cpu" || report["quality"]["samples"] == 3 * stacks.len());
        }
    }
}
