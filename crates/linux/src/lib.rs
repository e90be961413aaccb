//! Perf events, BPF, /proc and another process's memory. Most of the recorder's `unsafe` is here.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("ascribe builds only for x86-64 and aarch64 Linux");

mod arch;
pub mod bpf;
pub mod cgroup;
pub mod clock;
pub mod files;
pub mod kernel;
pub mod launch;
mod mapping;
pub mod memory;
pub mod numa;
pub mod perf;
pub mod proc;
pub mod reach;
pub mod signals;
mod truncation;
mod user;

pub use arch::{RegisterFile, SYS_PAUSE, SYS_SELECT, SYS_VFORK};
pub use truncation::survive_truncated_files;
pub use user::User;

/// A process or thread id in the recorder's PID namespace.
pub type Pid = u32;

/// Turns the C convention of a negative result into an error.
fn checked<T: Default + PartialOrd>(result: T) -> std::io::Result<T> {
    if result < T::default() { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}

/// Gives the calling thread a descriptor table of its own, which has room for as many as the process's. Of the
/// process's descriptors it has only `kept` and the standard ones, or it would hold files that have been closed.
///
/// # Safety
/// The thread must not hand a descriptor that it opens to another thread, or use one of the others.
pub unsafe fn unshare_descriptors(kept: &[std::os::fd::RawFd]) -> std::io::Result<()> {
    // SAFETY: neither call touches memory or closes anything, and the caller keeps the two tables apart.
    unsafe {
        // Docker denies the first, and the second needs Linux 5.9.
        if libc::unshare(libc::CLONE_FILES) != 0 {
            checked(libc::syscall(libc::SYS_close_range, u32::MAX, u32::MAX, libc::CLOSE_RANGE_UNSHARE))?;
        }
    }
    let entries = std::fs::read_dir("/proc/thread-self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > libc::STDERR_FILENO && !kept.contains(fd)) {
        // SAFETY: it is closed only in this thread's table.
        unsafe { libc::close(fd) };
    }
    Ok(())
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
