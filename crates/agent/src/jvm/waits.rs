//! The lock waits in progress.
//!
//! A thread copies its stack before it blocks. Only when it wakes is it known whether the wait is worth sending.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::{Encoder, Head, Kind, now};

use crate::entry::lock;
use crate::hotspot::jni::{Jni, Object};
use crate::session::Session;
use crate::{capture, random};

/// A wait that goes on is sent in pieces, so that a deadlock shows. Each is twice as long as the last, up to a limit.
const FIRST_PIECE_NS: u64 = 250_000_000;
const LONGEST_PIECE_NS: u64 = 4_000_000_000;
/// Any number of virtual threads can wait at once.
const MEMORY_LIMIT: usize = 64 << 20;

/// By a key that the caller derives from the Java thread, since a virtual thread may wake on another carrier.
static WAITS: [Mutex<BTreeMap<u64, Wait>>; 61] = [const { Mutex::new(BTreeMap::new()) }; 61];
static MEMORY: AtomicUsize = AtomicUsize::new(0);

struct Wait {
    class: String,
    /// A weak reference to the monitor or the blocker.
    lock: Option<Object>,
    capture: Vec<u8>,
    /// The start of what has not been sent.
    since: u64,
    piece: u64,
}

impl Wait {
    fn send_until(&mut self, session: &Session, time: u64) {
        let Some(threshold) = session.setting(|config| config.lock_threshold) else { return };
        let (threshold, duration) = (threshold.as_nanos() as u64, time.saturating_sub(self.since));
        if session.is_sampling() && (duration >= threshold || random::below(threshold) < duration) {
            Encoder::set_capture_time(&mut self.capture, self.since);
            let head = Head { kind: Kind::Lock, value: duration.max(threshold), detail: duration, text: &self.class };
            session.send_with(&head, self.capture.len(), |encoder| encoder.raw(&self.capture));
        }
        self.since = time;
    }

    fn release(self, jni: Jni) {
        if let Some(lock) = self.lock {
            jni.delete_weak(lock);
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        MEMORY.fetch_sub(self.capture.len(), Relaxed);
    }
}

fn shard(key: u64) -> &'static Mutex<BTreeMap<u64, Wait>> {
    &WAITS[key as usize % WAITS.len()]
}

/// The calling thread is about to block on a lock of `class`.
pub fn begin(session: &Session, jni: Jni, key: u64, object: Object, class: String) {
    capture::here(|snapshot| {
        let mut capture = Vec::new();
        if MEMORY.load(Relaxed) > MEMORY_LIMIT || capture.try_reserve_exact(snapshot.size()).is_err() {
            session.control().lost.fetch_add(1, Relaxed);
            return;
        }
        capture.resize(snapshot.size(), 0);
        MEMORY.fetch_add(capture.len(), Relaxed);
        snapshot.write(session, &mut Encoder::new(&mut capture));
        let wait = Wait { class, lock: jni.new_weak(object), capture, since: snapshot.time, piece: FIRST_PIECE_NS };
        let replaced = lock(shard(key)).insert(key, wait);
        if let Some(replaced) = replaced {
            replaced.release(jni);
        }
    });
}

pub fn end(session: &Session, jni: Jni, key: u64) {
    let wait = lock(shard(key)).remove(&key);
    if let Some(mut wait) = wait {
        wait.send_until(session, now());
        wait.release(jni);
    }
}

pub fn are_any() -> bool {
    MEMORY.load(Relaxed) > 0
}

pub fn is_waiting(key: u64) -> bool {
    lock(shard(key)).contains_key(&key)
}

/// A wait in progress, picked at random.
pub struct Picked {
    pub key: u64,
    pub class: String,
    /// A local reference.
    pub lock: Object,
    /// How many waits it stands for.
    pub among: usize,
}

pub fn pick(jni: Jni) -> Option<Picked> {
    let counts = WAITS.each_ref().map(|shard| lock(shard).len());
    let among: usize = counts.iter().sum();
    let mut index = random::below(among as u64) as usize;
    for (shard, count) in WAITS.iter().zip(counts) {
        if index < count {
            let waits = lock(shard);
            let (&key, wait) = waits.iter().nth(index)?;
            return Some(Picked { key, class: wait.class.clone(), lock: jni.new_local(wait.lock?)?, among });
        }
        index -= count;
    }
    None
}

/// Sends what has been waited so far, of all waits or only of those whose next piece is due.
pub fn flush(session: &Session, takes_all: bool) {
    let time = now();
    for shard in &WAITS {
        for wait in lock(shard).values_mut().filter(|wait| takes_all || time >= wait.since + wait.piece) {
            wait.send_until(session, time);
            wait.piece = (wait.piece * 2).min(LONGEST_PIECE_NS);
        }
    }
}

pub fn forget_all(jni: Jni) {
    for shard in &WAITS {
        let waits = std::mem::take(&mut *lock(shard));
        for wait in waits.into_values() {
            wait.release(jni);
        }
    }
}
