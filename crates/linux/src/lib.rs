//! Perf events, BPF, /proc and another process's memory. Most of the recorder's `unsafe` is here.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("ascribe builds only for x86-64 Linux with glibc");

pub mod bpf;
pub mod cgroup;
pub mod clock;
pub mod files;
pub mod launch;
mod mapping;
pub mod memory;
pub mod numa;
pub mod perf;
pub mod proc;
pub mod signals;
mod truncation;
mod user;
mod x86_64;

pub use truncation::survive_truncated_files;
pub use user::User;
pub use x86_64::RegisterFile;

/// A process or thread id in the recorder's PID namespace.
pub type Pid = u32;

/// Turns the C convention of a negative result into an error.
fn checked<T: Default + PartialOrd>(result: T) -> std::io::Result<T> {
    if result < T::default() { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}

/// Gives the calling thread a copy of the descriptor table, with an open-file limit of its own.
///
/// # Safety
/// The thread must not hand a descriptor that it opens to another thread, or use one that another opens later.
pub unsafe fn unshare_descriptors() -> std::io::Result<()> {
    // SAFETY: `unshare` touches no memory, and the caller keeps the two tables apart.
    checked(unsafe { libc::unshare(libc::CLONE_FILES) }).map(drop)
}

/// Keeps freed memory for reuse. Samples are freed and allocated again at up to gigabytes a second, and glibc would
/// return their pages to the kernel each time.
pub fn retain_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only changes thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}

/// Lets the calling thread run ahead of the program's, where that is permitted. A program with hundreds of busy threads
/// would otherwise leave it too little time to keep up. It does no more work for it.
pub fn hurry_this_thread() {
    const NICENESS: i32 = -15;
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
}
