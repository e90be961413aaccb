//! Follows sampled objects by weak references, and tells which have been collected and which have survived.

use std::sync::{Mutex, OnceLock, TryLockError};

use ascribe_wire::{Head, Kind, NoteCode, OBJECT_IDS, now};

use super::reachable;
use crate::entry::lock;
use crate::exit::STALE;
use crate::hotspot::instance::Jvm;
use crate::hotspot::jni::{Jni, Object};
use crate::session::Session;
use crate::{memory, random};

const LONG_COLLECTION_NS: u64 = 1_000_000_000;

/// Never held during a call of the JVM: that may allocate, or wait for a thread that does, and each sample takes it.
static TABLE: Mutex<Table> = Mutex::new(Table::EMPTY);
/// Held while a walk of the heap uses the table's references. No sample waits for it.
static WALKING: Mutex<()> = Mutex::new(());

struct Entry {
    weak: Object,
    bytes: u64,
    time: u64,
    has_survived: bool,
}

struct Table {
    /// By object id.
    entries: Vec<Option<Entry>>,
    free: Vec<usize>,
    /// The references of objects that are no longer followed. Only a Java thread can delete them.
    dropped: Vec<Object>,
    /// One sampled object in `1 << thinning` is followed.
    thinning: u32,
    /// The objects that were allocated before this have been through a collection.
    collected_until: u64,
    /// The JVM's count of collections that have begun, and when it was last seen.
    collections: Option<(u32, u64)>,
    /// A time before the start of a collection that may not be over yet.
    collecting_since: Option<u64>,
}

fn send_fate(session: &Session, id: usize, live_bytes: Option<u64>) -> bool {
    let kind = if live_bytes.is_some() { Kind::Live } else { Kind::Freed };
    session.send(&Head { kind, value: live_bytes.unwrap_or(0), detail: id as u64, text: "" })
}

impl Table {
    const EMPTY: Table = Table {
        entries: Vec::new(),
        free: Vec::new(),
        dropped: Vec::new(),
        thinning: 0,
        collected_until: 0,
        collections: None,
        collecting_since: None,
    };

    /// An object stays until the recorder can be told.
    fn remove_if(&mut self, session: &Session, mut condition: impl FnMut(&Entry) -> bool) {
        for (id, slot) in self.entries.iter_mut().enumerate() {
            if let Some(entry) = slot.take_if(|entry| condition(entry) && send_fate(session, id, None)) {
                self.dropped.push(entry.weak);
                self.free.push(id);
            }
        }
    }

    fn remove_collected(&mut self, session: &Session) {
        let mut until = self.collected_until;
        self.remove_if(session, |entry| {
            // SAFETY: the table's references are deleted only under its lock.
            let is_collected = unsafe { entry.weak.is_cleared() };
            until = until.max(if is_collected { entry.time } else { 0 });
            is_collected
        });
        self.collected_until = until;
    }

    fn tell_survivors(&mut self, session: &Session, is_new: impl Fn(&Entry) -> bool) {
        for (id, entry) in self.entries.iter_mut().enumerate() {
            if let Some(entry) = entry.as_mut().filter(|entry| is_new(entry)) {
                entry.has_survived = send_fate(session, id, Some(entry.bytes << self.thinning));
            }
        }
    }

    fn make_room(&mut self, session: &Session) {
        if self.free.is_empty() && self.entries.len() < OBJECT_IDS as usize {
            self.free.push(self.entries.len());
            self.entries.push(None);
        } else if self.free.is_empty() && session.control().silence() < STALE {
            self.remove_collected(session);
            if self.free.len() < self.entries.len() / 4 {
                self.thinning += 1;
                self.remove_if(session, |_| random::below(2) == 0);
                self.tell_survivors(session, |_| true);
            }
        }
    }
}

