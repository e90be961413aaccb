//! Notices when threads block on monitors, and when they park on the locks of `java.util.concurrent`.

use std::ffi::CStr;
use std::sync::OnceLock;

use ascribe_wire::NoteCode;

use super::rebind::NativeMethod;
use super::waits;
use crate::hotspot::instance::{Jvm, callback};
use crate::hotspot::jni::{Field, Jni, Object};
use crate::hotspot::jvmti::{Capability, Jvmti};
use crate::session::Session;

/// The classes of the blockers that mean a lock. Any other means a condition, a queue or an idle pool.
const BLOCKERS: [&CStr; 4] = [
    c"java/util/concurrent/locks/ReentrantLock$Sync",
    c"java/util/concurrent/locks/ReentrantReadWriteLock$Sync",
    c"java/util/concurrent/locks/StampedLock",
    c"java/util/concurrent/Semaphore$Sync",
];

static JDK: OnceLock<Option<Jdk>> = OnceLock::new();

/// What is needed of the JDK's classes.
struct Jdk {
    thread_id: Field,
    park_blocker: Field,
    /// Each with the name of the lock's public class.
    blockers: Vec<(Object, String)>,
    park: Option<NativeMethod>,
}

/// One thread can be in both at once: a virtual thread unmounts while it waits for a monitor.
#[derive(Clone, Copy)]
enum Cause {
    Monitor,
    Park,
}

impl Jdk {
    fn find(jvm: &Jvm, jni: Jni) -> Option<Jdk> {
        let thread = jni.class(c"java/lang/Thread")?;
        let blocker = |name: &&CStr| {
            let public_name = name.to_str().ok()?.trim_end_matches("$Sync").to_owned();
            Some((jni.new_global(jni.class(name)?)?, public_name))
        };
        let unsafe_class = jni.class(c"jdk/internal/misc/Unsafe").or_else(|| jni.class(c"sun/misc/Unsafe"));
        Some(Jdk {
            thread_id: jni.field(thread, c"tid", c"J")?,
            park_blocker: jni.field(thread, c"parkBlocker", c"Ljava/lang/Object;")?,
            blockers: BLOCKERS.iter().filter_map(blocker).collect(),
            park: unsafe_class.and_then(|class| NativeMethod::find(jvm, jni, class, c"park", c"(ZJ)V")),
        })
    }

    fn get() -> Option<&'static Jdk> {
        JDK.get()?.as_ref()
    }

    fn key(&self, jni: Jni, thread: Object, cause: Cause) -> u64 {
        (jni.long_field(thread, self.thread_id) as u64) << 1 | cause as u64
    }
}

pub fn is_wanted(session: &Session) -> bool {
    session.wants(|config| config.lock_threshold.is_some())
}

pub fn is_on_monitor(key: u64) -> bool {
    key & 1 == Cause::Monitor as u64
}

pub fn start(jvm: &Jvm, jvmti: Jvmti, session: &Session, jni: Jni) {
    let jdk = JDK.get_or_init(|| jni.with_locals(16, || Jdk::find(jvm, jni)));
    let Some(jdk) = jdk.as_ref().filter(|_| jvmti.add(Capability::MonitorEvents).is_some()) else {
        return session.note(NoteCode::LockUnsupported, "this JVM does not report lock waits");
    };
    if jdk.park.as_ref().and_then(|method| method.bind(jni, park as *const () as usize)).is_none() {
        session.note(NoteCode::LockUnsupported, "only monitors are recorded, since Unsafe.park could not be wrapped");
    }
}

pub fn stop(jni: Jni) {
    if let Some(method) = Jdk::get().and_then(|jdk| jdk.park.as_ref()) {
        method.bind(jni, method.original);
    }
}

fn jdk_if_sampling(session: &Session) -> Option<&'static Jdk> {
    Jdk::get().filter(|_| session.is_sampling() && is_wanted(session))
}

pub fn begin_monitor(session: &Session, jvmti: Jvmti, jni: Jni, thread: Object, monitor: Object) -> Option<()> {
    let key = jdk_if_sampling(session)?.key(jni, thread, Cause::Monitor);
    waits::begin(session, jni, key, monitor, jvmti.class_name(jni.class_of(monitor)?)?);
    Some(())
}

pub fn end_monitor(session: &Session, jni: Jni, thread: Object) {
    if let Some(jdk) = Jdk::get().filter(|_| waits::are_any()) {
        waits::end(session, jni, jdk.key(jni, thread, Cause::Monitor));
    }
}

/// Begins a wait if `thread` is about to park on a lock, and returns its key.
pub fn begin_park(session: &Session, jni: Jni, thread: Object) -> Option<u64> {
    let jdk = jdk_if_sampling(session)?;
    let blocker = jni.object_field(thread, jdk.park_blocker)?;
    let (_, class) = jdk.blockers.iter().find(|&&(class, _)| jni.is_instance(blocker, class))?;
    let key = jdk.key(jni, thread, Cause::Park);
    waits::begin(session, jni, key, blocker, class.clone());
    Some(key)
}

pub fn end_park(session: &Session, jni: Jni, thread: Object) {
    if let Some(jdk) = Jdk::get().filter(|_| waits::are_any()) {
        waits::end(session, jni, jdk.key(jni, thread, Cause::Park));
    }
}

/// Stands in for `Unsafe.park`.
extern "C" fn park(jni: Jni, this: Object, is_absolute: u8, time: i64) {
    let Some(method) = Jdk::get().and_then(|jdk| jdk.park.as_ref()) else { return };
    let key = callback(|jvm, session| begin_park(session, jni, jvm.jvmti.get()?.current_thread()?));
    // SAFETY: this is the function that the JVM had bound to the method, so it has this function's signature.
    let original = unsafe { std::mem::transmute::<usize, extern "C" fn(Jni, Object, u8, i64)>(method.original) };
    original(jni, this, is_absolute, time);
    if let Some(key) = key.flatten() {
        callback(|_, session| waits::end(session, jni, key));
    }
}
