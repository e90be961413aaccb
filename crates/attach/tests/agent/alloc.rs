//! Sampled allocation, and the objects that are live at the end.

use std::collections::BTreeMap;

use ascribe_attach::{Config, NoteCode, OBJECT_IDS, Record};

use crate::programs::{JDKS, collectors, java};
use crate::target::{Target, assert_near};

pub fn every(bytes: u64) -> Config {
    Config { alloc_interval: Some(bytes), ..Config::default() }
}

pub fn allocated(target: &Target, wanted: &str) -> u64 {
    let bytes = |(_, record): &(u32, Record)| match record {
        Record::Alloc { class, bytes, .. } if class == wanted => *bytes,
        _ => 0,
    };
    target.records.iter().map(bytes).sum()
}

/// Bytes by class.
pub fn live(target: &Target) -> BTreeMap<&str, u64> {
    let (mut objects, mut live) = (BTreeMap::new(), BTreeMap::new());
    for (_, record) in &target.records {
        match record {
            Record::Alloc { class, object: Some((id, _)), .. } => _ = objects.insert(id, (class.as_str(), 0)),
            Record::Live { object, bytes } => _ = objects.entry(object).and_modify(|known| known.1 = *bytes),
            Record::Freed { object } => _ = objects.remove(object),
            _ => {}
        }
    }
    for (class, bytes) in objects.into_values() {
        *live.entry(class).or_default() += bytes;
    }
    live
}

#[test]
fn weights_are_unbiased_for_every_size() {
    for jdk in &JDKS[1..] {
        let mut target = Target::launch(&mut java(*jdk, "Allocate"), every(64 << 10)).ready();
        let cases: [(&str, &[&str]); 4] = [
            ("small", &["Allocate$Small"]),
            ("medium", &["java.lang.String[][]"]),
            ("large", &["long[]"]),
            ("mixed", &["short[]", "float[]"]),
        ];
        for (command, classes) in cases {
            target.records.clear();
            let truth = target.ask_number(command);
            for class in classes {
                assert_near(allocated(&target, class), truth, 10, &format!("JDK {jdk} {class}"));
            }
        }
        assert_eq!(target.channels[0].lost(), 0);
        target.end_quietly();
    }
}

#[test]
fn live_objects_are_found_at_exit_under_every_collector() {
    for &jdk in &JDKS[1..] {
        for options in collectors(jdk) {
            let mut target = Target::launch(&mut java(jdk, &format!("{options} Allocate")), every(32 << 10)).ready();
            let truth = target.ask_number("keep");
            target.end_quietly();
            let live = live(&target);
            assert_near(live["int[]"], truth, 20, &format!("JDK {jdk} {options}"));
            assert!(!live.contains_key("double[]") && live.get("char[]").is_none_or(|&bytes| bytes < 1 << 20));
            assert_eq!((target.notes(), &target.records.last().unwrap().1), (vec![], &Record::Finished));
        }
    }
}

#[test]
fn more_live_objects_than_ids_keep_their_total() {
    let mut target = Target::launch(&mut java(25, "Allocate"), every(256)).ready();
    let truth = (0..20).map(|_| target.ask_number("keepFew")).sum();
    target.finish();
    let records =
        |wanted: fn(&Record) -> bool| target.records.iter().filter(|(_, record)| wanted(record)).count() as u64;
    assert!(records(|record| matches!(record, Record::Alloc { .. })) > OBJECT_IDS);
    assert_near(live(&target)["int[]"], truth, 10, "thinned");
}

#[test]
fn a_virtual_thread_allocates_with_its_frozen_frames() {
    for jdk in [21, 25] {
        let mut target = Target::launch(&mut java(jdk, "-Xint Burn"), every(64 << 10)).ready();
        target.ask("virtual");
        let has_frozen_frames = |(_, record): &(u32, Record)| match record {
            Record::Alloc { capture, class, .. } => class == "byte[]" && !capture.frozen.is_empty(),
            _ => false,
        };
        target.wait_for(|target| target.records.iter().any(has_frozen_frames));
        target.end_quietly();
    }
}

#[test]
fn jdk_8_says_that_it_cannot() {
    let mut target = Target::launch(&mut java(8, "Allocate"), every(1 << 20)).ready();
    target.finish();
    target.end_quietly();
    assert_eq!(target.notes(), [NoteCode::AllocUnsupported]);
}