/// Starts to follow `object`, which stands for `bytes`. Returns its id and the thinning, unless it is thinned out.
pub fn follow(session: &Session, jni: Jni, object: Object, bytes: u64) -> Option<(usize, u32)> {
    let weak = jni.new_weak(object)?;
    let mut table = lock(&TABLE);
    table.make_room(session);
    let id = if random::below(1 << table.thinning) == 0 { table.free.pop() } else { None };
    match id {
        Some(id) => table.entries[id] = Some(Entry { weak, bytes, time: now(), has_survived: false }),
        None => table.dropped.push(weak),
    }
    let is_walking = matches!(WALKING.try_lock(), Err(TryLockError::WouldBlock));
    let dropped = if is_walking { Vec::new() } else { std::mem::take(&mut table.dropped) };
    let thinning = table.thinning;
    drop(table);
    for weak in dropped {
        jni.delete_weak(weak);
    }
    Some((id?, thinning))
}

pub fn handle_of(id: usize) -> Option<u64> {
    Some(lock(&TABLE).entries.get(id)?.as_ref()?.weak.raw().addr() as u64)
}

pub fn forget(id: usize) {
    let mut table = lock(&TABLE);
    if let Some(entry) = table.entries.get_mut(id).and_then(Option::take) {
        table.dropped.push(entry.weak);
        table.free.push(id);
    }
}

pub fn forget_all(jni: Jni) {
    let _walking = lock(&WALKING);
    let table = std::mem::replace(&mut *lock(&TABLE), Table::EMPTY);
    for weak in table.entries.into_iter().flatten().map(|entry| entry.weak).chain(table.dropped) {
        jni.delete_weak(weak);
    }
}

/// ZGC counts its young collections too, which clear no weak references.
fn count_collections(jvm: &Jvm) -> Option<u32> {
    static PLACE: OnceLock<Option<usize>> = OnceLock::new();
    let find = || {
        let heap = memory::word(jvm.structs.address(c"Universe", c"_collectedHeap")?)?;
        let place = heap + jvm.structs.offset(c"CollectedHeap", c"_total_collections")?;
        (jvm.structs.is_on(c"UseZGC") != Some(true)).then_some(place)
    };
    memory::half_word((*PLACE.get_or_init(find))?)
}

/// Tells what has become of the objects since the last call.
pub fn sweep(jvm: &Jvm, session: &Session) {
    let mut table = lock(&TABLE);
    if table.entries.is_empty() || session.control().silence() > STALE {
        return;
    }
    // A collection may be under way, so what this sweep learns holds only for the next.
    let until = table.collected_until;
    table.remove_collected(session);
    table.tell_survivors(session, |entry| !entry.has_survived && entry.time < until);
    let latest = count_collections(jvm).map(|count| (count, now()));
    if let (Some((before, seen_at)), Some((count, _))) = (std::mem::replace(&mut table.collections, latest), latest)
        && count != before
    {
        table.collecting_since.get_or_insert(seen_at);
    }
    if let Some(since) = table.collecting_since.take_if(|since| now() > *since + LONG_COLLECTION_NS) {
        table.collected_until = table.collected_until.max(since);
    }
}

/// Settles which of the followed objects are reachable.
pub fn report(jvm: &Jvm, session: &Session, jni: Jni) {
    let _walking = lock(&WALKING);
    let mut table = lock(&TABLE);
    if table.entries.is_empty() || session.control().silence() > STALE {
        return;
    }
    table.remove_collected(session);
    let followed = Vec::from_iter(table.entries.iter().flatten().map(|entry| entry.weak));
    drop(table);
    let Some(is_reachable) = reachable::among(jvm.vm, jni, &followed) else {
        let message = "the heap is too large to walk in time: objects that survived a collection count as live";
        return session.note(NoteCode::LiveApproximate, message);
    };
    let mut table = lock(&TABLE);
    table.remove_if(session, |entry| is_reachable.get(&entry.weak) == Some(&false));
    table.tell_survivors(session, |entry| !entry.has_survived && is_reachable.get(&entry.weak) == Some(&true));
}
