//! What a rewriter of classes implements, and the JVM's hook that calls one.

use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::OnceLock;

use ascribe_classfile::{Class, Error};

use super::helpers::{self, Native};
use crate::hotspot::instance::{JVM, callback};
use crate::hotspot::jni::{Jni, Object};
use crate::hotspot::jvmti::Jvmti;
use crate::session::Session;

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

    /// Runs once the classes that were already loaded have been rewritten.
    fn catch_up(&self, _jni: Jni) {}

    fn wants(&self, session: &Session, class: &str) -> bool;

    /// It may get a class several times, each time as it was before. It must add no member, and call no Java code.
    fn transform(&self, session: &Session, class: &mut Class) -> Result<(), Error>;

    /// A class that it wants stays as it was.
    fn failed(&self, session: &Session, class: &str, reason: &str);
}

/// The loader of the class at hand. The boot loader has no object.
#[derive(Clone, Copy)]
pub struct Loader(Jni, Option<Object>);

impl Loader {
    /// Has it load a class, as the JVM would on first use. Only the first time runs Java code.
    pub fn finds(self, class: &CStr) -> bool {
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
        if bytes.is_null() {
            return None;
        }
        // SAFETY: the JVM passes a C string or null, and a class file of this size.
        let (name, original) =
            unsafe { (name.as_ref().map(|name| CStr::from_ptr(name)), slice::from_raw_parts(bytes, size as usize)) };
        // A class loader need not say which class it defines.
        let name = match name {
            Some(name) => ascribe_classfile::decode(name.to_bytes()),
            None => {
                Class::parse(original).map_or("A class without a name".into(), |class| class.name().to_owned().into())
            }
        };
        if helpers::is_helper(&name) {
            return None;
        }
        let rewritten = H::rewrite(session, Loader(jni, loader), &name, original)?;
        let size = rewritten.len().try_into().ok()?;
        *new_bytes = jvmti.copy(&rewritten)?;
        *new_size = size;
        Some(())
    });
}
