//! Finds the name of the TornadoVM task that the calling thread is compiling.
//!
//! It is a local variable of `OCLCodeCache.installSource`. The capability to read locals would change how the JVM
//! compiles every method. But a walk of the heap reports locals as roots, and this one stops when it has the root.

use std::ffi::c_void;

use super::instance::JVM;
use crate::hotspot::jvmti::{Capability, Jvmti, visit};

const CLASS: &str = "/OCLCodeCache";
const METHOD: &str = "installSource";
/// After `this` and the task's context.
const SLOT: i32 = 2;
/// The method calls the driver through a few wrappers.
const MOST_FRAMES: usize = 32;
const THREAD: i64 = 1;
const TASK: i64 = 2;

/// `jvmtiHeapReferenceInfoStackLocal`
#[repr(C)]
struct StackLocal {
    thread_tag: i64,
    thread_id: i64,
    depth: i32,
    method: usize,
    location: i64,
    slot: i32,
}

/// As `graph.task`.
pub fn current_task() -> Option<String> {
    let vm = JVM.get()?.vm;
    let jni = vm.jni()?;
    jni.with_locals(MOST_FRAMES as i32 + 8, || {
        Jvmti::temporary(vm, |jvmti| {
            let mut method = jvmti.own_methods(MOST_FRAMES).into_iter().find(|&method| {
                let class = || jvmti.class_name(jvmti.declaring_class(method)?);
                jvmti.method_name(method).is_some_and(|name| name == METHOD)
                    && class().is_some_and(|it| it.ends_with(CLASS))
            })?;
            jvmti.add(Capability::TagObjects)?;
            jvmti.set_tag(jvmti.current_thread()?, THREAD);
            jvmti.follow_references(on_reference, (&raw mut method).cast());
            let (task, string) = (jvmti.tagged(TASK)?, jni.class(c"java/lang/String")?);
            jni.is_instance(task, string).then(|| jni.text(task))?
        })
    })
}

extern "C" fn on_reference(
    kind: i32,
    details: Option<&i32>,
    _class_tag: i64,
    _referrer_class_tag: i64,
    _size: i64,
    tag: &mut i64,
    _referrer_tag: *mut i64,
    _length: i32,
    method: *mut c_void,
) -> i32 {
    const STACK_LOCAL: i32 = 24;

    let Some(details) = details.filter(|_| kind == STACK_LOCAL) else { return visit::SKIP };
    // SAFETY: this kind has these details, and `current_task` lends the method's id for the time of the walk.
    let (local, method) = unsafe { (&*std::ptr::from_ref(details).cast::<StackLocal>(), *method.cast::<usize>()) };
    if (local.thread_tag, local.method, local.slot) != (THREAD, method, SLOT) {
        return visit::SKIP;
    }
    *tag = TASK;
    visit::ABORT
}
