//! Puts the hooks of `java/engines` into a dataflow engine's classes, and passes on what they see.

use std::ffi::CStr;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use ascribe_classfile::{Advice, Class, Error, Method};
use ascribe_wire::{Head, Kind, NoteCode, now};

use super::helpers::{self, Native};
use super::transformer::Transformer;
use crate::entry::{guarded, lock};
use crate::hotspot::instance::callback;
use crate::hotspot::jni::{Jni, Object};
use crate::memory;
use crate::session::Session;

/// A jar that bundles an engine is larger.
const SMALLEST_BUNDLE: u64 = 64 << 20;

/// As an engine's helper declares it.
struct Hook {
    id: i32,
    class: String,
    method: String,
    /// Nothing for every overload.
    arity: Option<usize>,
    /// Bits for the entry, the returns and the exceptions.
    places: i32,
    is_applied: bool,
}

struct Description {
    purpose: &'static str,
    helper: &'static str,
    package: &'static str,
    /// Parts of the names of its jars.
    jars: &'static [&'static str],
    /// The helper's method that finds what has begun while the hooks were being put in.
    catch_up: Option<&'static CStr>,
}

const ENGINES: [Description; 2] = [
    Description {
        purpose: "Spark's operators",
        helper: "java/lang/AscribeSpark",
        package: "org.apache.spark.",
        jars: &["spark-core"],
        catch_up: None,
    },
    Description {
        purpose: "Flink's jobs and operators",
        helper: "java/lang/AscribeFlink",
        package: "org.apache.flink.",
        jars: &["flink-runtime", "flink-dist"],
        catch_up: Some(c"describeRunningTasks"),
    },
];

static HOOKS: [Mutex<Vec<Hook>>; ENGINES.len()] = [const { Mutex::new(Vec::new()) }; ENGINES.len()];

/// By its index in [`ENGINES`], which its native methods need to know.
pub struct Engine<const INDEX: usize>;

pub const SPARK: Engine<0> = Engine;
pub const FLINK: Engine<1> = Engine;

impl Description {
    /// Whether a main class or an entry of the class path may bring the engine.
    fn may_be_in(&self, word: &str) -> bool {
        let is_own_jar = |name: &str| self.jars.iter().any(|jar| name.contains(jar));
        let lists_own_jar = |folder: &str| {
            let mut entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
            entries.any(|entry| is_own_jar(&entry.file_name().to_string_lossy()))
        };
        word.starts_with(self.package)
            || is_own_jar(word)
            || word.strip_suffix('*').is_some_and(lists_own_jar)
            || word.ends_with(".jar") && fs::metadata(word).is_ok_and(|jar| jar.len() >= SMALLEST_BUNDLE)
    }
}

impl<const INDEX: usize> Engine<INDEX> {
    extern "C" fn declare(jni: Jni, _: Object, id: i32, class: Object, method: Object, arity: i32, places: i32) {
        guarded(|| {
            let (class, method, arity) = (jni.text(class)?, jni.text(method)?, arity.try_into().ok());
            lock(&HOOKS[INDEX]).push(Hook { id, class, method, arity, places, is_applied: false });
            Some(())
        });
    }

    extern "C" fn is_applied(_: Jni, _: Object, id: i32) -> bool {
        guarded(|| lock(&HOOKS[INDEX]).iter().any(|hook| hook.id == id && hook.is_applied)) == Some(true)
    }
}

extern "C" fn send(jni: Jni, _: Object, fact: Object) {
    callback(|_, session| {
        let text = &jni.text(fact)?;
        Some(session.send(&Head { kind: Kind::Engine, value: now(), detail: memory::thread_id() as u64, text }))
    });
}

/// For the recorder that the cluster's jar starts. Yama lets a process read only its descendants, unless it is told.
#[unsafe(no_mangle)]
extern "C" fn Java_ascribe_Recorder_allowChildrenToRead(_: Jni, _: Object) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(std::process::id())) };
}

impl Hook {
    fn matches(&self, method: &Method) -> bool {
        // Scala puts the class's name before a private method's that an inner class calls.
        let is_named =
            method.name.strip_suffix(&self.method).is_some_and(|rest| rest.is_empty() || rest.ends_with("$$"));
        is_named && self.arity.is_none_or(|arity| arity == method.arity())
    }

    fn advice(&self, helper: &'static str) -> Advice<'static> {
        let [enter, exit, fail] = [1, 2, 4].map(|place| self.places & place != 0);
        Advice { helper, hook: self.id, enter, exit, fail, replaces_arguments: enter, replaces_result: exit }
    }
}

impl<const INDEX: usize> Transformer for Engine<INDEX> {
    fn purpose(&self) -> &'static str {
        ENGINES[INDEX].purpose
    }

    fn is_wanted(&self, _: &Session) -> bool {
        static ARE_WANTED: OnceLock<[bool; ENGINES.len()]> = OnceLock::new();
        ARE_WANTED.get_or_init(|| {
            let command = fs::read("/proc/self/cmdline").unwrap_or_default();
            let words = format!("{}:{}", String::from_utf8_lossy(&command), env::var("CLASSPATH").unwrap_or_default());
            ENGINES.map(|engine| words.split(['\0', ':']).any(|word| engine.may_be_in(word)))
        })[INDEX]
    }

    fn helpers(&self) -> &'static [&'static [u8]] {
        helpers::ENGINES
    }

    fn natives(&self) -> Vec<Native> {
        let natives = [
            (c"declare", c"(ILjava/lang/String;Ljava/lang/String;II)V", Self::declare as *const ()),
            (c"isApplied", c"(I)Z", Self::is_applied as *const ()),
            (c"send", c"(Ljava/lang/String;)V", send as *const ()),
        ];
        let class = ENGINES[INDEX].helper;
        natives.map(|(name, signature, function)| Native { class, name, signature, function }).into()
    }

    fn start(&self, _: &Session, jni: Jni) {
        lock(&HOOKS[INDEX]).clear();
        helpers::class(ENGINES[INDEX].helper).and_then(|helper| jni.run(helper, c"start"));
    }

    fn catch_up(&self, jni: Jni) {
        if let (Some(method), Some(helper)) = (ENGINES[INDEX].catch_up, helpers::class(ENGINES[INDEX].helper)) {
            jni.run(helper, method);
        }
    }

    fn wants(&self, _: &Session, class: &str) -> bool {
        lock(&HOOKS[INDEX]).iter().any(|hook| hook.class == class)
    }

    fn transform(&self, _: &Session, class: &mut Class) -> Result<(), Error> {
        let name = class.name().to_owned();
        for hook in lock(&HOOKS[INDEX]).iter_mut().filter(|hook| hook.class == name) {
            hook.is_applied = class.advise(|method| hook.matches(method), &hook.advice(ENGINES[INDEX].helper))? > 0;
        }
        Ok(())
    }

    fn failed(&self, session: &Session, class: &str, reason: &str) {
        for hook in lock(&HOOKS[INDEX]).iter_mut().filter(|hook| hook.class == class) {
            hook.is_applied = false;
        }
        session.note(NoteCode::RewriteFailed, &format!("the class {class} could not be hooked: {reason}"));
    }
}
