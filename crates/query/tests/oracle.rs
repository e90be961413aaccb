//! Random profiles, against answers that are worked out stack by stack.

use std::collections::BTreeMap;

use ascribe_model::{
    Batch, Event, Frame, Id, Metric, Mode, Node, Role, RunInfo, Status, Symbol, SymbolKind, Track, Unit,
};
use ascribe_query::timeline::Buckets;
use ascribe_query::{Axis, Detail, Direction, Limits, Loader, Outline, Profile, Query, QueryText, Recursion, Window};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
struct Sample {
    thread: i64,
    /// Names and lines.
    stack: Vec<(char, u32)>,
    time: i64,
    duration: i64,
    value: i64,
}

type Paths = BTreeMap<String, i64>;

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let stack = vec((proptest::char::range('a', 'c'), 0..3u32), 1..9);
    let value = prop_oneof![Just(7), 1..1000i64, (1 << 40)..(1i64 << 41)];
    let sample = (1..4i64, stack, 1..100i64, prop_oneof![Just(0), 1..50i64], value);
    vec(
        sample.prop_map(|(thread, stack, time, duration, value)| Sample { thread, stack, time, duration, value }),
        1..40,
    )
}

fn load(samples: &[Sample], detail: Detail) -> Profile {
    let mut batch = Batch { metrics: vec![Metric::new("cpu", Unit::Nanoseconds)], ..Batch::default() };
    for &Sample { thread, ref stack, time, duration, value } in samples {
        let mut code = None;
        for &(name, line) in stack {
            let symbol = Symbol::new(SymbolKind::Java, name, "", "");
            let frame = Frame::new(symbol.id, line, Mode::Plain);
            batch.symbols.push(symbol);
            batch.frames.push(frame);
            batch.nodes.push(Node::new(code, frame.id));
            code = batch.nodes.last().map(|node| node.id);
        }
        let ((host, process), name, role) = (Default::default(), thread.to_string(), Role::Application);
        batch.tracks.push(Track {
            id: Id(thread),
            revision: 0,
            host,
            pid: 1,
            tid: thread,
            process,
            name,
            role,
            rank: None,
        });
        let (track, metric) = (Id(thread), batch.metrics[0].id);
        batch.events.push(Event { time, duration: Some(duration), track, metric, value, code, ..Event::default() });
    }
    // Within a batch, a child may come before its parent.
    batch.nodes.reverse();
    let mut loader = Loader::new(0, detail);
    loader.begin(RunInfo::default(), Status::Complete);
    loader.add(batch).unwrap();
    loader.finish().unwrap()
}

fn names(sample: &Sample) -> String {
    sample.stack.iter().map(|frame| frame.0).collect()
}

fn expected(samples: &[Sample], path: impl Fn(&Sample) -> Option<String>) -> Paths {
    let mut paths = Paths::new();
    for sample in samples {
        if let Some(path) = path(sample) {
            *paths.entry(path).or_default() += sample.value;
        }
    }
    paths
}

fn paths(profile: &Profile, outline: Outline) -> Paths {
    let (mut path, mut paths) = (String::new(), Paths::new());
    for row in outline.rows(&profile.labels, Limits::NONE).into_iter().skip(1) {
        path.truncate(row.depth as usize - 1);
        path += profile.labels.get(row.label).name;
        assert!(row.own == 0 || paths.insert(path.clone(), row.own).is_none(), "{path} is not merged");
    }
    paths
}

