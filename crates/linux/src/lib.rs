//! Perf events, BPF, /proc and another process's memory. Most of the recorder's `unsafe` is here.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("ascribe records on x86-64 Linux only");

pub mod bpf;
pub mod cgroup;
pub mod clock;
pub mod launch;
mod mapping;
pub mod memory;
pub mod perf;
pub mod proc;
pub mod signals;
mod x86_64;

pub use x86_64::RegisterFile;

/// A process or thread id in the recorder's PID namespace.
pub type Pid = u32;

/// Turns the C convention of a negative result into an error.
fn checked<T: Default + PartialOrd>(result: T) -> std::io::Result<T> {
    if result < T::default() { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}
