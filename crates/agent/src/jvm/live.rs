//! Follows sampled objects by weak references, and finds those that are reachable at the end.
//!
//! It walks the heap instead of forcing a collection, which has no time limit, clears the program's weak references,
//! and never returns once a dying JVM has stopped a concurrent collector.

use std::ffi::c_void;
use std::sync::Mutex;

use ascribe_wire::{Head, Kind, NoteCode, OBJECT_IDS, now};

use super::Jvm;
use super::jni::{Jni, Object};
use super::jvmti::{Capability, Jvmti, visit};
use crate::entry::lock;
use crate::exit::STALE;
use crate::random;
use crate::session::Session;

/// The longest that the walk stops the program.
const WALK_LIMIT_NS: u64 = 1_500_000_000;

const SAMPLED: i64 = 1;
const REACHED: i64 = 2;
/// The tag of `WeakReference`, `PhantomReference` and their subclasses.
const WEAK_CLASS: i64 = 3;

static TABLE: Mutex<Table> = Mutex::new(Table::EMPTY);

struct Entry {
    weak: Object,
    bytes: u64,
    time: u64,
}

struct Table {
    /// By object id.
    entries: Vec<Option<Entry>>,
    free: Vec<usize>,
    /// One sampled object in `1 << thinning` is followed.
    thinning: u32,
    /// When the youngest object that is known to be collected was allocated. Older ones have been through a collection.
    collected_until: u64,
}

impl Table {
    const EMPTY: Table = Table { entries: Vec::new(), free: Vec::new(), thinning: 0, collected_until: 0 };

    fn remove_if(&mut self, jni: Jni, mut condition: impl FnMut(&Entry) -> bool) {
        for (id, slot) in self.entries.iter_mut().enumerate() {
            if let Some(entry) = slot.take_if(|entry| condition(entry)) {
                jni.delete_weak(entry.weak);
                self.free.push(id);
            }
        }
    }

    fn remove_collected(&mut self, jni: Jni) {
        let mut until = self.collected_until;
        self.remove_if(jni, |entry| {
            let is_collected = jni.is_collected(entry.weak);
            until = until.max(if is_collected { entry.time } else { 0 });
            is_collected
        });
        self.collected_until = until;
    }

    fn make_room(&mut self, jni: Jni) {
        if self.free.is_empty() && self.entries.len() < OBJECT_IDS as usize {
            self.free.push(self.entries.len());
            self.entries.push(None);
        } else if self.free.is_empty() {
            self.remove_collected(jni);
            if self.free.len() < self.entries.len() / 4 {
                self.thinning += 1;
                self.remove_if(jni, |_| random::below(2) == 0);
            }
        }
    }
}

/// Starts to follow `object`, which stands for `bytes`. Returns its id, unless it is thinned out.
pub fn follow(jni: Jni, object: Object, bytes: u64) -> Option<usize> {
    let weak = jni.new_weak(object)?;
    let mut table = lock(&TABLE);
    table.make_room(jni);
    if random::below(1 << table.thinning) == 0
        && let Some(id) = table.free.pop()
    {
        table.entries[id] = Some(Entry { weak, bytes, time: now() });
        return Some(id);
    }
    drop(table);
    jni.delete_weak(weak);
    None
}

pub fn forget(jni: Jni, id: usize) {
    let mut table = lock(&TABLE);
    if let Some(entry) = table.entries.get_mut(id).and_then(Option::take) {
        jni.delete_weak(entry.weak);
        table.free.push(id);
    }
}

pub fn forget_all(jni: Jni) {
    let mut table = std::mem::replace(&mut *lock(&TABLE), Table::EMPTY);
    table.remove_if(jni, |_| true);
}

/// Sends a `Live` record for each followed object that is reachable.
pub fn report(jvm: &Jvm, session: &Session, jni: Jni) {
    let mut table = lock(&TABLE);
    if table.entries.is_empty() || session.control().silence() > STALE {
        return;
    }
    table.remove_collected(jni);
    let entries = || table.entries.iter().enumerate().filter_map(|(id, entry)| Some((id, entry.as_ref()?)));
    Jvmti::temporary(jvm.vm, |jvmti| {
        let is_complete = mark_reachable(jvmti, jni, entries().map(|(_, entry)| entry.weak)) == Some(true);
        if !is_complete {
            let message = "the heap is too large to walk in time: objects that survived a collection count as live";
            session.note(NoteCode::LiveApproximate, message);
        }
        for (id, entry) in entries() {
            if !is_complete && entry.time < table.collected_until || jvmti.tag(entry.weak) == REACHED {
                session.send(&Head {
                    kind: Kind::Live,
                    value: entry.bytes << table.thinning,
                    detail: id as u64,
                    text: "",
                });
            }
        }
        Some(())
    });
}

struct Walk {
    deadline: u64,
    references: u64,
    is_complete: bool,
}

/// Tags those of `objects` as `REACHED` that are more than weakly reachable. Returns whether the walk was complete.
fn mark_reachable(jvmti: Jvmti, jni: Jni, objects: impl Iterator<Item = Object>) -> Option<bool> {
    jvmti.add(Capability::TagObjects)?;
    objects.for_each(|object| _ = jvmti.set_tag(object, SAMPLED));
    jni.with_locals(1 << 16, || {
        let weak_classes = [jni.class(c"java/lang/ref/WeakReference")?, jni.class(c"java/lang/ref/PhantomReference")?];
        let classes = jvmti.loaded_classes()?.into_iter();
        let weak = classes.filter(|&class| weak_classes.iter().any(|&weak| jni.is_subclass(class, weak)));
        weak.for_each(|class| _ = jvmti.set_tag(class, WEAK_CLASS));
        Some(())
    });
    let mut walk = Walk { deadline: now() + WALK_LIMIT_NS, references: 0, is_complete: true };
    Some(jvmti.follow_references(on_reference, (&raw mut walk).cast()) && walk.is_complete)
}

extern "C" fn on_reference(
    kind: i32,
    field_index: Option<&i32>,
    _class_tag: i64,
    referrer_class_tag: i64,
    _size: i64,
    tag: &mut i64,
    _referrer_tag: *mut i64,
    _length: i32,
    walk: *mut c_void,
) -> i32 {
    const FIELD: i32 = 2;
    const REFERENT: i32 = 0;

    // SAFETY: `mark_reachable` lends its Walk for the time of the walk, which runs on one thread.
    let walk = unsafe { &mut *walk.cast::<Walk>() };
    walk.references += 1;
    if walk.references % 4096 == 0 && now() > walk.deadline {
        walk.is_complete = false;
        return visit::ABORT;
    }
    if kind == FIELD && referrer_class_tag == WEAK_CLASS && field_index == Some(&REFERENT) {
        return visit::SKIP;
    }
    if *tag == SAMPLED {
        *tag = REACHED;
    }
    visit::FOLLOW
}
