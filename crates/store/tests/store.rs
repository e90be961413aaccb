//! Profiles are written, cut, damaged and deleted, and read back.

use std::fs;
use std::path::Path;
use std::sync::Barrier;
use std::thread;

use ascribe_model::{
    Attributes, Batch, Diagnostic, Event, Frame, Id, Listing, Metric, Mode, Node, Operator, QueryRun, Region, Role,
    RunInfo, StageRun, StageWork, Status, Symbol, SymbolKind, Total, Track, Unit,
};
use ascribe_store::{Error, Recording, Writer, find, newest};
use tempfile::tempdir;

fn batch(time: i64) -> Batch {
    let symbol = Symbol::new(SymbolKind::Java, "a.B.ç", "lib", "a/B.java");
    let frame = Frame::new(symbol.id, 7, Mode::Inlined);
    let root = Node::new(None, frame.id);
    let leaf = Node::new(Some(root.id), frame.id);
    let (metric, attributes) = (Metric::new("cpu", Unit::Nanoseconds), Attributes::new([("state", "io"), ("a", "")]));
    let bare = Event { time, track: Id(-1), metric: metric.id, value: 5, samples: 1, ..Event::default() };
    let full = Event {
        duration: Some(3),
        code: Some(leaf.id),
        operator: Some(root.id),
        data: Some(Id(1)),
        kernel: Some(Id(2)),
        address: Some(i64::MIN),
        link: Some(Id(3)),
        attributes: Some(attributes.id),
        ..bare
    };
    let (host, process, name) = ("host".into(), "java".into(), "main".into());
    Batch {
        symbols: vec![symbol],
        frames: vec![frame],
        nodes: vec![root, leaf],
        tracks: vec![Track {
            id: Id(-1),
            revision: 2,
            host,
            pid: 3,
            tid: 4,
            process,
            name,
            role: Role::Gc,
            rank: Some(5),
        }],
        metrics: vec![metric],
        attributes: vec![attributes, Attributes::new([])],
        events: vec![bare, full],
        diagnostics: vec![Diagnostic::warning("code", "message")],
        totals: vec![Total::new("total", 9)],
        queries: vec![QueryRun {
            name: "query".into(),
            title: "etl.py:4".into(),
            driver: 7,
            started: 1,
            ended: 2,
            is_running: true,
        }],
        stages: vec![StageRun {
            name: "stage".into(),
            work: StageWork { tasks: 3, spilled: 4, gc: 5, ..StageWork::default() },
            ..StageRun::default()
        }],
        operators: vec![Operator { parent: Some(1), rows: Some(2), fell_back: true, ..Operator::default() }],
        listings: vec![Listing { file: "a.java".into(), text: "{\n}".into() }],
        regions: vec![Region { first: 1, last: 2, expression: "add".into(), ..Region::default() }],
    }
}

fn write(dir: &Path, batches: i64) -> Writer {
    let mut writer = Writer::create(dir, &RunInfo { started: batches, ..RunInfo::default() }).unwrap();
    for time in 0..batches {
        writer.append(&batch(time)).unwrap();
    }
    writer
}

fn read(dir: &Path) -> Result<(Status, Batch), Error> {
    let recording = Recording::open(dir)?.expect("it exists");
    let (status, mut all) = (recording.status, Batch::default());
    for batch in recording {
        let mut batch = batch?;
        all.take_plans(&mut batch);
        all.symbols.extend(batch.symbols);
        all.frames.extend(batch.frames);
        all.nodes.extend(batch.nodes);
        all.tracks.extend(batch.tracks);
        all.metrics.extend(batch.metrics);
        all.attributes.extend(batch.attributes);
        all.events.extend(batch.events);
        all.diagnostics.extend(batch.diagnostics);
        all.totals.extend(batch.totals);
    }
    Ok((status, all))
}

#[test]
fn every_field_survives_the_journal_and_the_seal() {
    let dir = tempdir().unwrap();
    let writer = write(dir.path(), 1);
    assert_eq!(read(dir.path()).unwrap(), (Status::Recording, batch(0)));
    writer.seal().unwrap();
    assert_eq!(read(dir.path()).unwrap(), (Status::Complete, batch(0)));
    assert!(!dir.path().join("journal.arrows").exists());
}

#[test]
fn sealing_drops_repeated_definitions_and_keeps_repeated_amounts() {
    let dir = tempdir().unwrap();
    write(dir.path(), 3).seal().unwrap();
    let (_, all) = read(dir.path()).unwrap();
    assert_eq!((all.nodes, all.events.len(), all.totals.len()), (batch(0).nodes, 6, 3));
}

