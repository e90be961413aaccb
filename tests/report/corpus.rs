//! Real files of other profilers, against the totals that independent readers gave.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use ascribe_model::{Attributes, Batch, Event, Id, Role, access};

use crate::fixture::{Fixture, corpus};

/// All the rows of one imported file.
#[derive(Default)]
struct Rows {
    batch: Batch,
    depths: BTreeMap<Id, i64>,
}

impl Rows {
    fn read(path: &Path) -> Result<Self, ascribe_formats::Error> {
        let mut rows = Self::default();
        let mut markers = BTreeSet::new();
        ascribe_formats::import(path, &mut |batch| {
            markers.extend(batch.symbols.iter().filter(|it| it.name.starts_with('[')).map(|it| it.id));
            markers.extend(
                batch.frames.iter().filter(|it| markers.contains(&it.symbol)).map(|it| it.id).collect::<Vec<_>>(),
            );
            for node in &batch.nodes {
                let above = node.parent.map_or(0, |parent| rows.depths[&parent]);
                rows.depths.insert(node.id, above + i64::from(!markers.contains(&node.frame)));
            }
            let all = &mut rows.batch;
            all.metrics.extend(batch.metrics);
            all.tracks.extend(batch.tracks);
            all.attributes.extend(batch.attributes);
            all.events.extend(batch.events);
            all.totals.extend(batch.totals);
            all.diagnostics.extend(batch.diagnostics);
            true
        })?;
        Ok(rows)
    }

    /// The events of the metrics whose name passes `test`.
    fn events(&self, test: impl Fn(&str) -> bool) -> Vec<&Event> {
        let metrics: Vec<_> = self.batch.metrics.iter().filter(|it| test(&it.name)).map(|it| it.id).collect();
        self.batch.events.iter().filter(|event| metrics.contains(&event.metric)).collect()
    }

    fn of(&self, metric: &str) -> Vec<&Event> {
        self.events(|name| name == metric)
    }

    fn having(&self, key: &str, value: &str) -> Vec<&Event> {
        let has = |set: &&Attributes| set.values.get(key).is_some_and(|own| own == value);
        let sets: BTreeSet<_> = self.batch.attributes.iter().filter(has).map(|set| Some(set.id)).collect();
        self.batch.events.iter().filter(|event| sets.contains(&event.attributes)).collect()
    }

    fn total(&self, name: &str) -> i64 {
        self.batch.totals.iter().filter(|total| total.name == name).map(|total| total.value).sum()
    }

    fn warnings(&self, code: &str) -> i64 {
        self.batch.diagnostics.iter().filter(|it| it.code == code).map(|it| it.count).sum()
    }
}

fn value(events: Vec<&Event>) -> i64 {
    events.iter().map(|event| event.value).sum()
}

fn samples(events: Vec<&Event>) -> i64 {
    events.iter().map(|event| event.samples).sum()
}

fn jfr(rows: &Rows, quantity: &str) -> i64 {
    let (event, field) = quantity.split_once(' ').unwrap_or((quantity, ""));
    let events = match event.rsplit('.').next().unwrap() {
        "chunks" | "events" => return rows.total(&format!("jfr:{event}")),
        // Under the name of a later version, there are none.
        _ if rows.total(&format!("jfr:{event}")) == 0 => Vec::new(),
        "ExecutionSample" => rows.events(|name| matches!(name, "cpu" | "samples")),
        "NativeMethodSample" => rows.of("native-samples"),
        _ => rows.having("label:event", event),
    };
    match field {
        "" => samples(events),
        "frames" => events.iter().map(|event| rows.depths[&event.code.unwrap()]).sum(),
        _ => value(events),
    }
}

fn perf(rows: &Rows, quantity: &str) -> i64 {
    let of_event = |event: &str| match event {
        "" => rows.events(|name| name != "latency"),
        "cpu-clock" => rows.of("cpu"),
        event => rows.of(event),
    };
    let level = quantity.strip_prefix("samples at level ").map(|level| level.split(' ').next().unwrap());
    match (quantity.split_once(' ').unwrap_or((quantity, "")), level) {
        (_, Some(level)) => {
            let events = rows.having(access::LEVEL, if level == "LFB/MAB" { "fill buffer" } else { level });
            events.into_iter().filter(|event| rows.of("latency").contains(event)).count() as i64
        }
        (("samples", event), _) => samples(of_event(event)),
        (("period", event), _) => value(of_event(event)),
        (("weight", _), _) => value(rows.of("latency")),
        (("lost", _), _) => rows.warnings("lost"),
        _ => rows.of("latency").iter().filter_map(|event| event.address).collect::<BTreeSet<_>>().len() as i64,
    }
}