fn between(from: i64, to: i64) -> Query {
    Query::parse(QueryText { from: Some(format!("{from}ns")), to: Some(format!("{to}ns")), ..QueryText::default() })
        .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn trees_hold_each_path_once(samples in samples()) {
        let profile = load(&samples, Detail::Events);
        let selection = profile.select(&Query::default()).unwrap();
        let down = |by: &[Axis]| paths(&profile, selection.tree(by, Recursion::Keep).outline(Direction::Down));
        prop_assert_eq!(down(&[Axis::Code]), expected(&samples, |s| Some(names(s))));
        prop_assert_eq!(down(&[Axis::Thread, Axis::Code]), expected(&samples, |s| Some(format!("{}{}", s.thread, names(s)))));
        prop_assert_eq!(down(&[Axis::Code, Axis::Thread]), expected(&samples, |s| Some(format!("{}{}", names(s), s.thread))));
    }

    #[test]
    fn inverted_trees_callers_and_callees(samples in samples()) {
        let profile = load(&samples, Detail::Events);
        let tree = profile.select(&Query::default()).unwrap().tree(&[Axis::Code], Recursion::Keep);
        let reversed = |text: &str| text.chars().rev().collect();
        let around = |direction| paths(&profile, tree.outline_around(direction, profile.labels.test(|label| label.name == "b")));
        prop_assert_eq!(paths(&profile, tree.outline(Direction::Up)), expected(&samples, |s| Some(reversed(&names(s)))));
        prop_assert_eq!(around(Direction::Down), expected(&samples, |s| Some(names(s)[names(s).find('b')?..].into())));
        prop_assert_eq!(around(Direction::Up), expected(&samples, |s| Some(reversed(&names(s)[..=names(s).find('b')?]))));
    }

    #[test]
    fn recursion_counts_once_and_folding_changes_no_cost(samples in samples()) {
        let profile = load(&samples, Detail::Events);
        let tree = |recursion| profile.select(&Query::default()).unwrap().tree(&[Axis::Code], recursion);
        let costs = tree(Recursion::Keep).costs(&profile.labels);
        for &(label, cost) in &costs {
            let name = profile.labels.get(label).name;
            let sum = |test: fn(&str, &str) -> bool| samples.iter().filter(|s| test(&names(s), name)).map(|s| s.value).sum();
            prop_assert_eq!((cost.own, cost.total), (sum(|all, name| all.ends_with(name)), sum(|all, name| all.contains(name))));
        }
        prop_assert_eq!(tree(Recursion::Fold).costs(&profile.labels), costs);
        let folded = paths(&profile, tree(Recursion::Fold).outline(Direction::Down));
        prop_assert!(folded.keys().all(|path| ["aa", "abab", "abcabc"].iter().all(|cycle| !path.contains(cycle))));
    }

    #[test]
    fn ranges_and_buckets_add_up_however_the_profile_was_loaded(samples in samples(), cut in 1..150i64, buckets in 1..20usize) {
        let (profile, whole) = (load(&samples, Detail::Events), samples.iter().map(|s| s.value).sum::<i64>());
        let mut sum = 0;
        for query in [between(0, cut), between(cut, 200)] {
            let (selection, summed) = (profile.select(&query).unwrap(), load(&samples, Detail::Sums(query.window(ascribe_query::Window { from: 0, to: 0 }).unwrap())));
            let down = |profile: &Profile| {
                paths(profile, profile.select(&query).unwrap().tree(&[Axis::Code], Recursion::Keep).outline(Direction::Down))
            };
            prop_assert_eq!(down(&summed), down(&profile));
            prop_assert_eq!(summed.select(&query).unwrap().sums(), selection.sums());
            let lanes = selection.categories(Buckets::new(Window { from: 0, to: 150 }, buckets));
            prop_assert_eq!(lanes.iter().flat_map(|lane| &lane.values).sum::<i64>(), selection.sums().kept);
            sum += selection.sums().kept;
        }
        prop_assert_eq!(sum, whole);
    }
}

#[test]
fn a_profile_of_several_shards_gives_the_same_answers() {
    let stack =
        |number: u32| (0..11).map(|digit| (char::from(b'a' + (number / 3u32.pow(digit) % 3) as u8), 0)).collect();
    let sample =
        |number| Sample { thread: 1, stack: stack(number), time: (1 + number % 100).into(), duration: 0, value: 7 };
    let samples: Vec<_> = (0..40_000).map(sample).collect();
    let profile = load(&samples, Detail::Events);
    let selection = profile.select(&between(0, 51)).unwrap();
    let found = paths(&profile, selection.tree(&[Axis::Code], Recursion::Keep).outline(Direction::Down));
    assert!(found == expected(&samples, |sample| (sample.time < 51).then(|| names(sample))));
    assert_eq!(selection.sums().kept, 20_000 * 7);
}
