//! The one hook through which classes are rewritten as they load.
//!
//! It is switched on only if a transformer wants it, and only once the JVM is up, which keeps class data sharing.
//! Classes that are loaded by then are retransformed. After an attach they are restored when the session ends.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use ascribe_classfile::Class;
use ascribe_wire::NoteCode;

use super::transformer::{Hook, Loader, Transformer, on_class_file};
use super::{calls, engines, helpers, spans};
use crate::hotspot::instance::Jvm;
use crate::hotspot::jni::Jni;
use crate::hotspot::jvmti::{Capability, Event, Jvmti};
use crate::session::Session;

/// In the order in which they see a class.
static TRANSFORMERS: &[&dyn Transformer] = &[&calls::Calls, &spans::Spans, &engines::SPARK, &engines::FLINK];

/// A bit for each transformer that is at work.
static ACTIVE: AtomicU32 = AtomicU32::new(0);

pub fn is_wanted(session: &Session) -> bool {
    ACTIVE.load(SeqCst) != 0 || TRANSFORMERS.iter().any(|transformer| transformer.is_wanted(session))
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
            for native in transformer.natives() {
                helpers::bind(jni, &native)?;
            }
            Some(())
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
    if started == 0 {
        return None;
    }
    let jvmti = environment(jvm)?;
    ACTIVE.fetch_or(started, SeqCst);
    jvmti.switch(Event::ClassFileLoadHook, true)?;
    retransform(jvmti, session, jni, started)?;
    members(started).for_each(|member| member.catch_up(jni));
    Some(())
}

pub fn stop(jvm: &Jvm, session: &Session, jni: Jni) -> Option<()> {
    let stopped = ACTIVE.swap(0, SeqCst);
    if stopped == 0 {
        return None;
    }
    let jvmti = environment(jvm)?;
    jvmti.switch(Event::ClassFileLoadHook, false);
    if session.launch.is_some() {
        return None;
    }
    retransform(jvmti, session, jni, stopped)
}

/// For the classes with a guest's spans, when it has come or gone.
pub fn refresh_spans(jvm: &Jvm, session: &Session, jni: Jni, patterns: &[String]) -> Option<()> {
    if patterns.is_empty() {
        return None;
    }
    let refused = retransform_where(environment(jvm)?, jni, |name| spans::names_class(patterns, name))?;
    for name in refused {
        spans::Spans.failed(session, &name, "refused by the JVM");
    }
    Some(())
}

/// Has the JVM load again the classes that a set of transformers wants.
fn retransform(jvmti: Jvmti, session: &Session, jni: Jni, set: u32) -> Option<()> {
    let wanting = |name: &str| Vec::from_iter(members(set).filter(|member| member.wants(session, name)));
    for name in retransform_where(jvmti, jni, |name| !wanting(name).is_empty())? {
        for member in wanting(&name) {
            member.failed(session, &name, "refused by the JVM");
        }
    }
    Some(())
}

/// Returns the names of those that the JVM has refused.
fn retransform_where(jvmti: Jvmti, jni: Jni, test: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    jni.with_locals(1 << 16, || {
        let mut wanted = jvmti.loaded_classes()?;
        wanted.retain(|&class| {
            let is_wanted = |name: String| !helpers::is_helper(&name) && test(&name);
            jvmti.class_name(class).is_some_and(is_wanted) && jvmti.can_retransform(class)
        });
        // One class that the JVM refuses fails them all.
        if wanted.is_empty() || jvmti.retransform(&wanted) {
            return Some(Vec::new());
        }
        let refused = wanted.into_iter().filter(|&class| !jvmti.retransform(&[class]));
        Some(refused.filter_map(|class| jvmti.class_name(class)).collect())
    })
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
