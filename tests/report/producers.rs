//! Files as their main producers really write them.

use std::fs;

use crate::fixture::{Fixture, sorted};

/// The stacks, and what went to standard error.
fn read(text: impl AsRef<[u8]>, query: &str) -> (String, String) {
    let fixture = Fixture::new();
    fs::write(fixture.dir().join("file"), text).unwrap();
    let output = fixture.command(&format!("export file --format collapsed {query}")).output().unwrap();
    (sorted(&String::from_utf8(output.stdout).unwrap()).join(", "), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_reads(text: &str, query: &str, expected: &str) {
    assert_eq!(read(text, query), (expected.into(), String::new()));
}

#[test]
fn collapsed_values_may_be_fractions_exponents_or_two_counts() {
    assert_reads("a 0.4\na;b 0.25\n", "--metric thousandths", "a 400, a;b 250");
    assert_reads("a 1.5e+06\nb 2.0\nc 9007199254740993\n", "--metric samples", "a 1500000, b 2, c 9007199254740993");
    assert_reads("worker 1 5\nmain 7\n", "", "main 7, worker 1 5");
    let difference = "a;b 10 30\na;c 5 0\n";
    assert_eq!([read(difference, "").0, read(difference, "--metric before").0], ["a;b 30", "a;b 10, a;c 5"]);
    assert!(read(difference, "").1.contains("two counts"));
}

#[test]
fn a_warning_names_the_line_that_could_not_be_read() {
    let (stacks, warning) = read(b"a 1\ncaf\xe9 2\n", "");
    assert!(stacks == "a 1, caf\u{fffd} 2" && warning.contains("not UTF-8, first in line 2"), "{stacks} {warning}");
    assert!(read(b"[\n\n{\"ph\":\"X\",\"name\":\"\xff\",\"ts\":1,\"dur\":1}]", "").1.contains("first in line 3"));
    assert!(read("a 1\nb 2\nc 0,4\n", "").1.contains("first line 3"));
}

#[test]
fn speedscope_may_quote_its_numbers_and_end_stacks_in_a_pseudo_frame() {
    let frames = r#""shared": {"frames": [{"name": "Main"}, {"name": "Total", "line": "3"}, {"name": "CPU_TIME"}]}"#;
    let sampled = r#""type": "sampled", "samples": [[0.0, "1", 2], [0]], "weights": ["3", 1.0]"#;
    let events = [("O", 0, 0), ("O", 1, 1), ("O", 2, 1), ("C", 2, 4), ("C", 1, 4), ("C", 0, 4)];
    let events = events.map(|(kind, frame, at)| format!(r#"{{"type": "{kind}", "frame": "{frame}", "at": "{at}"}}"#));
    for body in [sampled.into(), format!(r#""type": "evented", "events": [{}]"#, events.join(","))] {
        let text = format!(
            r#"{{{frames}, "profiles": [{{"unit": "nanoseconds", "startValue": "0", "endValue": "4", {body}}}]}}"#
        );
        assert_reads(&text, "", "Main 1, Main;Total 3");
    }
}

#[test]
fn two_functions_of_one_name_stay_apart() {
    let fixture = Fixture::new();
    let frames =
        ["a/util.py", "b/util.py", "b/../a/./util.py"].map(|file| format!(r#"{{"name": "load", "file": "{file}"}}"#));
    let profile = r#"{"unit": "none", "startValue": 0, "samples": [[0], [1], [2]], "weights": [4, 2, 1]}"#;
    fs::write(
        fixture.dir().join("file"),
        format!(r#"{{"shared": {{"frames": [{}]}}, "profiles": [{profile}]}}"#, frames.join(",")),
    )
    .unwrap();
    let report: serde_json::Value = serde_json::from_str(&fixture.text("report file --json")).unwrap();
    let rows: Vec<_> =
        report["methods"].as_array().unwrap().iter().map(|it| format!("{} {}", it["file"], it["self"])).collect();
    assert_eq!(rows, [r#""a/util.py" 5"#, r#""b/util.py" 2"#]);
}

#[test]
fn javascript_is_read_from_a_cpuprofile_and_from_a_trace() {
    let node = |id: u32, name: &str, link: &str| {
        format!(r#"{{"id": {id}, "callFrame": {{"functionName": "{name}", "lineNumber": 6}}{link}}}"#)
    };
    let nodes = [
        node(1, "(root)", r#", "children": [2, 4]"#),
        node(2, "", r#", "children": [3]"#),
        node(3, "sort", ""),
        node(4, "(idle)", ""),
    ];
    // The third sample was taken before the second.
    let times = r#""samples": [3, 4, 2, 3], "timeDeltas": [10, 50, -20, 30]"#;
    let expected = "(anonymous in line 7) 20000, (anonymous in line 7);sort 35000";
    assert_reads(
        &format!(r#"{{"nodes": [{}], "startTime": 100, "endTime": 175, {times}}}"#, nodes.join(",")),
        "",
        expected,
    );

    let event = |name: &str, tid: u32, data: String| {
        format!(r#"{{"ph": "P", "name": "{name}", "id": "0x1", "pid": 1, "tid": {tid}, "args": {{"data": {data}}}}}"#)
    };
    let chunk = |nodes: &[String], samples: &str| {
        event(
            "ProfileChunk",
            9,
            format!(
                r#"{{"cpuProfile": {{"nodes": [{}], "samples": {samples}}}, "timeDeltas": [10, 10]}}"#,
                nodes.join(",")
            ),
        )
    };
    let events = [
        event("Profile", 5, r#"{"startTime": 100}"#.into()),
        chunk(&[node(1, "(root)", ""), node(2, "click", r#", "parent": 1"#)], "[2, 2]"),
        chunk(&[node(3, "sort", r#", "parent": 2"#)], "[3, 2]"),
    ];
    assert_reads(&format!("[{}]", events.join(",")), "--by thread,code", "5;click 30000, 5;click;sort 10000");
}

#[test]
fn clangs_totals_are_not_counted_beside_its_spans() {
    let trace = r#"{"traceEvents": [{"ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 9, "name": "Frontend"},
        {"ph": "X", "pid": 1, "tid": 2, "ts": 0, "dur": 9, "name": "Total Frontend", "args": {"count": 1, "avg ms": 0}}]}"#;
    assert_reads(trace, "", "Frontend 9000");
}

#[test]
fn deferred_call_chains_join_their_samples() {
    let sample = |time: u32, cookie: &str| {
        format!(
            "app 7 1.00{time}: 5 cycles:\n\tffffffff81 sys_read+0x1 ([kernel.kallsyms])\n\t{cookie} (cookie) ([unknown])\n\n"
        )
    };
    let chain =
        "app 7 1.009: DEFERRED CALLCHAIN [cookie: b06]\n\t7f10 read+0x7 (/lib/libc.so.6)\n\t4000 main+0x1 (/app)\n\n";
    let text = [sample(1, "b06"), sample(2, "b06"), chain.into(), sample(3, "b07")].concat();
    assert_reads(&text, "", "[truncated];sys_read 5, main;read;sys_read 10");

    // The same as a piped perf.data, whose samples have a thread and a chain.
    let record = |kind: u32, misc: u16, words: &[u64]| {
        let head = [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &(8 + 8 * words.len() as u16).to_le_bytes()].concat();
        [head, words.iter().flat_map(|word| word.to_le_bytes()).collect()].concat()
    };
    let (kernel, deferred, cookie) = (-128_i64 as u64, -640_i64 as u64, 0xb06);
    let file = [
        [&b"PERFILE2"[..], &16_u64.to_le_bytes()].concat(),
        record(64, 0, &[64 << 32, 0, 5, 0b10_0010, 0, 0, 0, 0, 1]),
        record(9, 1, &[7 << 32 | 7, 4, kernel, u64::MAX << 32, deferred, cookie]),
        record(22, 2, &[cookie, 2, 0x7f10, 0x4000]),
    ];
    assert_eq!(read(file.concat(), "").0, "[unknown];[unknown];[kernel function] 5");
}
