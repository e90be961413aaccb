//! The one hook through which classes are rewritten as they load.
//!
//! It is switched on only if a transformer wants it, and only once the JVM is up, which keeps class data sharing.
//! Classes that are loaded by then are retransformed. After an attach they are restored when the session ends.

use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use ascribe_classfile::{Class, Error};
use ascribe_wire::NoteCode;

use super::helpers::{self, Native};
use super::jni::{Jni, Object};
use super::jvmti::{Capability, Event, Jvmti};
use super::{JVM, Jvm, callback};
use crate::session::Session;

/// In the order in which they see a class.
static TRANSFORMERS: &[&dyn Transformer] = &[&super::calls::Calls, &super::spans::Spans, &super::spark::Spark];

/// A bit for each transformer that is at work.
static ACTIVE: AtomicU32 = AtomicU32::new(0);

/// Class names are in the JVM's form, such as `java/util/Map$Entry`.
pub trait Transformer: Sync {
    /// What the user goes without if it cannot start, such as "spans".
    fn purpose(&self) -> &'static str;

    /// Whether this JVM needs it. It is asked in every JVM, also before Java code can run, so it must be cheap.
    fn is_wanted(&self, session: &Session) -> bool;

    /// The class files that the rewritten code calls: a constant of [`helpers`].
    fn helpers(&self) -> &'static [&'static [u8]];

    /// They stay bound after the session, so each must cope without one.
    fn natives(&self) -> Vec<Native>;

    /// A helper that the loader of each rewritten class must find. Without it, the class stays as it was.
    fn required_helper(&self) -> Option<&'static CStr> {
        None
    }

    /// Runs once the helpers are ready, before any class is rewritten.
    fn start(&self, _session: &Session, _jni: Jni) {}

    fn wants(&self, session: &Session, class: &str) -> bool;

    /// It may get a class several times, each time as it was before. It must add no member, and call no Java code.
    fn transform(&self, session: &Session, class: &mut Class) -> Result<(), Error>;

    /// A class that it wants stays as it was.
    fn failed(&self, session: &Session, class: &str, reason: &str);
}

pub fn is_wanted(session: &Session) -> bool {
    TRANSFORMERS.iter().any(|transformer| transformer.is_wanted(session))
}

fn members(set: u32) -> impl Iterator<Item = &'static dyn Transformer> {
    TRANSFORMERS.iter().enumerate().filter(move |(index, _)| set >> index & 1 == 1).map(|(_, &member)| member)
}

/// The hook's own environment: one can retransform only if it could when its hook was first switched on.
fn environment(jvm: &Jvm) -> Option<Jvmti> {
    static ENVIRONMENT: OnceLock<Option<Jvmti>> = OnceLock::new();
    *ENVIRONMENT.get_or_init(|| {
        let jvmti = Jvmti::new(jvm.vm)?;
        jvmti.add(Capability::RetransformClasses)?;
        jvmti.set_callbacks(&[(Event::ClassFileLoadHook, on_class_file::<Transformers> as *const ())]);
        Some(jvmti)
    })
}

/// Starts the transformers that are wanted and not yet at work.
pub fn start(jvm: &Jvm, session: &Session, jni: Jni) -> Option<()> {
    let mut started = 0;
    for (index, transformer) in TRANSFORMERS.iter().enumerate() {
        if ACTIVE.load(SeqCst) >> index & 1 == 1 || !transformer.is_wanted(session) {
            continue;
        }
        let install = |_| {
            helpers::define(jni, transformer.helpers())?;
            transformer.natives().iter().try_for_each(|native| helpers::bind(jni, native))
        };
        let cause = if transformer.helpers().is_empty() {
            "ascribe was built without a JDK. Install one, and build it again"
        } else if environment(jvm).and_then(install).is_none() {
            "the JVM refused the agent's classes. If another version of ascribe has used it, restart it"
        } else {
            transformer.start(session, jni);
            started |= 1 << index;
            continue;
        };
        session.note(NoteCode::RewriteFailed, &format!("{} are not recorded: {cause}", transformer.purpose()));
    }
    let jvmti = (started != 0).then(|| environment(jvm))??;
    ACTIVE.fetch_or(started, SeqCst);
    jvmti.switch(Event::ClassFileLoadHook, true)?;
    retransform(jvmti, session, jni, started)
}

pub fn stop(jvm: &Jvm, session: &Session, jni: Jni) -> Option<()> {
    let stopped = ACTIVE.swap(0, SeqCst);
    let jvmti = (stopped != 0).then(|| environment(jvm))??;
    jvmti.switch(Event::ClassFileLoadHook, false);
    session.invitation.is_none().then(|| retransform(jvmti, session, jni, stopped))?
}

