//! The agent's life in a JVM: load or attach, start, finish, detach.

mod alloc;
mod calls;
mod frozen;
mod helpers;
mod jni;
mod jvmti;
mod live;
mod locks;
mod rebind;
mod recompile;
mod rewrite;
mod service;
mod spans;
mod spark;
mod tags;
mod tornado;
mod vmstructs;
mod waits;

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};

use ascribe_wire::control::status;
use ascribe_wire::{AttachResult, Head, Kind, Loan, NoteCode, Ring};

use crate::entry::{guarded, lock, poll};
use crate::session::{self, Session};
use crate::{preload, signals, timers};
pub use calls::RoomierStack;
pub use frozen::Frozen;
use jni::{Jni, Object, Vm};
use jvmti::{Event, Jvmti};
pub use tornado::tornado_task;
use vmstructs::VmStructs;

/// It outlives sessions, so that attaching again and again adds nothing to the process.
static JVM: OnceLock<Jvm> = OnceLock::new();

struct Jvm {
    vm: Vm,
    /// Made only for a source that needs it: from then on the JVM takes longer for every switch of a virtual thread.
    jvmti: OnceLock<Jvmti>,
    structs: VmStructs,
    is_dead: AtomicBool,
    /// Whether the current session has yet to send `Finished`.
    is_unfinished: Mutex<bool>,
}

/// Runs the agent's side of a call from the JVM, if a session is open.
#[inline(always)]
fn callback<T>(work: impl FnOnce(&'static Jvm, &Session) -> T) -> Option<T> {
    guarded(|| session::with(|session| Some(work(JVM.get()?, session))))??
}

/// Called by a JVM that starts with `-agentpath`. It never fails, since that would end the JVM.
#[unsafe(no_mangle)]
extern "C" fn Agent_OnLoad(vm: Vm, _options: *const c_char, _reserved: *mut c_void) -> i32 {
    guarded(|| {
        // Nested recorders name the agent twice.
        if JVM.get().is_some() || !session::join(|_| true) {
            return None;
        }
        let jvm = Jvm::get(vm)?;
        session::with(|session| jvm.prepare(session));
        if jvm.jvmti.get().and_then(|jvmti| jvmti.switch(Event::VmInit, true)).is_none() {
            jvm.start(None);
        }
        Some(())
    });
    0
}

/// Called by a running JVM, on its attach listener's thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnAttach(vm: Vm, options: *const c_char, _reserved: *mut c_void) -> i32 {
    // SAFETY: the options are null or a C string.
    let options = unsafe { options.as_ref().map(|options| CStr::from_ptr(options)) };
    let result = guarded(|| attach(vm, Loan::parse(options?.to_str().ok()?)?));
    result.flatten().unwrap_or(AttachResult::Failed) as i32
}

fn attach(vm: Vm, loan: Loan) -> Option<AttachResult> {
    if !service::evict() {
        return Some(AttachResult::Busy);
    }
    let file = File::options().read(true).write(true).open(&loan.ring_path);
    let Ok(ring) = file.and_then(|file| Ring::map(file.as_fd())) else { return Some(AttachResult::NoRing) };
    let (jvm, jni) = (Jvm::get(vm)?, vm.jni()?);
    jvm.await_start()?;
    session::open(ring, loan.config, None);
    session::with(|session| jvm.prepare(session));
    Some(if jvm.start(Some(jni)) { AttachResult::Started } else { AttachResult::Failed })
}

extern "C" fn on_init(_: Jvmti, jni: Jni, _thread: Object) {
    guarded(|| JVM.get().map(|jvm| jvm.start(Some(jni))));
}

extern "C" fn on_death(_: Jvmti, jni: Jni) {
    guarded(|| JVM.get().map(|jvm| jvm.is_dead.store(true, SeqCst)));
    callback(|jvm, session| jvm.finish(session, Some(jni)));
}

extern "C" fn on_thread_start(_: Jvmti, _: Jni, _thread: Object) {
    callback(|_, session| timers::follow_this_thread(session));
}

/// Whether timers are wanted that `pthread_create` does not start.
fn must_find_threads(session: &Session) -> bool {
    session.config.cpu_timer.is_some() && !preload::is_active()
}

fn uses_jvmti(session: &Session) -> bool {
    let has_source = session.config.alloc_interval.is_some() || session.config.lock_threshold.is_some();
    has_source || must_find_threads(session) || rewrite::is_wanted(session)
}

