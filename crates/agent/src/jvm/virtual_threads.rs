//! The waits of virtual threads, which no thread of the system's shows, and their way between carriers inside a span.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use ascribe_wire::{Head, Kind, NoteCode, VirtualChange, now};

use crate::entry::lock;
use crate::hotspot::frozen;
use crate::hotspot::instance::Jvm;
use crate::hotspot::jni::{Field, Jni, Object};
use crate::hotspot::jvmti::Jvmti;
use crate::key_set::KeySet;
use crate::session::Session;
use crate::{capture, memory, random};

/// Beyond this many waits in a window of time, a random part is copied, with larger weights.
const WAITS_PER_WINDOW: u64 = 100;
const WINDOW_NS: u64 = 100_000_000;
/// Each takes a track in the profile.
const MOST_IN_SPANS: usize = 4096;

static JDK: OnceLock<Option<Jdk>> = OnceLock::new();
/// The keys of the waits that have been sent.
static PARKED: KeySet = KeySet::new();
/// The current window's number, its waits so far, and those of the window before.
static WINDOW: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
/// How deep each followed thread is in spans, by its key.
static DEPTHS: [Mutex<BTreeMap<u64, u32>>; 31] = [const { Mutex::new(BTreeMap::new()) }; 31];
static IN_SPANS: AtomicUsize = AtomicUsize::new(0);

struct Jdk {
    class: Object,
    id: Field,
    state: Field,
    /// In other states a thread unmounts because it ends, or for a monitor, with its frames already gone.
    leaving_states: Vec<i32>,
}

impl Jdk {
    fn find(jni: Jni) -> Option<Self> {
        let class = jni.class(c"java/lang/VirtualThread")?;
        let states = [c"PARKING", c"TIMED_PARKING", c"YIELDING"];
        Some(Self {
            class: jni.new_global(class)?,
            id: jni.field(jni.class(c"java/lang/Thread")?, c"tid", c"J")?,
            state: jni.field(class, c"state", c"I")?,
            leaving_states: states.into_iter().filter_map(|name| jni.static_int(class, name)).collect(),
        })
    }

    /// None for a platform thread. Looking for the class would initialize it, and so start threads in the program.
    fn of(jvmti: Jvmti, jni: Jni, thread: Object) -> Option<&'static Self> {
        if JDK.get().is_none() && jvmti.class_name(jni.class_of(thread)?)? != "java/lang/VirtualThread" {
            return None;
        }
        JDK.get_or_init(|| jni.with_locals(8, || Self::find(jni)))
            .as_ref()
            .filter(|it| jni.is_instance(thread, it.class))
    }

    fn key(&self, jni: Jni, thread: Object) -> u64 {
        (jni.long_field(thread, self.id) as u64) << 1
    }
}

pub fn is_wanted(jvm: &Jvm, session: &Session) -> bool {
    frozen::has_virtual_threads(jvm) && session.wants(|config| config.parked_threads || !config.spans.is_empty())
}

fn depths(key: u64) -> &'static Mutex<BTreeMap<u64, u32>> {
    &DEPTHS[key as usize % DEPTHS.len()]
}

fn is_in_span(key: u64) -> bool {
    IN_SPANS.load(Relaxed) > 0 && lock(depths(key)).contains_key(&key)
}

fn send(session: &Session, change: VirtualChange, key: u64, time: u64) {
    let head = Head { kind: Kind::Virtual, value: change as u64, detail: key, text: "" };
    session.send_with(&head, 2 * size_of::<u64>(), |encoder| encoder.numbers(&[memory::thread_id() as u64, time]));
}

/// How many waits the next one would stand for.
fn stride() -> u64 {
    let ([window, count, earlier], number) = (&WINDOW, now() / WINDOW_NS);
    let last = window.load(Relaxed);
    if last != number && window.compare_exchange(last, number, Relaxed, Relaxed).is_ok() {
        let ended = count.swap(0, Relaxed);
        earlier.store(if last + 1 == number { ended } else { 0 }, Relaxed);
    }
    count.fetch_add(1, Relaxed).max(earlier.load(Relaxed)) / WAITS_PER_WINDOW + 1
}

fn begin_wait(session: &Session, key: u64) {
    if !session.wants(|config| config.parked_threads) || !session.is_sampling() {
        return;
    }
    let weight = stride();
    if random::below(weight) != 0 {
        return;
    }
    if PARKED.insert(key) {
        let head = Head { kind: Kind::Parked, value: weight, detail: key, text: "" };
        capture::here(|snapshot| snapshot.send(session, &head));
    } else {
        session.control().lost.fetch_add(1, Relaxed);
    }
}

fn end_wait(session: &Session, key: u64) {
    if PARKED.remove(key) {
        send(session, VirtualChange::Resumed, key, now());
    }
}

pub fn unmounting(session: &Session, jvmti: Jvmti, jni: Jni, thread: Object) {
    let Some(jdk) = Jdk::of(jvmti, jni, thread) else { return };
    let key = jdk.key(jni, thread);
    if is_in_span(key) {
        send(session, VirtualChange::Unmounted, key, now());
    }
    if jdk.leaving_states.contains(&jni.int_field(thread, jdk.state)) {
        begin_wait(session, key);
    }
}

pub fn mounted(session: &Session, jvmti: Jvmti, jni: Jni, thread: Object) {
    let Some(key) = Jdk::of(jvmti, jni, thread).map(|jdk| jdk.key(jni, thread)) else { return };
    end_wait(session, key);
    if is_in_span(key) {
        send(session, VirtualChange::Mounted, key, now());
    }
}

/// From JDK 24 on, a virtual thread leaves its carrier for a monitor too.
pub fn at_monitor(session: &Session, jvmti: Jvmti, jni: Jni, thread: Object, begins: bool) {
    let Some(jdk) = JDK.get().and_then(|_| Jdk::of(jvmti, jni, thread)) else { return };
    let key = jdk.key(jni, thread) | 1;
    if begins { begin_wait(session, key) } else { end_wait(session, key) }
}

/// The calling thread's key, if it is a virtual one. A mount has always come before.
pub fn own_key(jvmti: Jvmti, jni: Jni) -> Option<u64> {
    JDK.get()?;
    let thread = jvmti.current_thread()?;
    Some(Jdk::of(jvmti, jni, thread)?.key(jni, thread))
}

pub fn enter_span(session: &Session, key: u64, time: u64) {
    let mut depths = lock(depths(key));
    if let Some(depth) = depths.get_mut(&key) {
        *depth += 1;
    } else if IN_SPANS.load(Relaxed) < MOST_IN_SPANS {
        IN_SPANS.fetch_add(1, Relaxed);
        depths.insert(key, 1);
        send(session, VirtualChange::Entered, key, time);
    } else {
        let message = "over 4,096 virtual threads were inside spans at once: all spans are timed, but --span shows what happened only inside those that were followed";
        session.note(NoteCode::TooManySpans, message);
    }
}

pub fn leave_span(session: &Session, key: u64, time: u64) {
    let mut depths = lock(depths(key));
    match depths.get_mut(&key) {
        Some(1) => {
            depths.remove(&key);
            IN_SPANS.fetch_sub(1, Relaxed);
            send(session, VirtualChange::Left, key, time);
        }
        Some(depth) => *depth -= 1,
        None => {}
    }
}

pub fn forget_all() {
    PARKED.clear();
    for shard in &DEPTHS {
        IN_SPANS.fetch_sub(std::mem::take(&mut *lock(shard)).len(), Relaxed);
    }
}
