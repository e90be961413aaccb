//! Has the JVM throw compiled code away, by retransforming, unchanged, the classes that it was compiled from.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ascribe_wire::{NoteCode, now};

use super::rebind;
use crate::entry::{guarded, lock};
use crate::hotspot::instance::Jvm;
use crate::hotspot::jni::{Jni, Method};
use crate::hotspot::jvmti::{Capability, Event, Jvmti};
use crate::hotspot::vmstructs::VmStructs;
use crate::memory;
use crate::session::Session;

const HANDLED: i64 = 1;
/// Classes are retransformed this many at a time, which bounds each pause.
const BATCH: usize = 256;
const TIME_LIMIT_NS: u64 = 20_000_000_000;

static COMPILED: Mutex<BTreeSet<Method>> = Mutex::new(BTreeSet::new());

/// Only the first call does anything: later code is precise, and each retransformation costs JDK 8 memory for good.
pub fn discard_compiled_code(jvm: &Jvm, session: &Session, jni: Jni) {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if IS_DONE.swap(true, Relaxed) {
        return;
    }
    let discard = |jvmti| jni.with_locals(1 << 16, || retransform_owners(jvm.structs, jvmti, jni));
    let kept = "the JVM kept compiled code whose inlining data is coarse";
    match Jvmti::temporary(jvm.vm, discard) {
        None => session.note(NoteCode::RecompileFailed, kept),
        Some(skipped) if skipped.is_empty() => {}
        Some(skipped) => {
            let names = Vec::from_iter(skipped).join(", ").replace('/', ".");
            session.note(NoteCode::RecompileFailed, &format!("{kept}, in classes whose loop never returns: {names}"));
        }
    }
}

extern "C" fn on_compiled_method(_: Jvmti, method: Option<Method>) {
    guarded(|| lock(&COMPILED).extend(method));
}

fn compiled_methods(jvmti: Jvmti) -> Option<BTreeSet<Method>> {
    jvmti.add(Capability::CompiledMethodLoadEvents)?;
    jvmti.set_callbacks(&[(Event::CompiledMethodLoad, on_compiled_method as *const ())]);
    jvmti.switch(Event::CompiledMethodLoad, true)?;
    jvmti.generate_events(Event::CompiledMethodLoad as i32);
    jvmti.switch(Event::CompiledMethodLoad, false);
    Some(std::mem::take(&mut lock(&COMPILED)))
}

/// Returns a test for whether calls of a method may be hot loops that never return, given how many are in progress:
/// it has code that is entered in the middle of a loop, and was not called much more often than that.
fn endless_loop_detector(structs: VmStructs) -> Option<impl Fn(Method, u32) -> Option<bool>> {
    /// In `MethodData`, the invocation counter and three more words of 32 bits come before `_tenure_traps`.
    const COUNTER_BEFORE_TRAPS: usize = 16;

    // The bits of state below a count. Taking too many only errs towards "endless".
    let shift = if structs.version() >= Some(17) { 1 } else { 3 };
    let profile = structs.offset(c"Method", c"_method_data")?;
    let profiled_invocations = structs.offset(c"MethodData", c"_tenure_traps").map(|it| it - COUNTER_BEFORE_TRAPS);
    let head = structs.offset(c"InstanceKlass", c"_osr_nmethods_head")?;
    let link = structs.offset(c"nmethod", c"_osr_link")?;
    let owner = structs.offset(c"nmethod", c"_method").or_else(|| structs.offset(c"CompiledMethod", c"_method"))?;
    let counters = structs.offset(c"Method", c"_method_counters")?;
    let invocations = structs.offset(c"MethodCounters", c"_invocation_counter")?;
    let holder = structs.holder_finder()?;
    Some(move |method: Method, in_progress: u32| {
        let method = method.address()?;
        let first = memory::word(holder(method)? + head);
        let list = std::iter::successors(first, |code| memory::word(code + link)).take_while(|&code| code != 0);
        let loops = list.take(1024).any(|code| memory::word(code + owner) == Some(method));
        let count = |table, counter| Some(memory::half_word(memory::word(method + table)? + counter)? >> shift);
        // Once a method is profiled, which a long loop brings about in its first call, its calls are counted there.
        let later = profiled_invocations.and_then(|counter| count(profile, counter)).unwrap_or(0);
        Some(loops && count(counters, invocations)?.saturating_add(later) <= 2 * in_progress)
    })
}

/// A JVM that does not record this drops all code at its first retransformation, of whatever class.
fn records_what_code_came_from(structs: VmStructs) -> bool {
    let could_redefine = structs.address(c"JvmtiExport", c"_can_hotswap_or_post_breakpoint").and_then(memory::bytes);
    could_redefine != Some([0]) || structs.is_on(c"AlwaysRecordEvolDependencies") == Some(true)
}

/// Returns the names of the classes that it skipped.
fn retransform_owners(structs: VmStructs, jvmti: Jvmti, jni: Jni) -> Option<BTreeSet<String>> {
    // Asked first, since the capability changes the answer.
    let needs_each_class = records_what_code_came_from(structs);
    jvmti.add(Capability::RetransformClasses)?;
    if !jvmti.retransform(&[rebind::own_class(jni)?]) {
        return None;
    }
    let mut skipped = BTreeSet::new();
    if !needs_each_class {
        return Some(skipped);
    }
    jvmti.add(Capability::TagObjects)?;
    let compiled = compiled_methods(jvmti)?;
    // A call in progress goes on in the old version of its method, which is never compiled again. A hot loop that
    // does not return would be interpreted for good, so its class is skipped.
    let is_endless = endless_loop_detector(structs)?;
    let mut running = jvmti.running_methods()?;
    running.sort_unstable();
    for calls in running.chunk_by(PartialEq::eq) {
        if compiled.contains(&calls[0]) && is_endless(calls[0], calls.len() as u32) != Some(false) {
            let class = jvmti.declaring_class(calls[0])?;
            jvmti.set_tag(class, HANDLED);
            skipped.extend(jvmti.class_name(class));
        }
    }
    let mut classes = Vec::new();
    for class in compiled.into_iter().filter_map(|method| jvmti.declaring_class(method)) {
        if jvmti.tag(class) != HANDLED && jvmti.can_retransform(class) {
            jvmti.set_tag(class, HANDLED);
            classes.push(class);
        } else {
            jni.delete_local(class);
        }
    }
    let deadline = now() + TIME_LIMIT_NS;
    for batch in classes.chunks(BATCH) {
        // One class that the JVM refuses fails its whole batch.
        if now() < deadline && !jvmti.retransform(batch) {
            for class in batch.chunks(1).take_while(|_| now() < deadline) {
                jvmti.retransform(class);
            }
        }
    }
    (now() < deadline).then_some(skipped)
}
