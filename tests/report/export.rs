//! `ascribe export`, and files of collapsed stacks as profiles.

use std::fs;

use crate::fixture::{Fixture, corpus};

#[test]
fn any_axis_nests_under_any_other() {
    let mut fixture = Fixture::split();
    let operator = fixture.path(["query", "Filter"]);
    fixture.batch.events[..100].iter_mut().for_each(|event| event.operator = operator);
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
    fs::write(fixture.dir().join("file"), "a_[j];b_[k] 2\nno count\na;b -1\na_[i];b 1.6\n").unwrap();
    let report = fixture.json("file");
    assert_eq!([&report["total"], &report["diagnostics"][0]["count"]], [4, 2]);
    assert_eq!([&report["methods"][0]["name"], &report["methods"][0]["kind"]], ["b", "kernel"]);
}

#[test]
fn the_corpus_gives_its_known_totals() {
    let Some(corpus) = corpus() else { return };
    let table = fs::read_to_string(corpus.join("EXPECTED.tsv")).unwrap();
    let rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|row| row[0].starts_with("collapsed/") && row[1] == "weight").collect();
    assert!(!rows.is_empty());
    for row in rows {
        assert_eq!(
            Fixture::new().json(corpus.join(row[0]).to_str().unwrap())["total"].to_string(),
            row[2],
            "{}",
            row[0]
        );
    }
}