fn measure(rows: &Rows, folder: &str, quantity: &str) -> i64 {
    let first_metric = &rows.batch.metrics[0].name;
    match (folder, quantity) {
        ("jfr", _) => jfr(rows, quantity),
        ("perf-data" | "perf-script", _) => perf(rows, quantity),
        ("pprof", "sample records") => rows.of(first_metric).len() as i64,
        ("pprof", "samples/count") => samples(rows.of(first_metric)),
        ("pprof", _) => value(rows.of(quantity.split('/').next().unwrap())),
        ("collapsed", "weight") | ("chrome-trace", "samples") => value(rows.of("samples")),
        ("speedscope", "profiles") => rows.total("speedscope:profiles"),
        ("speedscope", "weight") => value(rows.of("samples")) + value(rows.of("wall")) / 1_000_000_000,
        ("chrome-trace", "events") => rows.total("chrome:events"),
        ("chrome-trace", "spans") => rows.of("span").len() as i64,
        ("chrome-trace", "GPU kernels") => value(rows.of("launches")),
        ("chrome-trace", "GPU kernel microseconds") => value(rows.of("kernel-time")) / 1000,
        _ => panic!("nothing measures the {quantity} of {folder}"),
    }
}

#[test]
fn every_known_total_is_met() {
    let Some(corpus) = corpus() else { return };
    let (table, mut files, mut misses) =
        (fs::read_to_string(corpus.join("EXPECTED.tsv")).unwrap(), BTreeMap::new(), Vec::new());
    for line in table.lines().skip(1) {
        let [file, quantity, expected, ..] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let found = match files.entry(file).or_insert_with(|| Rows::read(&corpus.join(file))) {
            Ok(rows) if file.starts_with("collapsed/") && quantity != "weight" => {
                // A comment has no count either, and is no cause for a warning.
                let text = fs::read_to_string(corpus.join(file)).unwrap();
                (rows.warnings("skipped-line") + text.lines().filter(|it| it.starts_with(['#', '/'])).count() as i64)
                    .to_string()
            }
            Ok(rows) => measure(rows, file.split('/').next().unwrap(), quantity).to_string(),
            Err(error) if quantity == "format version" && error.to_string().contains(&format!("JFR {expected}")) => {
                continue;
            }
            Err(error) => error.to_string(),
        };
        if found != expected {
            misses.push(format!("{file}: {quantity} is {found}, not {expected}"));
        }
    }
    assert!(files.len() > 30 && misses.is_empty(), "{misses:#?}");
}

#[test]
fn the_traps_are_seen_in_a_report() {
    let Some(corpus) = corpus() else { return };
    let fixture = Fixture::new();
    std::os::unix::fs::symlink(&corpus, fixture.dir().join("c")).unwrap();
    for (call, expected) in [
        ("report c/jfr/jdk21-native-samples.jfr", "first jdk.ObjectAllocationSample weighs 3.72 GB"),
        ("report c/jfr/jdk8u292-no-samples.jfr --metric samples", "Nothing was recorded"),
        ("report c/jfr/jdk17-locks-alloc.jfr", "alloc: 21.5 MB"),
        ("report c/jfr/asprof-kafka-cpu.jfr.gz --by role --from 0s", "cpu: 4.78 s"),
        ("report c/perf-data/callgraph.data --metric samples", "samples: 1,768"),
        ("export c/perf-data/pebs-load-latency.data --format collapsed --metric samples --by level", "fill buffer 5\n"),
        ("report c/perf-data/piped-lost-samples.data", "2 lost"),
        (
            "export c/perf-script/one-sample.txt --format collapsed",
            "[unknown];__libc_start_main;main;delta;beta 1001001\n",
        ),
        ("export c/perf-script/rust-mangled.txt --format collapsed", "_start;__libc_start_main;std::rt::lang_start"),
        ("export c/chrome-trace/out-of-order.json --format collapsed", "A 2000\nA;B 2000\nA;B;C 6000\n"),
        (
            "export c/chrome-trace/unclosed-array.json --format collapsed",
            "alpha;beta;gamma 5000\nalpha;beta;epsilon 4000\n",
        ),
        ("export c/speedscope/evented.json --format collapsed", "a;b 5\na;b;c 5\na;b;d 4\n"),
        (
            "export c/chrome-trace/kineto-cuda.json.gz --format collapsed --metric launches --by code,kernel",
            ";cudaLaunchKernel;NVIDIA",
        ),
    ] {
        let text = fixture.text(call);
        assert!(text.contains(expected), "{call}: {text}");
    }
    let rows = Rows::read(&corpus.join("chrome-trace/kineto-cuda.json.gz")).unwrap();
    let role = |event: &Event| rows.batch.tracks.iter().find(|track| track.id == event.track).unwrap().role;
    for (launch, kernel) in rows.of("launches").into_iter().zip(rows.of("kernel-time")) {
        assert_eq!((role(launch), role(kernel), launch.link), (Role::Application, Role::Device, kernel.link));
        assert!(launch.time <= kernel.time && kernel.code.is_some());
    }
}
