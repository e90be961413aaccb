//! Other tools' files as people save them, cut them, and mistake them.

use std::fs::{self, File};
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::fixture::Fixture;

const PERF_SCRIPT: &str = "\
pool 1 thread 2 41/42 [003] 17.500000:    2000000 cpu-clock:u:
\tffffffff8100 do_read.isra.0+0x1c ([kernel.kallsyms])
\t        4011 _ZN3app4stepEv+0x8 (inlined)
\t        4011 std::function<void (int)>::operator()+0x8 (/opt/my app (deleted))
\t        7f00 [unknown] (/lib/libc.so.6)

app 41/41 [000] 17.600000:    1000000 cpu-clock:u:
\t        4000 main+0x0 (/opt/app)

app 41/41 [000] 17.700000:         50 page-faults:
\t        4000 main+0x0 (/opt/app)
";
const SPEEDSCOPE: &str = r#"{
"shared": {"frames": [{"name": "a"}, {"name": "b \"]}"}]},
"profiles": [{"type": "evented", "name": "main", "unit": "milliseconds", "startValue": 0, "endValue": 9,
"events": [{"type": "O", "frame": 0, "at": 1}, {"type": "O", "frame": 1, "at": 2.5},
{"type": "C", "frame": 1, "at": 4}, {"type": "C", "frame": 0, "at": 8}]}]}
"#;
const CHROME: &str = r#"{"traceEvents": [
{"ph": "X", "name": "inner", "pid": 1, "tid": "io", "ts": "1700000000000002.5", "dur": 1.25},
{"ph": "X", "name": "outer", "pid": 1, "tid": "io", "ts": 1700000000000000, "dur": 10, "args": "__stripped__"},
{"ph": "X", "name": "later", "pid": 1, "tid": "io", "ts": 1700000000000020, "dur": 1}
]}
"#;

