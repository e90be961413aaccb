//! The agent's life in a JVM: load or attach, start, finish, detach.

mod alloc;
mod buffer_sizes;
mod calls;
mod engines;
mod helpers;
mod holders;
mod large_arrays;
mod live;
mod locks;
mod reachable;
mod rebind;
mod recompile;
mod rewrite;
mod service;
mod sources;
mod spans;
mod tags;
mod thread_events;
mod transformer;
mod uneven_picks;
mod virtual_threads;
mod waits;

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;

use ascribe_wire::control::status;
use ascribe_wire::{AttachOptions, AttachResult, NoteCode, Ring};

use crate::entry::{guarded, lock, poll};
use crate::guest::{GUEST, Guest};
use crate::hotspot::frozen;
use crate::hotspot::instance::{JVM, Jvm, callback};
use crate::hotspot::jni::{Jni, Object, Vm};
use crate::hotspot::jvmti::{Event, Jvmti};
use crate::hotspot::vmstructs::VmStructs;
use crate::session::{self, Session};
use crate::{libraries, lifecycle, native_memory, signals, threads};
pub use calls::EnlargedStack;
use sources::{detach, finish, must_find_threads, uses_jvmti};

/// Called by a JVM that starts with `-agentpath`. It never fails, since that would end the JVM.
#[unsafe(no_mangle)]
extern "C" fn Agent_OnLoad(vm: Vm, _options: *const c_char, _reserved: *mut c_void) -> i32 {
    guarded(|| {
        if let (Some(structs), Some(own)) = (VmStructs::of_library_at(vm.function_table()), libraries::own_file_name())
        {
            structs.forget_options_ending_in(own);
        }
        let jvm = join(vm)?;
        if jvm.jvmti.get().and_then(|jvmti| jvmti.switch(Event::VmInit, true)).is_none() {
            start(jvm, None);
        }
        Some(())
    });
    0
}

/// Called by the loader on the thread that has just created a JVM, if that could not be started with `-agentpath`.
#[unsafe(no_mangle)]
extern "C" fn ascribe_start_in_created_jvm(vm: Vm) {
    guarded(|| Some(start(join(vm)?, Some(vm.jni()?))));
}

/// Nothing if no recorder answers, or if the agent has been named twice.
fn join(vm: Vm) -> Option<&'static Jvm> {
    if JVM.get().is_some() || !lifecycle::join(|_| true) {
        return None;
    }
    let jvm = Jvm::get(vm)?;
    session::with(|session| prepare(jvm, session));
    Some(jvm)
}

/// Called by a running JVM, on its attach listener's thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnAttach(vm: Vm, options: *const c_char, _reserved: *mut c_void) -> i32 {
    // SAFETY: the options are null or a C string.
    let options = unsafe { options.as_ref().map(|options| CStr::from_ptr(options)) };
    let result = guarded(|| attach(vm, AttachOptions::parse(options?.to_str().ok()?)?));
    result.flatten().unwrap_or(AttachResult::Failed) as i32
}

fn attach(vm: Vm, options: AttachOptions) -> Option<AttachResult> {
    let file = File::options().read(true).write(true).open(&options.ring_path);
    let Ok(ring) = file.and_then(|file| Ring::map(file.as_fd())) else { return Some(AttachResult::NoRing) };
    let (jvm, jni) = (Jvm::get(vm)?, vm.jni()?);
    if !service::evict() {
        let is_admitted = admit_guest(jvm, jni, Guest { ring, config: options.config }).is_some();
        return Some(if is_admitted { AttachResult::Started } else { AttachResult::Busy });
    }
    await_start(jvm)?;
    lifecycle::open(ring, options.config, None);
    session::with(|session| prepare(jvm, session));
    Some(if start(jvm, Some(jni)) { AttachResult::Started } else { AttachResult::Failed })
}

