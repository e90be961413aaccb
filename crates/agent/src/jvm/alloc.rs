//! Sampled Java allocation.

use ascribe_wire::{Head, Kind, NoteCode};

use super::jni::{Jni, Object};
use super::jvmti::{Capability, Event, Jvmti};
use super::{callback, live};
use crate::capture;
use crate::random::weight;
use crate::session::Session;

fn interval(session: &Session) -> Option<i32> {
    session.config.alloc_interval.map(|bytes| bytes.try_into().unwrap_or(i32::MAX))
}

pub fn start(jvmti: Jvmti, session: &Session) {
    let Some(interval) = interval(session) else { return };
    if jvmti.add(Capability::SampledObjectAllocEvents).is_none() {
        let message = "allocation is not recorded: it needs JDK 11 or later, and no other agent that samples it";
        return session.note(NoteCode::AllocUnsupported, message);
    }
    jvmti.set_heap_sampling_interval(interval);
    jvmti.switch(Event::SampledObjectAlloc, true);
}

pub fn stop(jvmti: Jvmti, session: &Session) {
    if interval(session).is_some() {
        jvmti.switch(Event::SampledObjectAlloc, false);
        // Only one agent at a time can have it.
        jvmti.relinquish(Capability::SampledObjectAllocEvents);
    }
}

pub extern "C" fn on_sample(jvmti: Jvmti, jni: Jni, _thread: Object, object: Object, class: Object, size: i64) {
    callback(|_, session| {
        let bytes = weight(size as f64, interval(session).filter(|_| session.is_sampling())?.into());
        let class = jvmti.class_name(class)?;
        let id = live::follow(jni, object, bytes);
        let head = Head { kind: Kind::Alloc, value: bytes, detail: id.map_or(u64::MAX, |id| id as u64), text: &class };
        if !capture::here(|snapshot| snapshot.send(session, &head)) {
            live::forget(jni, id?);
        }
        Some(())
    });
}