/// A text, its stacks, how much of it a cut keeps, and the stacks of that.
const TEXTS: [(&str, &str, &str, &str); 3] = [
    (
        PERF_SCRIPT,
        "pool 1 thread 2;[libc.so.6];std::function<void (int)>::operator();app::step;do_read 2000000\napp;main 1000000\n",
        "4000 main+0x0 (/o",
        "pool 1 thread 2;[libc.so.6];std::function<void (int)>::operator();app::step;do_read 2000000\n",
    ),
    (
        SPEEDSCOPE,
        "main;a 5500000\nmain;a;b \"]} 1500000\n",
        "\"at\": 4}, {\"ty",
        "main;a 1500000\nmain;a;b \"]} 1500000\n",
    ),
    (CHROME, "io;outer 8750\nio;outer;inner 1250\nio;later 1000\n", "\"lat", "io;outer 8750\nio;outer;inner 1250\n"),
];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The stacks, and what went to standard error.
fn stacks_of(fixture: &Fixture, bytes: &[u8]) -> (String, String) {
    fs::write(fixture.dir().join("file"), bytes).unwrap();
    let output = fixture.command("export file --format collapsed --by thread,code").output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let fixture = Fixture::new();
    for (text, expected, ..) in TEXTS {
        let untidy = format!("\u{feff}# a note 1\n\n{}", text.replace('\n', "  \r\n\r\n# another\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| untidy.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [
            text.into(),
            gzip(text.as_bytes()),
            untidy.clone().into(),
            utf16(u16::to_be_bytes),
            gzip(&utf16(u16::to_le_bytes)),
        ] {
            assert_eq!(stacks_of(&fixture, &bytes), (expected.into(), String::new()));
        }
    }
}

#[test]
fn a_cut_file_gives_what_is_whole_with_a_warning() {
    let fixture = Fixture::new();
    for (text, _, end, expected) in TEXTS {
        let (stacks, warning) = stacks_of(&fixture, &text.as_bytes()[..text.find(end).unwrap() + end.len()]);
        assert!(stacks == expected && warning.contains("is cut short"), "{stacks}{warning}");
    }
    let packed = gzip((0..3000).map(|line| format!("f{line} 1000\n")).collect::<String>().as_bytes());
    let (stacks, warning) = stacks_of(&fixture, &packed[..packed.len() / 2]);
    assert!(
        stacks.lines().count() > 1000
            && stacks.lines().all(|line| line.ends_with(" 1000"))
            && warning.contains("is cut short")
    );
}

#[test]
fn a_chrome_array_may_end_in_a_comma_or_not_at_all() {
    for end in ["", ",\n", ",\n]\n", "]"] {
        let text = format!(r#"[{{"ph": "X", "name": "a", "tid": 1, "ts": 0, "dur": 2}}{end}"#);
        assert_eq!(stacks_of(&Fixture::new(), text.as_bytes()), ("1;a 2000\n".into(), String::new()), "{text}");
    }
}

#[test]
fn perf_script_may_have_any_columns() {
    let fixture = Fixture::new();
    for (text, expected) in [
        ("           app 7 1.000000001:   5 cycles:  4000 main+0x1 (/opt/app)\n", "app;main 5\n"),
        ("app 7 cycles:\n\t4000 main (/opt/app)\n", "app;main 1\n"),
        ("app 7/8 30 cycles:\n\t4000 main\n", "app;main 30\n"),
        (
            "app 7 [001] 2.5: sched:sched_switch: prev_comm=app prev_pid=7\n\t4000 main (/opt/app)\n  app.c:12\n",
            "app;main 1\n",
        ),
        ("app 7\n\t4000 main (/opt/app)\n", "app;main 1\n"),
    ] {
        assert_eq!(stacks_of(&fixture, text.as_bytes()), (expected.into(), String::new()), "{text}");
    }
}

#[test]
fn what_is_not_read_is_named_and_limits_are_stated() {
    let fixture = Fixture::split();
    let deep = format!("{}f 1\n", "f;".repeat(1 << 17));
    let cycle = r#"{"stackFrames": {"1": {"name": "a", "parent": 1}}, "samples": [{"sf": 1}]}"#;
    let bomb = [gzip(b"a 1\n"), gzip(format!("#{}\n", "#".repeat(1 << 20)).as_bytes()).repeat(70)].concat();
    let exported = |format| fixture.command(&format!("export p --format {format}")).output().unwrap().stdout;
    fixture.seal("p");
    for (bytes, expected) in [
        (b"FLR\0\0\0\0\x09 and so on".to_vec(), "JFR 0.9"),
        (b"PK\x03\x04\x14\0\0\0".to_vec(), "is a zip archive"),
        (exported("firefox"), "is a Firefox Profiler file"),
        (exported("perfetto"), "is a Perfetto trace"),
        (b"{\"traceEvents\": [{\"ph\": }]}".to_vec(), "line 1 column 25"),
        (Vec::new(), "file is empty"),
        (deep.into(), "limit of 131072 frames"),
        (cycle.into(), "limit of 131072 frames"),
        (bomb, "limit of 500 times its size"),
    ] {
        let (stacks, error) = stacks_of(&fixture, &bytes);
        assert!(stacks.is_empty() && error.contains(expected), "{expected}: {error}");
    }
    fs::write(fixture.dir().join("file"), CHROME).unwrap();
    File::options().write(true).open(fixture.dir().join("file")).unwrap().set_len(5 << 30).unwrap();
    assert!(fixture.failure("report file").1.contains("limit of 4 GiB"));
}

#[test]
fn a_folder_of_files_reads_as_one_and_a_range_counts_from_its_start() {
    let fixture = Fixture::new();
    fs::create_dir(fixture.dir().join("all")).unwrap();
    for (name, text) in [("a", PERF_SCRIPT), ("b", PERF_SCRIPT), ("notes", "Recorded on Monday.")] {
        fs::write(fixture.dir().join("all").join(name), text).unwrap();
    }
    let report = fixture.json("all --from 50ms");
    assert_eq!([&report["total"], &report["unfiltered"]], [2_000_000, 6_000_000]);
    assert_eq!(report["diagnostics"][0]["code"], "skipped-file");
}