/// A guest's timers would be the session's own, and recompiling would disturb its profile.
fn admit_guest(jvm: &Jvm, jni: Jni, guest: Guest) -> Option<()> {
    if !guest.config.may_be_guest || guest.config.recompile || !service::evict_guest() {
        return None;
    }
    let _changing = lock(&sources::CHANGING);
    session::with(|session| {
        let lacks_timers = guest.config.cpu_timer.is_some() && session.config.cpu_timer.is_none();
        if lacks_timers || !*lock(&jvm.is_unfinished) {
            return None;
        }
        let (control, spans) = (guest.ring.control(), guest.config.spans.clone());
        control.status.set(status::JVM | status::GUEST);
        control.signal.store(session.control().signal.load(SeqCst), SeqCst);
        GUEST.set(guest);
        prepare_sources(jvm, session);
        sources::start(jvm, session, jni);
        rewrite::refresh_spans(jvm, session, jni, &spans);
        Some(())
    })?
}

extern "C" fn on_init(_: Jvmti, jni: Jni, _thread: Option<Object>) {
    guarded(|| JVM.get().map(|jvm| start(jvm, Some(jni))));
}

extern "C" fn on_death(_: Jvmti, jni: Jni) {
    guarded(|| JVM.get().map(|jvm| jvm.is_dead.store(true, SeqCst)));
    callback(|jvm, session| finish(jvm, session, Some(jni)));
}

extern "C" fn on_thread_start(_: Jvmti, _: Jni, _thread: Option<Object>) {
    callback(|_, session| threads::follow_this_thread(session));
}

fn open_jvmti(jvm: &Jvm) -> Option<Jvmti> {
    if jvm.jvmti.get().is_none() {
        let jvmti = Jvmti::new(jvm.vm)?;
        let own = [
            (Event::VmInit, on_init as *const ()),
            (Event::VmDeath, on_death as *const ()),
            (Event::ThreadStart, on_thread_start as *const ()),
            (Event::SampledObjectAlloc, alloc::on_sample as *const ()),
        ];
        jvmti.set_callbacks(&[own, thread_events::callbacks()].concat());
        jvmti.switch(Event::VmDeath, true);
        jvm.jvmti.get_or_init(|| jvmti);
    }
    jvm.jvmti.get().copied()
}

/// Starts what needs no running JVM.
fn prepare(jvm: &Jvm, session: &Session) {
    *lock(&jvm.is_unfinished) = true;
    session.control().status.set(status::JVM);
    jvm.structs.switch_by_default(c"DebugNonSafepoints", true);
    signals::claim(session);
    if session.config.cpu_timer.is_some() {
        threads::follow_all_threads(session);
    }
    prepare_sources(jvm, session);
    if jvm.jvmti.get().is_some() {
        calls::prepare(jvm, session);
    }
}

fn prepare_sources(jvm: &Jvm, session: &Session) {
    native_memory::start_in_jvm(session);
    if !uses_jvmti(jvm, session) {
        return;
    }
    let Some(jvmti) = open_jvmti(jvm) else {
        return session.note(NoteCode::NoJvmti, "this JVM has no JVMTI, so allocations and locks are not recorded");
    };
    if must_find_threads(session) {
        jvmti.switch(Event::ThreadStart, true);
    }
    alloc::start(jvm, jvmti, session);
}

/// Starts the rest. Without the agent's thread nothing could detach later, so then it does that at once.
fn start(jvm: &Jvm, jni: Option<Jni>) -> bool {
    session::with(|session| {
        let jni = jni?;
        frozen::learn_layout(jvm, session, Some(jni));
        if session.config.recompile && session.launch.is_none() {
            recompile::discard_compiled_code(jvm, session, jni);
        }
        sources::start(jvm, session, jni);
        Some(())
    });
    let is_served = service::spawn();
    if !is_served {
        detach(jvm, jni);
    }
    is_served
}

/// A JVM takes attach commands before it has finished starting.
fn await_start(jvm: &Jvm) -> Option<()> {
    let is_modern = frozen::has_virtual_threads(jvm);
    poll(|| if is_modern { jvm.is_running() } else { open_jvmti(jvm).is_some() }).then_some(())
}
