//! The JVM's events about waiting threads, which locks and virtual threads share.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{locks, virtual_threads};
use crate::hotspot::instance::{Jvm, callback};
use crate::hotspot::jni::{Jni, Object};
use crate::hotspot::jvmti::{Capability, Event, Jvmti};
use crate::session::Session;

static FOLLOWS_VIRTUAL: AtomicBool = AtomicBool::new(false);
static FOLLOWS_VIRTUAL_AT_MONITORS: AtomicBool = AtomicBool::new(false);

pub fn callbacks() -> [(Event, *const ()); 4] {
    [
        (Event::MonitorContendedEnter, on_contended_enter as *const ()),
        (Event::MonitorContendedEntered, on_contended_entered as *const ()),
        (Event::MonitorWait, on_wait as *const ()),
        (Event::MonitorWaited, on_waited as *const ()),
    ]
}

/// Has the JVM send just the events that a session needs, or none.
pub fn switch(jvm: &Jvm, jvmti: Jvmti, session: Option<&Session>) {
    let has_locks = session.is_some_and(locks::is_wanted);
    let has_virtual = session.is_some_and(|session| virtual_threads::is_wanted(jvm, session));
    let has_parked = session.is_some_and(|session| session.wants(|config| config.parked_threads));
    let at_monitors = has_parked
        && jvm.structs.version() >= Some(24)
        && has_virtual
        && jvmti.add(Capability::MonitorEvents).is_some();
    FOLLOWS_VIRTUAL.store(has_virtual, Relaxed);
    FOLLOWS_VIRTUAL_AT_MONITORS.store(at_monitors, Relaxed);
    // A virtual thread parks by unmounting. Before JDK 21 these calls fail, and there is nothing to miss.
    if (has_locks || has_virtual) && jvmti.add(Capability::VirtualThreads).is_some() {
        jvmti.set_extension_callback(Event::VirtualThreadUnmount, on_unmount as *const ());
        jvmti.set_extension_callback(Event::VirtualThreadMount, on_mount as *const ());
    }
    for (events, is_on) in [
        ([Event::VirtualThreadMount, Event::VirtualThreadUnmount], has_locks || has_virtual),
        ([Event::MonitorContendedEntered, Event::MonitorContendedEnter], has_locks || at_monitors),
        ([Event::MonitorWaited, Event::MonitorWait], at_monitors),
    ] {
        for event in events {
            jvmti.switch(event, is_on);
        }
    }
}

/// A native thread that is attaching has no `thread` yet.
fn at_monitor(jvmti: Jvmti, jni: Jni, thread: Option<Object>, begins: bool) {
    if let Some(thread) = thread.filter(|_| FOLLOWS_VIRTUAL_AT_MONITORS.load(Relaxed)) {
        callback(|_, session| virtual_threads::at_monitor(session, jvmti, jni, thread, begins));
    }
}

extern "C" fn on_contended_enter(jvmti: Jvmti, jni: Jni, thread: Option<Object>, monitor: Object) {
    if let Some(thread) = thread {
        callback(|_, session| locks::begin_monitor(session, jvmti, jni, thread, monitor));
    }
    at_monitor(jvmti, jni, thread, true);
}

extern "C" fn on_contended_entered(jvmti: Jvmti, jni: Jni, thread: Option<Object>, _monitor: Object) {
    if let Some(thread) = thread {
        callback(|_, session| locks::end_monitor(session, jni, thread));
    }
    at_monitor(jvmti, jni, thread, false);
}

extern "C" fn on_wait(jvmti: Jvmti, jni: Jni, thread: Option<Object>, _monitor: Object, _timeout: i64) {
    at_monitor(jvmti, jni, thread, true);
}

extern "C" fn on_waited(jvmti: Jvmti, jni: Jni, thread: Option<Object>, _monitor: Object, _has_timed_out: u8) {
    at_monitor(jvmti, jni, thread, false);
}

extern "C" fn on_unmount(jvmti: Jvmti, jni: Jni, thread: Object) {
    callback(|_, session| {
        locks::begin_park(session, jni, thread);
        if FOLLOWS_VIRTUAL.load(Relaxed) {
            virtual_threads::unmounting(session, jvmti, jni, thread);
        }
    });
}

extern "C" fn on_mount(jvmti: Jvmti, jni: Jni, thread: Object) {
    callback(|_, session| {
        locks::end_park(session, jni, thread);
        if FOLLOWS_VIRTUAL.load(Relaxed) {
            virtual_threads::mounted(session, jvmti, jni, thread);
        }
    });
}
