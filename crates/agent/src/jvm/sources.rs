//! What the sources of a session and of its guest need of the JVM, and how they end.

use std::sync::Mutex;

use ascribe_wire::control::status;
use ascribe_wire::{Config, Head, Kind};

use super::{alloc, buffer_sizes, holders, live, locks, rewrite, thread_events, virtual_threads, waits};
use crate::entry::lock;
use crate::guest::GUEST;
use crate::hotspot::instance::Jvm;
use crate::hotspot::jni::Jni;
use crate::hotspot::jvmti::Event;
use crate::session::{self, Session};
use crate::{lifecycle, native_memory, threads};

const FINISHED: Head = Head { kind: Kind::Finished, value: 0, detail: 0, text: "" };

/// Held while a guest comes or goes, and while the session ends.
pub static CHANGING: Mutex<()> = Mutex::new(());

/// Whether timers are wanted that `pthread_create` does not start.
pub fn must_find_threads(session: &Session) -> bool {
    session.config.cpu_timer.is_some() && !threads::are_intercepted()
}

pub fn uses_jvmti(jvm: &Jvm, session: &Session) -> bool {
    let has_source = session.wants(Config::follows_heap) || locks::is_wanted(session);
    has_source || virtual_threads::is_wanted(jvm, session) || must_find_threads(session) || rewrite::is_wanted(session)
}

/// Starts those that need a running JVM. It may be called again.
pub fn start(jvm: &Jvm, session: &Session, jni: Jni) {
    rewrite::start(jvm, session, jni);
    let Some(&jvmti) = jvm.jvmti.get() else { return };
    if locks::is_wanted(session) {
        locks::start(jvm, jvmti, session, jni);
        holders::start(jvmti, jni);
    }
    thread_events::switch(jvm, jvmti, Some(session));
}

/// Stops those that `session` does not want, or all.
fn stop(jvm: &Jvm, session: Option<&Session>, jni: Jni) {
    let Some(&jvmti) = jvm.jvmti.get() else { return };
    thread_events::switch(jvm, jvmti, session);
    if !session.is_some_and(|session| session.wants(Config::follows_heap)) {
        alloc::stop(jvmti);
    }
    if !session.is_some_and(locks::is_wanted) {
        locks::stop(jni);
    }
}

pub fn finish(jvm: &Jvm, session: &Session, jni: Option<Jni>) {
    // Held throughout, so that a dying JVM waits for a report that the agent's thread has begun.
    let mut is_unfinished = lock(&jvm.is_unfinished);
    if std::mem::take(&mut *is_unfinished) {
        if let Some(jni) = jni {
            stop(jvm, None, jni);
            waits::flush(session, true);
            waits::forget_all(jni);
            if session.wants(|config| config.alloc_interval.is_some()) {
                live::report(jvm, session, jni);
            }
        }
        session.send(&FINISHED);
    }
}

pub fn finish_guest(jvm: &Jvm, session: &Session, jni: Option<Jni>) {
    let is_unfinished = lock(&jvm.is_unfinished);
    if let Some(jni) = jni.filter(|_| *is_unfinished) {
        waits::flush(session, true);
        if GUEST.with(|guest| guest.config.alloc_interval.is_some()) == Some(true) {
            live::report(jvm, session, jni);
        }
    }
    GUEST.with(|guest| guest.send_with(&FINISHED, 0, &|_| {}));
}

pub fn detach_guest(jvm: &Jvm, session: &Session, jni: Option<Jni>) {
    let _changing = lock(&CHANGING);
    let Some(guest) = GUEST.take() else { return };
    if session.config.native_interval.is_none() && !session.config.variables {
        native_memory::stop();
    }
    let Some(jni) = jni else { return };
    stop(jvm, Some(session).filter(|_| *lock(&jvm.is_unfinished)), jni);
    rewrite::refresh_spans(jvm, session, jni, &guest.config.spans);
    if !session.config.follows_heap() {
        live::forget_all(jni);
    }
    if !locks::is_wanted(session) {
        waits::forget_all(jni);
    }
    if !virtual_threads::is_wanted(jvm, session) {
        virtual_threads::forget_all();
    }
}

pub fn detach(jvm: &Jvm, jni: Option<Jni>) {
    let _changing = lock(&CHANGING);
    if let Some(jni) = jni {
        stop(jvm, None, jni);
        session::with(|session| rewrite::stop(jvm, session, jni));
        if let Some(jvmti) = jvm.jvmti.get() {
            jvmti.switch(Event::ThreadStart, false);
        }
        live::forget_all(jni);
    }
    lifecycle::close();
    if let Some(jni) = jni {
        waits::forget_all(jni);
    }
    virtual_threads::forget_all();
    buffer_sizes::restore();
    if let Some(guest) = GUEST.take() {
        guest.ring.control().status.set(status::HOST_LEFT);
    }
}
