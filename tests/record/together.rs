//! Several sources on one program: their axes nest, and one that distorts another says so.

use std::collections::{BTreeMap, HashMap};

use ascribe_model::marker;
use ascribe_query::{Axis, Detail, Direction, LabelId, Limits, Loader, Query, Recursion, Selection};
use ascribe_store::Recording;

use crate::profile::Profile;
use crate::programs::{build, words};
use crate::run::{Recorder, record, turn};

/// For each source, a metric and two of its axes.
const PAIRS: [(&str, &str, &str); 6] = [
    ("cpu", "thread", "code"),
    ("wall", "state", "tid"),
    ("alloc", "variable", "line"),
    ("first-touch", "storage", "data"),
    ("kernel-time", "kernel", "code"),
    ("transfer-bytes", "waste", "kernel"),
];

/// Numbers each path from a root, so that two trees can be compared without copying their paths.
type PathNumbers = HashMap<(usize, LabelId), usize>;

/// The tree of `--by`, as the report builds it.
#[derive(Default)]
struct Grouped {
    total: i64,
    /// By the number of a path: its depth and its total.
    paths: HashMap<usize, (u32, i64)>,
    /// By the label that paths end in.
    ends: BTreeMap<LabelId, i64>,
}

impl Grouped {
    fn new(selection: &Selection, by: &[Axis], numbers: &mut PathNumbers) -> Self {
        let tree = selection.tree(by, Recursion::Keep);
        let (mut grouped, mut above) = (Self { total: tree.total(), ..Self::default() }, vec![0]);
        for row in &tree.outline(Direction::Down).rows(&selection.profile.labels, Limits::NONE)[1..] {
            above.truncate(row.depth as usize);
            let unused = numbers.len() + 1;
            let path = *numbers.entry((above[above.len() - 1], row.label)).or_insert(unused);
            above.push(path);
            grouped.paths.insert(path, (row.depth, row.total));
            if row.own != 0 {
                *grouped.ends.entry(row.label).or_default() += row.own;
            }
        }
        grouped
    }
}

fn load(profile: &Profile) -> ascribe_query::Profile {
    let mut loader = Loader::new(0, Detail::Events);
    Recording::open(&profile.path).unwrap().unwrap().for_each(|batch| loader.add(batch.unwrap()).unwrap());
    loader.finish().unwrap()
}

/// Checks each ordered pair of the axes on which the metric has a value, and returns those axes.
fn check_every_pair(profile: &ascribe_query::Profile, metric: &str) -> Vec<Axis> {
    let (selection, mut numbers) = (profile.select(&Query::default().with_metric(metric)).unwrap(), PathNumbers::new());
    let mut group = |by: &[Axis]| Grouped::new(&selection, by, &mut numbers);
    let mut flat = Vec::from_iter(profile.axes().into_iter().map(|axis| (group(std::slice::from_ref(&axis)), axis)));
    flat.retain(|(grouped, _)| grouped.ends.keys().any(|&end| profile.labels.get(end).name != marker::UNKNOWN));
    let holds_frames = |axis: &Axis| axis.is_call_stack() || *axis == Axis::Data;
    for (outer, first) in &flat {
        for (inner, second) in flat.iter().filter(|(_, second)| second != first) {
            let (nested, case) = (group(&[first.clone(), second.clone()]), format!("{metric} by {first},{second}"));
            assert_eq!([nested.total, outer.total], [selection.sums().kept; 2], "{case}");
            // Where an inner path starts with a frame that the outer one calls, the two share a row.
            let is_apart = |depth: u32| depth == 1 || !holds_frames(first) || !holds_frames(second);
            let mut levels = outer.paths.iter().filter(|(_, (depth, _))| is_apart(*depth));
            assert!(levels.all(|(path, row)| nested.paths.get(path) == Some(row)), "{case}: the outer levels");
            assert_eq!(nested.ends, inner.ends, "{case}: the inner levels");
        }
    }
    flat.into_iter().map(|(_, axis)| axis).collect()
}

fn check_terminal(profile: &Profile, metric: &str, outer: &str, inner: &str) {
    let roots = |by: &str| {
        let report = profile.json(&format!("--metric {metric} --by {by} --min-share 0 --top 1"));
        let rows = report["tree"].as_array().unwrap();
        let roots = rows.iter().filter(|row| row["depth"] == 0).map(|row| [row["name"].clone(), row["total"].clone()]);
        (Vec::from_iter(roots), rows.len())
    };
    let ((nested, nested_rows), (flat, flat_rows)) = (roots(&format!("{outer},{inner}")), roots(outer));
    assert_eq!(nested, flat, "{metric} by {outer},{inner}");
    assert!(nested_rows > flat_rows, "{metric} by {outer},{inner}");
}

#[test]
fn every_pair_of_axes_nests() {
    let _turn = turn();
    let offload = build("offload", "cc -O2 -g truth/offload.c -lOpenCL");
    let cache = format!("POCL_CACHE_DIR={}/pocl-cache", env!("CARGO_TARGET_TMPDIR"));
    let recorder = Recorder::new("-e cpu,wall,alloc,data,accel --alloc-interval 64k").under(&words(&["env", &cache]));
    let recorded = recorder.run(&words(&[&offload, "--rounds", "5"]));
    for table in ["method (cpu)", "stalled on each variable", "heavy"] {
        assert!(recorded.stderr.contains(table), "no {table} in {}", recorded.stderr);
    }
    assert!(recorded.profile.diagnostic("slowed").is_some() && recorded.profile.diagnostic("distorted").is_none());

    let loaded = load(&recorded.profile);
    let axes = BTreeMap::from_iter(loaded.metrics().into_iter().map(|name| (name, check_every_pair(&loaded, name))));
    for (metric, one, other) in PAIRS {
        assert!([one, other].iter().all(|axis| axes[metric].contains(&axis.parse().unwrap())), "{metric}: {axes:?}");
        check_terminal(&recorded.profile, metric, one, other);
        check_terminal(&recorded.profile, metric, other, one);
    }
}

#[test]
fn counting_calls_warns_of_what_it_distorts() {
    let _turn = turn();
    let warning = |sources: &str| record(sources, &words(&["true"])).profile.diagnostic("distorted");
    assert!(warning("-e cpu,calls,wall").unwrap().starts_with("-e calls distorts cpu, wall: "));
    assert_eq!([warning("-e calls"), warning("-e cpu,wall")], [None, None]);
}
