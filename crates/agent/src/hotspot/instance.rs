//! The one JVM of the process.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};

use super::jni::Vm;
use super::jvmti::Jvmti;
use super::vmstructs::VmStructs;
use crate::entry::guarded;
use crate::session::{self, Session};

/// It outlives sessions, so that attaching again and again adds nothing to the process.
pub static JVM: OnceLock<Jvm> = OnceLock::new();

pub struct Jvm {
    pub vm: Vm,
    /// Made only for a source that needs it: from then on the JVM takes longer for every switch of a virtual thread.
    pub jvmti: OnceLock<Jvmti>,
    pub structs: VmStructs,
    pub is_dead: AtomicBool,
    /// Whether the current session has yet to send `Finished`.
    pub is_unfinished: Mutex<bool>,
}

/// Runs the agent's side of a call from the JVM, if a session is open.
#[inline(always)]
pub fn callback<T>(work: impl FnOnce(&'static Jvm, &Session) -> T) -> Option<T> {
    guarded(|| session::with(|session| Some(work(JVM.get()?, session))))??
}

impl Jvm {
    pub fn get(vm: Vm) -> Option<&'static Jvm> {
        if JVM.get().is_none() {
            let structs = VmStructs::of_library_at(vm.function_table())?;
            let (jvmti, is_dead, is_unfinished) = Default::default();
            JVM.get_or_init(|| Jvm { vm, jvmti, structs, is_dead, is_unfinished });
        }
        JVM.get()
    }

    /// Whether the JVM is up, and can take a new Java thread. Before JDK 21 it says so too early.
    pub fn is_running(&self) -> bool {
        type GetCreatedVms = extern "C" fn(vms: &mut usize, capacity: i32, count: &mut i32) -> i32;

        // SAFETY: the function has this signature in every JVM.
        let count_vms = unsafe { self.structs.function::<GetCreatedVms>(c"JNI_GetCreatedJavaVMs") };
        let mut count = 0;
        count_vms.is_some_and(|count_vms| count_vms(&mut 0, 1, &mut count) == 0 && count > 0)
    }
}