/// Has the JVM load again the classes that a set of transformers wants.
fn retransform(jvmti: Jvmti, session: &Session, jni: Jni, set: u32) -> Option<()> {
    jni.with_locals(1 << 16, || {
        let wanting = |name: &str| Vec::from_iter(members(set).filter(|member| member.wants(session, name)));
        let mut wanted = jvmti.loaded_classes()?;
        wanted.retain(|&class| {
            let is_wanted = |name: String| !helpers::is_helper(&name) && !wanting(&name).is_empty();
            jvmti.class_name(class).is_some_and(is_wanted) && jvmti.can_retransform(class)
        });
        // One class that the JVM refuses fails them all.
        if !wanted.is_empty() && !jvmti.retransform(&wanted) {
            let refused = wanted.into_iter().filter(|&class| !jvmti.retransform(&[class]));
            for name in refused.filter_map(|class| jvmti.class_name(class)) {
                wanting(&name).iter().for_each(|member| member.failed(session, &name, "refused by the JVM"));
            }
        }
        Some(())
    })
}

/// The loader of the class at hand. The boot loader has no object.
#[derive(Clone, Copy)]
pub struct Loader(Jni, Option<Object>);

impl Loader {
    /// Has it load a class, as the JVM would on first use. Only the first time runs Java code.
    fn finds(self, class: &CStr) -> bool {
        type FindClass = extern "C" fn(Jni, *const c_char, bool, Object, Option<Object>) -> Option<Object>;
        static FIND: OnceLock<Option<FindClass>> = OnceLock::new();

        // SAFETY: the function has this signature in every JVM.
        let find = FIND.get_or_init(|| unsafe { JVM.get()?.structs.function(c"JVM_FindClassFromCaller") });
        let (Loader(jni, Some(loader)), Some(find)) = (self, find) else { return true };
        jni.checked(find(jni, class.as_ptr(), false, loader, None)).is_some()
    }
}

/// What stands behind [`on_class_file`].
pub trait Hook {
    /// The new class file, if it changes.
    fn rewrite(session: &Session, loader: Loader, name: &str, original: &[u8]) -> Option<Vec<u8>>;
}

struct Transformers;

impl Hook for Transformers {
    fn rewrite(session: &Session, loader: Loader, name: &str, original: &[u8]) -> Option<Vec<u8>> {
        let mut rewritten: Option<Vec<u8>> = None;
        for transformer in members(ACTIVE.load(SeqCst)).filter(|transformer| transformer.wants(session, name)) {
            let result = Class::parse(rewritten.as_deref().unwrap_or(original)).and_then(|mut class| {
                transformer.transform(session, &mut class)?;
                class.is_changed().then(|| class.to_bytes()).transpose()
            });
            match result {
                Ok(Some(_)) if transformer.required_helper().is_some_and(|helper| !loader.finds(helper)) => {
                    transformer.failed(session, name, "its class loader hides the agent's classes");
                }
                Ok(changed) => rewritten = changed.or(rewritten),
                Err(error) => transformer.failed(session, name, &error.to_string()),
            }
        }
        rewritten
    }
}

pub unsafe extern "C" fn on_class_file<H: Hook>(
    jvmti: Jvmti,
    jni: Jni,
    _redefined: Option<Object>,
    loader: Option<Object>,
    name: *const c_char,
    _domain: Option<Object>,
    size: i32,
    bytes: *const u8,
    new_size: &mut i32,
    new_bytes: &mut *mut u8,
) {
    callback(|_, session| {
        // SAFETY: the JVM passes a C string or null, and a class file of this size.
        let (name, original) = unsafe {
            (
                name.as_ref().map(|name| CStr::from_ptr(name)),
                slice::from_raw_parts(bytes.as_ref().map(|_| bytes)?, size as usize),
            )
        };
        // A class loader need not say which class it defines.
        let name = match name {
            Some(name) => ascribe_classfile::decode(name.to_bytes()),
            None => {
                Class::parse(original).map_or("A class without a name".into(), |class| class.name().to_owned().into())
            }
        };
        let rewritten =
            (!helpers::is_helper(&name)).then(|| H::rewrite(session, Loader(jni, loader), &name, original))??;
        (*new_size, *new_bytes) = (rewritten.len().try_into().ok()?, jvmti.copy(&rewritten)?);
        Some(())
    });
}
