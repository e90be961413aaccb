//! The protocol between the agent in a target and the recorder outside it.
//!
//! Each target shares one [`Ring`] with the recorder. Its first page is the [`Control`] block, and the rest carries
//! records from any thread or signal handler of the target to the one reader.

// The agent is built from this crate up, and its assembly would fail with pages of errors.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("ascribe builds only for x86-64 Linux with glibc");

pub mod calls;
mod config;
pub mod control;
pub mod device;
mod encode;
pub mod heap;
mod invitation;
mod mapping;
pub mod pattern;
mod record;
mod ring;
pub mod tags;

pub use config::Config;
pub use control::Control;
pub use encode::{Encoder, Head, Kind};
pub use invitation::{AttachResult, Invitation, Loan, Message};
pub use record::{Capture, FrozenChunk, MAX_STACK, NoteCode, OBJECT_IDS, Record};
pub use ring::Ring;

/// Nanoseconds on `CLOCK_MONOTONIC`, the clock of every time in the protocol.
pub fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// Nanoseconds on `clock`.
pub fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live timespec.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
