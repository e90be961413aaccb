//! The lock on glibc's list of loaded objects, which `dl_iterate_phdr` takes.
//!
//! `fork` resets the loader's other locks, but copies this one as it is. If another thread held it, the child's next
//! walk of the list would wait for good, be it the agent's walk or, after the agent held it, the program's. musl resets
//! all of its own.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};

use crate::memory;

/// The start of glibc's `pthread_mutex_t`.
#[repr(C)]
struct Mutex {
    state: AtomicI32,
    depth: AtomicI32,
    owner: AtomicI32,
    users: AtomicI32,
    kind: AtomicI32,
}

/// `struct r_debug` of `<link.h>`
#[repr(C)]
struct Rendezvous {
    version: c_int,
    first_object: *const c_void,
    breakpoint: usize,
    state: c_int,
}

static LOCK: AtomicPtr<Mutex> = AtomicPtr::new(ptr::null_mut());
static RENDEZVOUS: AtomicPtr<Rendezvous> = AtomicPtr::new(ptr::null_mut());
static IS_STUCK: AtomicBool = AtomicBool::new(false);

impl Mutex {
    fn is_held_by(&self, thread: i32) -> bool {
        let is_recursive = self.kind.load(Relaxed) == libc::PTHREAD_MUTEX_RECURSIVE;
        is_recursive && self.state.load(Relaxed) != 0 && self.owner.load(Relaxed) == thread
    }
}

/// Each place among the loader's variables where a mutex could lie.
#[cfg(target_env = "gnu")]
fn candidates() -> Vec<&'static Mutex> {
    const RTLD_DL_SYMENT: c_int = 1;

    // SAFETY: the loader's variables live as long as the process, and their symbol says how large they are.
    unsafe {
        let variables = libc::dlsym(libc::RTLD_DEFAULT, c"_rtld_global".as_ptr());
        let (mut info, mut symbol) = (std::mem::zeroed(), ptr::null_mut());
        libc::dladdr1(variables, &mut info, &mut symbol, RTLD_DL_SYMENT);
        let size = symbol.cast::<libc::Elf64_Sym>().as_ref().map_or(0, |symbol| symbol.st_size as usize);
        let offsets = (0..size.saturating_sub(size_of::<Mutex>())).step_by(align_of::<libc::pthread_mutex_t>());
        offsets.map(|offset| &*variables.byte_add(offset).cast()).collect()
    }
}

#[cfg(not(target_env = "gnu"))]
fn candidates() -> Vec<&'static Mutex> {
    Vec::new()
}

/// Its place differs between releases. It is the one that this thread holds during a walk, and not afterwards.
pub fn locate() {
    unsafe extern "C" fn keep_held(_: *mut libc::dl_phdr_info, _size: usize, mutexes: *mut c_void) -> c_int {
        let thread = memory::thread_id();
        // SAFETY: `locate` lends its list for the time of the walk.
        unsafe { &mut *mutexes.cast::<Vec<&Mutex>>() }.retain(|mutex| mutex.is_held_by(thread));
        1
    }

    let mut mutexes = candidates();
    // SAFETY: `keep_held` takes the list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(keep_held), (&raw mut mutexes).cast()) };
    mutexes.retain(|mutex| !mutex.is_held_by(memory::thread_id()));
    if let [mutex] = mutexes[..] {
        // SAFETY: the name is a C string.
        RENDEZVOUS.store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_r_debug".as_ptr()) }.cast(), Relaxed);
        LOCK.store(ptr::from_ref(mutex).cast_mut(), Relaxed);
    }
}

/// In the child, frees the lock of a thread that is no longer there.
pub fn on_fork() {
    const RT_DELETE: c_int = 2;

    // SAFETY: each is null or one of the loader's variables, and the child has no other thread.
    let (Some(mutex), Some(rendezvous)) = (unsafe { (LOCK.load(Relaxed).as_ref(), RENDEZVOUS.load(Relaxed).as_ref()) })
    else {
        return;
    };
    if mutex.state.load(Relaxed) == 0 {
        return;
    }
    // `dlclose` unmaps an object before it takes it off the list.
    if rendezvous.state == RT_DELETE {
        return IS_STUCK.store(true, Relaxed);
    }
    for field in [&mutex.state, &mutex.depth, &mutex.owner, &mutex.users] {
        field.store(0, Relaxed);
    }
}

/// Whether this process was forked in the middle of a `dlclose`, so that its list can never be walked.
pub fn is_stuck() -> bool {
    IS_STUCK.load(Relaxed)
}
