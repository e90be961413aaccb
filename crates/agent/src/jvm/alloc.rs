//! Sampled Java allocation.
//!
//! Before JDK 25, the JVM miscounts the bytes in a thread's allocation buffer whenever an object does not fit there, and
//! then picks small objects up to a quarter too often. The error shrinks with the interval. So those JVMs are asked for
//! a short one, and the agent keeps a random part of their picks.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::{Head, Kind, LARGE_ARRAY, NoteCode};

use super::uneven_picks::{self, ThreadCounters};
use super::{large_arrays, live};
use crate::capture;
use crate::hotspot::instance::{Jvm, callback};
use crate::hotspot::jni::{Jni, Object};
use crate::hotspot::jvmti::{Capability, Event, Jvmti};
use crate::random;
use crate::session::Session;

const LONGEST_EVEN_INTERVAL: i32 = 32 << 10;

/// What the JVM was asked for.
static JVM_INTERVAL: AtomicI32 = AtomicI32::new(0);

fn interval(session: &Session) -> Option<i32> {
    session.setting(|config| config.alloc_interval).map(|bytes| bytes.try_into().unwrap_or(i32::MAX))
}

pub fn start(jvm: &Jvm, jvmti: Jvmti, session: &Session) {
    let of_arrays = session.config.variables.then_some(large_arrays::SAMPLING_INTERVAL as i32);
    let wanted = interval(session);
    let Some(interval) = wanted.into_iter().chain(of_arrays).min() else { return };
    if jvmti.add(Capability::SampledObjectAllocEvents).is_none() {
        if wanted.is_none() {
            return;
        }
        // C1's code would take new buffers past the functions that the recorder watches instead.
        jvm.structs.switch_by_default(c"FastTLABRefill", false);
        let message = "allocation is not recorded: it needs JDK 11 or later, and no other agent that samples it";
        return session.note(NoteCode::AllocUnsupported, message);
    }
    let interval = if jvm.structs.version() >= Some(25) { interval } else { interval.min(LONGEST_EVEN_INTERVAL) };
    if of_arrays.is_some() {
        large_arrays::start(jvmti);
    }
    JVM_INTERVAL.store(interval, Relaxed);
    uneven_picks::STARTS.fetch_add(1, Relaxed);
    jvmti.set_heap_sampling_interval(interval);
    jvmti.switch(Event::SampledObjectAlloc, true);
}

pub fn stop(jvmti: Jvmti) {
    if JVM_INTERVAL.load(Relaxed) != 0 {
        jvmti.switch(Event::SampledObjectAlloc, false);
        // Only one agent at a time can have it.
        jvmti.relinquish(Capability::SampledObjectAllocEvents);
    }
}

/// The bytes that a picked object stands for, if it is to be a sample of `-e alloc`.
fn weigh(jvm: &Jvm, session: &Session, jni: Jni, thread: Option<Object>, size: i64) -> Option<u64> {
    let (wanted, asked) = (interval(session)?, JVM_INTERVAL.load(Relaxed));
    let bytes = match ThreadCounters::of(jvm, jni, thread) {
        Some(counters) => counters.weight(jni, size as f64, asked.into()),
        None => random::weight(size as f64, asked.into()),
    };
    if !session.is_sampling() {
        return None;
    }
    if asked >= wanted {
        return Some(bytes);
    }
    (random::distance(wanted as u64) < bytes).then(|| random::weight(bytes as f64, wanted.into()))
}

/// Returns the id under which the object is followed.
fn send_sample(session: &Session, jni: Jni, object: Object, class: &str, bytes: u64) -> Option<usize> {
    let followed = live::follow(session, jni, object, bytes);
    let detail = followed.map_or(u64::MAX, |(id, thinning)| id as u64 | u64::from(thinning) << 32);
    let head = Head { kind: Kind::Alloc, value: bytes, detail, text: class };
    let is_sent = capture::here(|snapshot| snapshot.send(session, &head));
    let (id, _) = followed?;
    if !is_sent {
        live::forget(id);
    }
    is_sent.then_some(id)
}

/// A native thread that is attaching has no `thread` yet: that is what it allocates.
pub extern "C" fn on_sample(jvmti: Jvmti, jni: Jni, thread: Option<Object>, object: Object, class: Object, size: i64) {
    callback(|jvm, session| {
        let mut id = None;
        if let Some(bytes) = weigh(jvm, session, jni, thread, size) {
            id = send_sample(session, jni, object, &jvmti.class_name(class)?, bytes);
        }
        if session.config.variables && size as u64 >= LARGE_ARRAY {
            let id = id.or_else(|| Some(live::follow(session, jni, object, size as u64)?.0))?;
            large_arrays::report(jvmti, session, id);
        }
        Some(())
    });
}