#[test]
fn a_journal_cut_anywhere_gives_its_whole_batches() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("journal.arrows");
    let mut writer = write(dir.path(), 0);
    let mut ends = vec![path.metadata().unwrap().len()];
    for time in 0..2 {
        writer.append(&batch(time)).unwrap();
        ends.push(path.metadata().unwrap().len());
    }
    drop(writer);
    let file = fs::File::options().write(true).open(&path).unwrap();
    for length in (ends[0]..=ends[2]).rev().step_by(13) {
        file.set_len(length).unwrap();
        let (status, all) = read(dir.path()).unwrap();
        let whole = ends[1..].iter().filter(|&&end| end <= length).count();
        assert_eq!((status, all.events.len()), (Status::Incomplete, 2 * whole), "cut at {length}");
    }
}

#[test]
fn a_damaged_journal_is_an_error_or_reads_no_more_than_was_written() {
    let dir = tempdir().unwrap();
    drop(write(dir.path(), 1));
    let path = dir.path().join("journal.arrows");
    let original = fs::read(&path).unwrap();
    for at in (0..original.len()).step_by(7) {
        let mut damaged = original.clone();
        damaged[at] ^= 0xa5;
        fs::write(&path, damaged).unwrap();
        match read(dir.path()) {
            Ok((_, all)) => assert!(all.events.len() <= 2),
            Err(error) => assert!(matches!(error, Error::Damaged { .. }), "{error}"),
        }
    }
}

#[test]
fn a_damaged_table_is_named() {
    let dir = tempdir().unwrap();
    write(dir.path(), 1).seal().unwrap();
    let path = dir.path().join("events.parquet");
    let mut bytes = fs::read(&path).unwrap();
    bytes[40] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert!(read(dir.path()).unwrap_err().to_string().contains("events.parquet is damaged"));
}

#[test]
fn a_newer_format_is_refused_with_the_fix() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("profile.json"), r#"{"format": 2, "run": 1}"#).unwrap();
    assert!(read(dir.path()).unwrap_err().to_string().contains("install a newer ascribe"));
}

#[test]
fn of_racing_writers_one_wins() {
    let root = tempdir().unwrap();
    let (dir, barrier) = (root.path().join("a/b"), Barrier::new(8));
    let create = || {
        barrier.wait();
        Writer::create(&dir, &RunInfo::default())
    };
    let outcomes: Vec<_> =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(create)).map(|racer| racer.join().unwrap()).into());
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::Exists(_)))).count(), 7);
}

#[test]
fn nothing_is_overwritten_and_discard_removes_only_its_own() {
    let root = tempdir().unwrap();
    let file = root.path().join("file");
    fs::write(&file, "mine").unwrap();
    let refusal = |dir: &Path| Writer::create(dir, &RunInfo::default()).err().unwrap();
    assert!(matches!(refusal(root.path()), Error::Exists(_)));
    assert!(matches!(refusal(&file), Error::Exists(_)));
    assert!(matches!(refusal(&file.join("below")), Error::Unwritable { .. }));
    write(&root.path().join("a/b"), 1).discard();
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(file).unwrap(), "mine");
}

#[test]
fn chunks_read_while_they_are_written_sealed_and_deleted() {
    let root = tempdir().unwrap();
    let chunk = |number: u32| root.path().join(format!("chunk-{number:06}"));
    write(&chunk(0), 2).seal().unwrap();
    thread::scope(|scope| {
        let recorder = scope.spawn(|| {
            for number in 1..30 {
                write(&chunk(number), 2).seal().unwrap();
                if number > 1 {
                    fs::remove_dir_all(chunk(number - 1)).unwrap();
                }
            }
        });
        while !recorder.is_finished() {
            for recording in find(root.path()).unwrap().iter().filter_map(|dir| Recording::open(dir).unwrap()) {
                let status = recording.status;
                let events: usize = recording.map(|batch| batch.unwrap().events.len()).sum();
                assert!(matches!((status, events), (Status::Complete, 4) | (Status::Recording, 0 | 2 | 4)));
            }
        }
    });
}

#[test]
fn folders_nest_and_hidden_ones_are_skipped() {
    let root = tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    for (path, started) in [("old", 1), ("job/rank-0/chunk-1", 2), ("job/rank-1/chunk-1", 0), ("job/.trash", 3)] {
        write(&at(path), started).seal().unwrap();
    }
    std::os::unix::fs::symlink(at("job"), at("job/rank-0/loop")).unwrap();
    assert_eq!(find(&at("job")).unwrap(), [at("job/rank-0/chunk-1"), at("job/rank-1/chunk-1")]);
    assert_eq!(newest(root.path()).unwrap(), at("job"));
    fs::create_dir(at("empty")).unwrap();
    assert!(matches!(find(&at("empty")), Err(Error::NoProfile(_))));
}
