//! Samples who holds the locks that threads wait for. A holder may never have waited itself, so it is looked up.

use std::fmt::Write;
use std::sync::OnceLock;
use std::time::Duration;

use ascribe_wire::{Head, Kind, now};

use super::locks;
use super::waits::{self, Picked};
use crate::hotspot::jni::{Field, Jni, Object};
use crate::hotspot::jvmti::{Capability, Jvmti};
use crate::session::Session;

const DEEPEST: usize = 1024;
const SHORTEST_REST: Duration = Duration::from_millis(20);
/// Asking for a monitor's owner stops the program, for at most this small a part of the time.
const REST_PER_STOP: u32 = 300;

static JDK: OnceLock<Option<Jdk>> = OnceLock::new();

struct Jdk {
    /// A program may wait until its own group has no other thread.
    system_group: Object,
    thread_name: Option<Field>,
    ownable: Object,
    owner: Field,
}

impl Jdk {
    fn find(jvmti: Jvmti, jni: Jni) -> Option<Self> {
        let ownable = jni.class(c"java/util/concurrent/locks/AbstractOwnableSynchronizer")?;
        Some(Self {
            system_group: jni.new_global(jvmti.system_thread_group()?)?,
            thread_name: jni.field(jni.class(c"java/lang/Thread")?, c"name", c"Ljava/lang/String;"),
            ownable: jni.new_global(ownable)?,
            owner: jni.field(ownable, c"exclusiveOwnerThread", c"Ljava/lang/Thread;")?,
        })
    }

    fn owner_of(&self, jni: Jni, blocker: Object) -> Option<Object> {
        jni.is_instance(blocker, self.ownable).then(|| jni.object_field(blocker, self.owner))?
    }
}

pub fn start(jvmti: Jvmti, jni: Jni) {
    for capability in [Capability::MonitorInfo, Capability::SourceFileName, Capability::LineNumbers] {
        jvmti.add(capability);
    }
    JDK.get_or_init(|| jni.with_locals(8, || Jdk::find(jvmti, jni)));
}

/// For the thread that samples. None if holders cannot be found.
pub fn thread_group() -> Option<Object> {
    Some(JDK.get()?.as_ref()?.system_group)
}

/// The holder's name and frames, as a `Holder` record has them.
fn describe(jdk: &Jdk, jvmti: Jvmti, jni: Jni, holder: Object, still_holds: impl Fn() -> bool) -> Option<String> {
    let frames = jvmti.frames(Some(holder), DEEPEST);
    if !still_holds() {
        return None;
    }
    let name = jdk.thread_name.and_then(|field| jni.text(jni.object_field(holder, field)?)).unwrap_or_default();
    let mut text = name.replace('\0', "") + "\0";
    for frame in frames {
        let class = jvmti.declaring_class(frame.method)?;
        let (class_name, method) = (jvmti.class_name(class)?, jvmti.method_name(frame.method)?);
        let (file, line) = (jvmti.source_file(class).unwrap_or_default(), jvmti.line(&frame).unwrap_or(0));
        jni.delete_local(class);
        write!(text, "{class_name}\0{method}\0{file}\0{line}\0").ok()?;
    }
    Some(text)
}

/// Takes a sample that stands for `period`, and returns how long to rest before the next.
pub fn sample(jvmti: Jvmti, session: &Session, jni: Jni, period: u64) -> Duration {
    let mut stopped = 0;
    jni.with_locals(1 << 10, || {
        let (jdk, Picked { key, class, lock, among }) = (JDK.get()?.as_ref()?, waits::pick(jni)?);
        let holder = if locks::is_on_monitor(key) {
            let start = now();
            let owner = jvmti.monitor_owner(lock);
            stopped = now() - start;
            owner.and_then(|owner| describe(jdk, jvmti, jni, owner, || waits::is_waiting(key)))
        } else {
            let is_owner = |thread| jdk.owner_of(jni, lock).is_some_and(|owner| jni.is_same(owner, thread));
            jdk.owner_of(jni, lock).and_then(|owner| describe(jdk, jvmti, jni, owner, || is_owner(owner)))
        };
        let text = format!("{class}\0{}", holder.as_deref().unwrap_or("\0"));
        Some(session.send(&Head { kind: Kind::Holder, value: period * among as u64, detail: 0, text: &text }))
    });
    SHORTEST_REST.max(Duration::from_nanos(stopped) * REST_PER_STOP)
}
