//! The Java classes that rewritten code calls. The class files of `java/NAME/` are the constant `NAME`.
//!
//! They lie in the package `java.lang`, and their names start with `Ascribe`. Every class loader asks the boot loader
//! for that package, and every module reads it, so no search path or module needs a change.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Mutex;

use ascribe_classfile::Class;

use super::rebind;
use crate::entry::lock;
use crate::hotspot::jni::{Jni, Object};

include!(concat!(env!("OUT_DIR"), "/helpers.rs"));

/// The classes that have been defined. They outlive sessions.
static DEFINED: Mutex<BTreeMap<String, Object>> = Mutex::new(BTreeMap::new());

/// A helper's native method, and the agent's function behind it.
pub struct Native {
    pub class: &'static str,
    pub name: &'static CStr,
    pub signature: &'static CStr,
    pub function: *const (),
}

pub fn is_helper(class: &str) -> bool {
    class.starts_with("java/lang/Ascribe")
}

/// A helper that has been defined, by a name such as `java/lang/AscribeSpans`.
pub fn class(name: &str) -> Option<Object> {
    lock(&DEFINED).get(name).copied()
}

/// Defines those of `files` that the JVM lacks.
pub fn define(jni: Jni, files: &[&[u8]]) -> Option<()> {
    let define_one = |file: &[u8]| {
        let name = Class::parse(file).ok()?.name().to_owned();
        let class = class(&name).or_else(|| jni.define_class(file))?;
        lock(&DEFINED).insert(name, class);
        Some(())
    };
    // A class is refused until its supertypes are there.
    let mut missing = files.to_vec();
    while !missing.is_empty() {
        let before = missing.len();
        missing.retain(|file| define_one(file).is_none());
        if missing.len() >= before {
            return None;
        }
    }
    Some(())
}

pub fn bind(jni: Jni, native: &Native) -> Option<()> {
    rebind::bind(jni, class(native.class)?, native.name, native.signature, native.function as usize)
}