impl Jvm {
    fn get(vm: Vm) -> Option<&'static Jvm> {
        if JVM.get().is_none() {
            let structs = VmStructs::of_library_at(vm.function_table())?;
            let (jvmti, is_dead, is_unfinished) = Default::default();
            JVM.get_or_init(|| Jvm { vm, jvmti, structs, is_dead, is_unfinished });
        }
        JVM.get()
    }

    fn open_jvmti(&self) -> Option<Jvmti> {
        if self.jvmti.get().is_none() {
            let jvmti = Jvmti::new(self.vm)?;
            jvmti.set_callbacks(&[
                (Event::VmInit, on_init as *const ()),
                (Event::VmDeath, on_death as *const ()),
                (Event::ThreadStart, on_thread_start as *const ()),
                (Event::MonitorContendedEnter, locks::on_contended_enter as *const ()),
                (Event::MonitorContendedEntered, locks::on_contended_entered as *const ()),
                (Event::SampledObjectAlloc, alloc::on_sample as *const ()),
            ]);
            jvmti.switch(Event::VmDeath, true);
            self.jvmti.get_or_init(|| jvmti);
        }
        self.jvmti.get().copied()
    }

    /// Starts what needs no running JVM.
    fn prepare(&self, session: &Session) {
        *lock(&self.is_unfinished) = true;
        session.control().status.set(status::JVM);
        self.structs.switch_by_default(c"DebugNonSafepoints", true);
        signals::claim(session);
        if session.config.cpu_timer.is_some() {
            timers::follow_all_threads(session);
        }
        if !uses_jvmti(session) {
            return;
        }
        let Some(jvmti) = self.open_jvmti() else {
            return session.note(NoteCode::NoJvmti, "this JVM has no JVMTI, so allocations and locks are not recorded");
        };
        if must_find_threads(session) {
            jvmti.switch(Event::ThreadStart, true);
        }
        alloc::start(jvmti, session);
        calls::prepare(self, session);
    }

    /// Starts the rest. Without the agent's thread nothing could detach later, so then it does that at once.
    fn start(&'static self, jni: Option<Jni>) -> bool {
        session::with(|session| {
            let jni = jni?;
            frozen::learn_layout(self, session, Some(jni));
            if session.config.recompile && session.invitation.is_none() {
                recompile::discard_compiled_code(self, session, jni);
            }
            rewrite::start(self, session, jni);
            self.jvmti.get().map(|&jvmti| locks::start(self, jvmti, session, jni))
        });
        let is_served = service::spawn();
        if !is_served {
            self.detach(jni);
        }
        is_served
    }

    /// Runs `work` on the agent's thread, which becomes a Java thread only if a source needs that.
    fn with_jni(&self, work: impl Fn(Option<Jni>)) {
        let is_needed = !self.is_dead.load(SeqCst) && session::with(uses_jvmti) == Some(true);
        if !is_needed || !self.vm.attached(service::THREAD_NAME, |jni| work(Some(jni))) {
            work(None);
        }
    }

    /// Whether the JVM is up, and can take a new Java thread. Before JDK 21 it says so too early.
    fn is_running(&self) -> bool {
        // SAFETY: the function has this signature in every JVM.
        let count_vms = unsafe { self.structs.function::<jni::GetCreatedVms>(c"JNI_GetCreatedJavaVMs") };
        let mut count = 0;
        count_vms.is_some_and(|count_vms| count_vms(&mut 0, 1, &mut count) == 0 && count > 0)
    }

    /// A JVM takes attach commands before it has finished starting.
    fn await_start(&self) -> Option<()> {
        let is_modern = frozen::has_virtual_threads(self);
        poll(|| if is_modern { self.is_running() } else { self.open_jvmti().is_some() }).then_some(())
    }

    fn finish(&self, session: &Session, jni: Option<Jni>) {
        // Held throughout, so that a dying JVM waits for a report that the agent's thread has begun.
        let mut is_unfinished = lock(&self.is_unfinished);
        if std::mem::take(&mut *is_unfinished) {
            if let Some(jni) = jni {
                self.stop_sources(session, jni);
                waits::flush_all(session);
                live::report(self, session, jni);
            }
            session.send(&Head { kind: Kind::Finished, value: 0, detail: 0, text: "" });
        }
    }

    fn stop_sources(&self, session: &Session, jni: Jni) {
        if let Some(&jvmti) = self.jvmti.get() {
            alloc::stop(jvmti, session);
            locks::stop(jvmti, session, jni);
        }
    }

    fn detach(&self, jni: Option<Jni>) {
        if let Some(jni) = jni {
            session::with(|session| self.stop_sources(session, jni));
            session::with(|session| rewrite::stop(self, session, jni));
            self.jvmti.get().map(|jvmti| jvmti.switch(Event::ThreadStart, false));
            live::forget_all(jni);
        }
        session::close();
        waits::forget_all();
    }
}
