//! Exports, read back by their real readers and published schemas. speedscope and the Firefox Profiler read theirs
//! in the browser tests.

use ascribe_model::{Role, metric};

use crate::fixture::{Fixture, in_checkout, sorted, stdout, with_deadline};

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
            let mut reader = with_deadline(in_checkout(".tools/venv/bin/python"));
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
        let mut pprof = with_deadline(in_checkout(".tools/pprof"));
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

#[test]
fn the_jdks_jfr_reads_the_same_totals() {
    let mut fixture = Fixture::split();
    fixture.thread("wäiter", Role::Application).samples("run:3;a:10", 10..17);
    fixture
        .span(metric::LOCK, "run:3", &[("class", "a.Lock")], 20..50)
        .span(metric::LOCK, "run:4", &[], 60..70)
        .seal("p");
    fixture.text("export p --format jfr -o p.jfr");
    let total = |query: &str| fixture.json(query)["total"].as_i64().unwrap();
    for jdk in [11, 25] {
        let mut jfr = with_deadline(in_checkout(&format!(".tools/jdk{jdk}/bin/jfr")));
        let text = stdout(jfr.args(["print", "--json", "p.jfr"]).current_dir(fixture.dir()).output().unwrap());
        let recording: serde_json::Value = serde_json::from_str(&text).unwrap();
        let events = recording["recording"]["events"].as_array().unwrap();
        let of = |kind: &'static str| events.iter().filter(move |it| it["type"] == kind).map(|it| &it["values"]);
        assert_eq!(of("jdk.ExecutionSample").count() as i64, total("p --metric samples"));
        let waiter = of("jdk.ExecutionSample").find(|it| it["sampledThread"]["javaName"] == "wäiter").unwrap();
        let leaf = &waiter["stackTrace"]["frames"][0];
        assert_eq!((&leaf["method"]["name"], &leaf["lineNumber"]), (&"a".into(), &10.into()));
        let waits: Vec<_> = of("jdk.JavaMonitorEnter").map(|it| it["duration"].as_str().unwrap()).collect();
        assert_eq!(waits, ["PT0.03S", "PT0.01S"]);
    }
    for metric in ["cpu", "lock"] {
        assert_eq!(total(&format!("p.jfr --metric {metric}")), total(&format!("p --metric {metric}")), "{metric}");
    }
}
