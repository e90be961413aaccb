//! Puts the hooks of `java/spark` into Spark's classes, and passes on what they see.

use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use ascribe_classfile::{Advice, Class, Error, Method};
use ascribe_wire::{Head, Kind, NoteCode, now};

use super::callback;
use super::helpers::{self, Native};
use super::jni::{Jni, Object};
use super::rewrite::Transformer;
use crate::entry::{guarded, lock};
use crate::memory;
use crate::session::Session;

const HELPER: &str = "java/lang/AscribeSpark";
/// A jar that bundles Spark is larger.
const SMALLEST_BUNDLE: u64 = 64 << 20;

/// As `AscribeSparkHook` declares it.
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

static HOOKS: Mutex<Vec<Hook>> = Mutex::new(Vec::new());

pub struct Spark;

/// Whether a main class or an entry of the class path may bring Spark.
fn may_be_spark(word: &str) -> bool {
    let lists_spark = |folder: &str| {
        let mut entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().contains("spark-core"))
    };
    word.starts_with("org.apache.spark.")
        || word.contains("spark-core")
        || word.strip_suffix('*').is_some_and(lists_spark)
        || word.ends_with(".jar") && fs::metadata(word).is_ok_and(|jar| jar.len() >= SMALLEST_BUNDLE)
}

extern "C" fn declare(jni: Jni, _: Object, id: i32, class: Object, method: Object, arity: i32, places: i32) {
    guarded(|| {
        let (class, method, arity) = (jni.text(class)?, jni.text(method)?, arity.try_into().ok());
        lock(&HOOKS).push(Hook { id, class, method, arity, places, is_applied: false });
        Some(())
    });
}

extern "C" fn is_applied(_: Jni, _: Object, id: i32) -> bool {
    guarded(|| lock(&HOOKS).iter().any(|hook| hook.id == id && hook.is_applied)) == Some(true)
}

extern "C" fn send(jni: Jni, _: Object, fact: Object) {
    callback(|_, session| {
        let text = &jni.text(fact)?;
        Some(session.send(&Head { kind: Kind::Spark, value: now(), detail: memory::thread_id() as u64, text }))
    });
}

impl Hook {
    fn matches(&self, method: &Method) -> bool {
        // Scala puts the class's name before a private method's that an inner class calls.
        let is_named =
            method.name.strip_suffix(&self.method).is_some_and(|rest| rest.is_empty() || rest.ends_with("$$"));
        is_named && self.arity.is_none_or(|arity| arity == method.arity())
    }

    fn advice(&self) -> Advice<'static> {
        let [enter, exit, fail] = [1, 2, 4].map(|place| self.places & place != 0);
        Advice { helper: HELPER, hook: self.id, enter, exit, fail, replaces_arguments: enter, replaces_result: exit }
    }
}

impl Transformer for Spark {
    fn purpose(&self) -> &'static str {
        "Spark's operators"
    }

    fn is_wanted(&self, _: &Session) -> bool {
        static IS_WANTED: OnceLock<bool> = OnceLock::new();
        *IS_WANTED.get_or_init(|| {
            let command = fs::read("/proc/self/cmdline").unwrap_or_default();
            let words = format!("{}:{}", String::from_utf8_lossy(&command), env::var("CLASSPATH").unwrap_or_default());
            words.split(['\0', ':']).any(may_be_spark)
        })
    }

    fn helpers(&self) -> &'static [&'static [u8]] {
        helpers::SPARK
    }

    fn natives(&self) -> Vec<Native> {
        let natives = [
            (c"declare", c"(ILjava/lang/String;Ljava/lang/String;II)V", declare as *const ()),
            (c"isApplied", c"(I)Z", is_applied as *const ()),
            (c"send", c"(Ljava/lang/String;)V", send as *const ()),
        ];
        natives.map(|(name, signature, function)| Native { class: HELPER, name, signature, function }).into()
    }

    fn start(&self, _: &Session, jni: Jni) {
        lock(&HOOKS).clear();
        helpers::class(HELPER).and_then(|helper| jni.run(helper, c"start"));
    }

    fn wants(&self, _: &Session, class: &str) -> bool {
        class.starts_with("org/") && lock(&HOOKS).iter().any(|hook| hook.class == class)
    }

    fn transform(&self, _: &Session, class: &mut Class) -> Result<(), Error> {
        let name = class.name().to_owned();
        for hook in lock(&HOOKS).iter_mut().filter(|hook| hook.class == name) {
            hook.is_applied = class.advise(|method| hook.matches(method), &hook.advice())? > 0;
        }
        Ok(())
    }

    fn failed(&self, session: &Session, class: &str, reason: &str) {
        lock(&HOOKS).iter_mut().filter(|hook| hook.class == class).for_each(|hook| hook.is_applied = false);
        session.note(NoteCode::RewriteFailed, &format!("Spark's class {class} could not be hooked: {reason}"));
    }
}
