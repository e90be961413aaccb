//! A report on ten times the events takes no more memory. The allocator counts for the whole process, so this file has
//! one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_model::{
    Attributes, Batch, Diagnostic, Event, Id, Metric, Mode, Node, Role, Symbol, SymbolKind, Track, Unit, access, metric,
};
use ascribe_query::{Detail, Loader, Profile, Query, Window};
use ascribe_report::{Options, Report};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: Every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: The caller keeps the contract of this same method.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: As in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

const US: i64 = 1000;
/// Enough to fill every buffer.
const ROUNDS: i64 = 20_000;
const THREAD: Id = Id(1);
const QUEUE: Id = Id(2);
const STACKS: i64 = 4;

/// Each has one event of each of its metrics in a round, with its track, its offset and its duration.
type Source = (&'static str, &'static [(&'static str, Id, i64, i64)]);

const SOURCES: [Source; 8] = [
    ("cpu", &[(metric::CPU, THREAD, 0, 0), (metric::PAUSE, THREAD, 0, 9)]),
    ("wall", &[(metric::WALL, THREAD, 0, 90), (metric::LOCK, THREAD, 0, 9)]),
    ("alloc", &[(metric::ALLOC, THREAD, 0, 0), (metric::LIVE, THREAD, 0, 0)]),
    ("data", &[(metric::MEMORY, THREAD, 0, 0), (metric::FIRST_TOUCH, THREAD, 0, 0)]),
    ("calls", &[(metric::CALLS, THREAD, 0, 0), (metric::ROWS, THREAD, 0, 0)]),
    ("spark", &[(metric::CPU, THREAD, 0, 0)]),
    ("span", &[(metric::SPAN, THREAD, 0, 50)]),
    (
        "accel",
        &[
            (metric::LAUNCHES, THREAD, 0, 0),
            (metric::QUEUE_TIME, QUEUE, 0, 10),
            (metric::KERNEL_TIME, QUEUE, 10, 5),
            (metric::DEVICE_WAIT, THREAD, 2, 30),
            (metric::CPU, THREAD, 50, 0),
            (metric::DEVICE_ALLOC, THREAD, 60, 0),
            (metric::ENERGY, QUEUE, 0, 90),
        ],
    ),
];

fn record(loader: &mut Loader, (source, metrics): Source, rounds: i64) {
    let mut batch = Batch::default();
    for (id, role) in [(THREAD, Role::Application), (QUEUE, Role::Device)] {
        let (host, process, name) = Default::default();
        batch.tracks.push(Track { id, revision: 0, host, pid: 1, tid: id.0, process, name, role, rank: None });
    }
    for index in 0..STACKS {
        let frame = batch.define(Symbol::new(SymbolKind::Native, format!("f{index}"), "", ""), 1, Mode::Plain);
        batch.nodes.push(Node::new(None, frame));
    }
    batch.metrics.extend(metrics.iter().map(|&(name, ..)| Metric::new(name, Unit::Nanoseconds)));
    let (nodes, defined) = (batch.nodes.clone(), batch.metrics.clone());
    // A device needs short gaps for some findings, and long ones for others.
    let step = if source == "accel" { 100 * US } else { 50_000 * US };
    for round in 0..rounds {
        let node = Some(nodes[(round % STACKS) as usize].id);
        let attributes = match source {
            "spark" => Attributes::new([(Attributes::TASK, &*(round / 50).to_string())]),
            "data" => Attributes::new([(access::STORAGE, "heap"), (access::PART, &*(round % 64).to_string())]),
            _ => Attributes::new([(Attributes::SPAN, "request"), (Attributes::CLASS, "Gate")]),
        };
        for (&(_, track, offset, duration), metric) in metrics.iter().zip(&defined) {
            let duration = duration * (US + round * 7919 % 97);
            batch.events.push(Event {
                time: US + round * step + round / STACKS * 2000 * US + offset * US,
                duration: Some(duration),
                track,
                metric: metric.id,
                value: if duration > 0 { duration } else { 1 },
                samples: 1,
                code: node,
                operator: node.filter(|_| matches!(source, "spark" | "calls")),
                data: node.filter(|_| source == "data"),
                kernel: node.filter(|_| source == "accel"),
                address: Some(round),
                link: Some(Id(round)),
                attributes: Some(attributes.id),
            });
        }
        batch.attributes.push(attributes);
        if round % 100 == 99 {
            batch.diagnostics.push(Diagnostic::warning("lost", "Samples were lost."));
            loader.add(std::mem::take(&mut batch)).unwrap();
        }
    }
}

fn load(detail: Detail, fill: impl FnOnce(&mut Loader)) -> Profile {
    let mut loader = Loader::new(0, detail);
    if detail != Detail::Events {
        loader = loader.only_for(&Query::default(), 1);
    }
    fill(&mut loader);
    loader.finish().unwrap()
}

fn report(profile: &Profile) -> serde_json::Value {
    let (query, options) = (Query::default(), Options { top: usize::MAX, min_share: None, callers: None });
    serde_json::to_value(Report::new(profile, &query, &options).unwrap()).unwrap()
}

/// Returns the report on the smaller profile.
fn assert_is_flat(name: &str, fill: impl Fn(&mut Loader, i64)) -> serde_json::Value {
    let [(small, report), (large, _)] = [ROUNDS, 10 * ROUNDS].map(|rounds| {
        let before = LIVE.load(Relaxed);
        PEAK.store(before, Relaxed);
        let report = report(&load(Detail::Sums(Window::ALL), |loader| fill(loader, rounds)));
        (PEAK.load(Relaxed) - before, report)
    });
    println!("{name}: {small} bytes, and {large} for ten times the events");
    // A byte for each added round, where an event takes sixteen or more.
    assert!(large <= small + 9 * ROUNDS as usize, "{name}");
    report
}

#[test]
fn ten_times_the_events_take_no_more_memory() {
    for source in SOURCES {
        let summed = assert_is_flat(source.0, |loader, rounds| record(loader, source, rounds));
        assert_eq!(summed, report(&load(Detail::Events, |loader| record(loader, source, ROUNDS))), "{}", source.0);
        if source.0 == "accel" {
            let rules = Vec::from_iter(summed["findings"].as_array().unwrap().iter().map(|it| &it["rule"]));
            assert_eq!(rules, ["wait-after-launch", "idle-device", "launch-bound"]);
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let file = |rounds: i64| folder.path().join(rounds.to_string());
    // Even the smaller file is longer than the start that tells its format.
    let line = format!("main;{} 1\n", "f".repeat(250));
    for rounds in [ROUNDS, 10 * ROUNDS] {
        std::fs::write(file(rounds), line.repeat(rounds as usize)).unwrap();
    }
    assert_is_flat("collapsed", |loader, rounds| {
        ascribe_formats::import(&file(rounds), &mut |batch| loader.add(batch).is_ok()).unwrap();
    });
}
