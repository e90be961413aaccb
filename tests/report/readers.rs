//! Exports, read back by their real readers and published schemas. speedscope and the Firefox Profiler read theirs
//! in the browser tests.

use std::process::Command;

use ascribe_model::{Role, metric};

use crate::fixture::{Fixture, in_checkout, sorted, stdout};

fn fixture() -> Fixture {
    let mut fixture = Fixture::split();
    fixture.thread("wäiter \"1\"", Role::Application).samples("run:3;a:10;a:11;<b>", 10..17);
    fixture.span(metric::CPU, "run:3", &[], 2000..2500).seal("p");
    fixture
}

#[test]
fn the_published_schemas_read_the_same_stacks() {
    let fixture = fixture();
    for query in ["", "--by thread,code --metric samples --from 5ms"] {
        let expected = fixture.text(&format!("export p --format collapsed {query}"));
        for format in ["otlp", "perfetto"] {
            fixture.text(&format!("export p --format {format} -o {format} {query}"));
            let mut reader = Command::new(in_checkout(".tools/venv/bin/python"));
            reader.arg(in_checkout("tests/readers/collapse.py")).args([format, format]).current_dir(fixture.dir());
            assert_eq!(sorted(&stdout(reader.output().unwrap())), sorted(&expected), "{format} {query}");
        }
    }
}

#[test]
fn go_tool_pprof_shows_the_same_costs() {
    let fixture = fixture();
    fixture.text("export p --format pprof -o cpu.pb.gz");
    let top = |options: &str| {
        let mut pprof = Command::new(in_checkout(".tools/pprof"));
        pprof.args(["-top", "-nodefraction=0"]).args(options.split(' ')).arg("cpu.pb.gz").current_dir(fixture.dir());
        let output = pprof.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        let text = stdout(output);
        let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|line| {
            let [own, _, _, total, _, ref name @ ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            format!("{} {own} {total}", name.join(" "))
        });
        rows.collect::<Vec<_>>()
    };
    assert_eq!(top("-unit=ms"), ["a 700ms 707ms", "run 500ms 1407ms", "b 300ms 300ms", "<b> 7ms 7ms", "work 0 100ms"]);
    assert_eq!(top("-sample_index=samples -lines")[0], "a App.java:10 500 507");
}
