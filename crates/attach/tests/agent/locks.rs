//! Waits for monitors and parked locks.

use std::time::Duration;

use ascribe_attach::{Config, Record};

use crate::programs::{JDKS, java};
use crate::target::{Target, assert_near};

const REENTRANT: &str = "java.util.concurrent.locks.ReentrantLock";
const SEMAPHORE: &str = "java.util.concurrent.Semaphore";

pub fn above(microseconds: u64) -> Config {
    Config { lock_threshold: Some(Duration::from_micros(microseconds)), ..Config::default() }
}

fn waited(target: &Target, wanted: &str) -> u64 {
    let weight = |(_, record): &(u32, Record)| match record {
        Record::Lock { class, weight_ns, .. } if class == wanted => *weight_ns,
        _ => 0,
    };
    target.records.iter().map(weight).sum()
}

pub fn check_every_kind_of_lock(target: &mut Target, context: &str) {
    let kinds = [
        ("monitor", "Contend$Gate"),
        ("reentrant", REENTRANT),
        ("readWrite", "java.util.concurrent.locks.ReentrantReadWriteLock"),
        ("stamped", "java.util.concurrent.locks.StampedLock"),
        ("semaphore", SEMAPHORE),
    ];
    for (command, class) in kinds {
        target.records.clear();
        let bounds: Vec<u64> = target.ask(command).split(' ').map(|bound| bound.parse().unwrap()).collect();
        // A thread shows as blocked a moment before the agent hears of it.
        let (waited, expected) = (waited(target, class), bounds[0] / 2..=bounds[1]);
        assert!(expected.contains(&waited), "{context} {command}: {waited} is not in {expected:?}");
    }
}

#[test]
fn every_kind_of_lock_is_recorded_and_idling_is_not() {
    for jdk in JDKS {
        let mut target = Target::launch(&mut java(jdk, "-Xcheck:jni Contend"), above(0)).ready();
        check_every_kind_of_lock(&mut target, &format!("JDK {jdk}"));
        target.records.clear();
        target.ask("reenter");
        assert!(waited(&target, "Contend$Gate") > 0, "JDK {jdk}");
        target.records.clear();
        target.ask("idle");
        let is_idling = |class: &str| class.contains("concurrent") || class.contains("Gate");
        assert!(!target.records.iter().any(|(_, it)| matches!(it, Record::Lock { class, .. } if is_idling(class))));
        target.end_quietly();
    }
}

#[test]
fn virtual_threads_wait_too() {
    for jdk in [21, 25] {
        let mut target = Target::launch(&mut java(jdk, "Contend"), above(0)).ready();
        target.ask("useVirtualThreads");
        check_every_kind_of_lock(&mut target, &format!("JDK {jdk}"));
        target.end_quietly();
    }
}

#[test]
fn sampled_short_waits_keep_their_total() {
    let mut target = Target::launch(&mut java(17, "Contend"), above(500)).ready();
    let truth = target.ask_number("many");
    assert_near(waited(&target, REENTRANT), truth, 25, "short waits");
    assert!(
        target
            .records
            .iter()
            .any(|(_, it)| matches!(it, Record::Lock { duration_ns, weight_ns, .. } if duration_ns < weight_ns))
    );
}

#[test]
fn a_wait_that_never_ends_comes_in_consecutive_pieces() {
    let mut target = Target::launch(&mut java(17, "Contend"), above(0)).ready();
    target.ask("stuck");
    target.wait_for(|target| waited(target, SEMAPHORE) > 0);
    target.end_quietly();
    let piece = |(_, record): &(u32, Record)| match record {
        Record::Lock { capture, class, duration_ns, .. } if class == SEMAPHORE => {
            Some(capture.time..capture.time + duration_ns)
        }
        _ => None,
    };
    let pieces: Vec<_> = target.records.iter().filter_map(piece).collect();
    assert!(pieces.len() >= 2 && pieces.windows(2).all(|pair| pair[0].end == pair[1].start), "{pieces:?}");
}
