//! The lock on glibc's list of loaded objects, which `dl_iterate_phdr` takes.
//!
//! `fork` resets the loader's other locks, but copies this one as it is. If another thread held it, the child's next
//! walk of the list would wait for good, be it the agent's walk or, after the agent held it, the program's. musl resets
//! all of its own.

use std::ffi::{c_int, c_void};
use std::ops::Range;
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

/// The addresses of the loader's variables.
#[cfg(target_env = "gnu")]
fn variables() -> Range<usize> {
    const RTLD_DL_SYMENT: c_int = 1;

    // SAFETY: zero is a valid Dl_info, and the symbol lies in the loader's table.
    unsafe {
        let start = libc::dlsym(libc::RTLD_DEFAULT, c"_rtld_global".as_ptr());
        let (mut info, mut symbol) = (std::mem::zeroed(), ptr::null_mut());
        libc::dladdr1(start, &mut info, &mut symbol, RTLD_DL_SYMENT);
        let size = symbol.cast::<libc::Elf64_Sym>().as_ref().map_or(0, |symbol| symbol.st_size as usize);
        start as usize..start as usize + size
    }
}

#[cfg(not(target_env = "gnu"))]
fn variables() -> Range<usize> {
    0..0
}

fn held_mutexes(variables: Range<usize>) -> Vec<&'static Mutex> {
    let (last, thread) = (variables.end.saturating_sub(size_of::<Mutex>()), memory::thread_id());
    let places = (variables.start..last).step_by(align_of::<libc::pthread_mutex_t>());
    // SAFETY: the loader's variables live as long as the process, and any bytes are a valid `Mutex`.
    places.map(|place| unsafe { &*(place as *const Mutex) }).filter(|mutex| mutex.is_held_by(thread)).collect()
}

/// Its place differs between releases. It is the one that this thread holds during a walk, and not afterwards.
pub fn locate() {
    type Search = (Range<usize>, Vec<&'static Mutex>);

    unsafe extern "C" fn look(_: *mut libc::dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
        // SAFETY: `locate` lends its search for the time of the walk.
        let (variables, held) = unsafe { &mut *search.cast::<Search>() };
        *held = held_mutexes(variables.clone());
        1
    }

    let mut search: Search = (variables(), Vec::new());
    // SAFETY: `look` takes the search, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut search).cast()) };
    let (_, mut mutexes) = search;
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
