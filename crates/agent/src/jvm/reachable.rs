//! Finds out which objects are reachable, by a walk of the heap.
//!
//! A forced collection would have no time limit, would clear the program's weak references, and would never return once
//! a dying JVM has stopped a concurrent collector.

use std::collections::BTreeMap;
use std::ffi::c_void;

use ascribe_wire::now;

use crate::hotspot::jni::{Jni, Object, Vm};
use crate::hotspot::jvmti::{Capability, Jvmti, visit};

/// The longest that the walk stops the program.
const WALK_LIMIT_NS: u64 = 1_500_000_000;

const SAMPLED: i64 = 1;
const REACHED: i64 = 2;
/// The tag of `WeakReference`, `PhantomReference` and their subclasses.
const WEAK_CLASS: i64 = 3;

struct Walk {
    deadline: u64,
    references: u64,
    is_complete: bool,
}

/// Whether each of `objects` is more than weakly reachable. None if the walk did not end in time.
pub fn among(vm: Vm, jni: Jni, objects: &[Object]) -> Option<BTreeMap<Object, bool>> {
    Jvmti::temporary(vm, |jvmti| {
        mark_reachable(jvmti, jni, objects)?;
        Some(objects.iter().map(|&object| (object, jvmti.tag(object) == REACHED)).collect())
    })
}

/// Tags those of `objects` as `REACHED` that are more than weakly reachable.
fn mark_reachable(jvmti: Jvmti, jni: Jni, objects: &[Object]) -> Option<()> {
    jvmti.add(Capability::TagObjects)?;
    for &object in objects {
        jvmti.set_tag(object, SAMPLED);
    }
    jni.with_locals(1 << 16, || {
        let weak_classes = [jni.class(c"java/lang/ref/WeakReference")?, jni.class(c"java/lang/ref/PhantomReference")?];
        for class in jvmti.loaded_classes()? {
            if weak_classes.iter().any(|&weak| jni.is_subclass(class, weak)) {
                jvmti.set_tag(class, WEAK_CLASS);
            }
        }
        Some(())
    });
    let mut walk = Walk { deadline: now() + WALK_LIMIT_NS, references: 0, is_complete: true };
    (jvmti.follow_references(on_reference, (&raw mut walk).cast()) && walk.is_complete).then_some(())
}

extern "C" fn on_reference(
    kind: i32,
    field_index: Option<&i32>,
    _class_tag: i64,
    referrer_class_tag: i64,
    _size: i64,
    tag: &mut i64,
    _referrer_tag: *mut i64,
    _length: i32,
    walk: *mut c_void,
) -> i32 {
    const FIELD: i32 = 2;
    const REFERENT: i32 = 0;

    // SAFETY: `mark_reachable` lends its Walk for the time of the walk, which runs on one thread.
    let walk = unsafe { &mut *walk.cast::<Walk>() };
    walk.references += 1;
    if walk.references % 4096 == 0 && now() > walk.deadline {
        walk.is_complete = false;
        return visit::ABORT;
    }
    if kind == FIELD && referrer_class_tag == WEAK_CLASS && field_index == Some(&REFERENT) {
        return visit::SKIP;
    }
    if *tag == SAMPLED {
        *tag = REACHED;
    }
    visit::FOLLOW
}
