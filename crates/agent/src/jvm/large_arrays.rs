//! Tells `-e data` where each large array is allocated, and which field gets it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ascribe_wire::{Head, Kind};

use super::live;
use crate::capture;
use crate::entry::lock;
use crate::hotspot::jni::Method;
use crate::hotspot::jvmti::{Capability, Frame, Jvmti};
use crate::session::Session;

/// The JVM picks nearly every large array at this interval.
pub const SAMPLING_INTERVAL: u64 = 32 << 10;
const MOST_SITES: usize = 10_000;

/// By method and bytecode index.
static FIELDS: Mutex<BTreeMap<(Method, i64), String>> = Mutex::new(BTreeMap::new());

pub fn start(jvmti: Jvmti) {
    // Without them an array has only its line.
    jvmti.add(Capability::Bytecodes);
    jvmti.add(Capability::ConstantPool);
}

fn field_at(jvmti: Jvmti, frame: &Frame) -> Option<String> {
    let index = ascribe_classfile::field_of_new_array(&jvmti.bytecodes(frame.method)?, frame.location as usize)?;
    let pool = jvmti.constant_pool(jvmti.declaring_class(frame.method)?)?;
    let pool = ascribe_classfile::Pool::from_bytes(&pool).ok()?;
    let field = pool.member(index).ok()?;
    Some(format!("{}.{}", field.class.replace('/', "."), field.name))
}

fn current_field(jvmti: Jvmti) -> String {
    let Some(frame) = jvmti.frames(None, 1).pop() else { return String::new() };
    let site = (frame.method, frame.location);
    if let Some(known) = lock(&FIELDS).get(&site) {
        return known.clone();
    }
    let field = field_at(jvmti, &frame).unwrap_or_default();
    let mut fields = lock(&FIELDS);
    if fields.len() < MOST_SITES {
        fields.insert(site, field.clone());
    }
    field
}

/// `id` is the array's among the followed objects.
pub fn report(jvmti: Jvmti, session: &Session, id: usize) {
    let (Some(handle), field) = (live::handle_of(id), current_field(jvmti)) else { return };
    let head = Head { kind: Kind::LargeArray, value: handle, detail: id as u64, text: &field };
    capture::here(|snapshot| snapshot.send(session, &head));
}
