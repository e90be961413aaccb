//! The functions that the agent replaces, as the next library in the search order defines them.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// A thread may leave its start routine by unwinding, through `pthread_exit` or cancellation.
pub type StartRoutine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
pub type Strings = *const *const c_char;

fn look_up(terminated_name: &str) -> *mut c_void {
    // SAFETY: the name ends with a zero byte.
    let find = |scope| unsafe { libc::dlsym(scope, terminated_name.as_ptr().cast()) };
    // After an attach under glibc before 2.34, libpthread is loaded by the JVM but is none of this library's own.
    Some(find(libc::RTLD_NEXT)).filter(|address| !address.is_null()).unwrap_or_else(|| find(libc::RTLD_DEFAULT))
}

macro_rules! next {
    ($($name:ident: fn($($parameter:ty),*) -> $result:ty;)*) => {
        $(pub fn $name() -> unsafe extern "C" fn($($parameter),*) -> $result {
            static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            if ADDRESS.load(Relaxed).is_null() {
                ADDRESS.store(look_up(concat!(stringify!($name), "\0")), Relaxed);
            }
            // SAFETY: libc defines the function, with this signature.
            unsafe { std::mem::transmute::<*mut c_void, _>(ADDRESS.load(Relaxed)) }
        })*

        /// Looks all of them up now, since `dlsym` is safe neither in a signal handler nor after `vfork`.
        pub fn resolve() {
            $($name();)*
        }
    };
}

next! {
    pthread_create: fn(*mut libc::pthread_t, *const libc::pthread_attr_t, StartRoutine, *mut c_void) -> c_int;
    sigaction: fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    signal: fn(c_int, libc::sighandler_t) -> libc::sighandler_t;
    sigaltstack: fn(*const libc::stack_t, *mut libc::stack_t) -> c_int;
    sigprocmask: fn(c_int, *const libc::sigset_t, *mut libc::sigset_t) -> c_int;
    pthread_sigmask: fn(c_int, *const libc::sigset_t, *mut libc::sigset_t) -> c_int;
    execve: fn(*const c_char, Strings, Strings) -> c_int;
    execv: fn(*const c_char, Strings) -> c_int;
    execvp: fn(*const c_char, Strings) -> c_int;
    dlclose: fn(*mut c_void) -> c_int;
    _exit: fn(c_int) -> !;
}
