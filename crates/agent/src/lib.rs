//! The library that is loaded into a profiled program, by `-agentpath`, by `LD_PRELOAD` or by an attach.
//!
//! It copies registers and stacks into a ring and leaves all decoding to the recorder. It prints nothing, keeps no
//! file open, and waits for the recorder only at exit. Every way in goes through [`entry::guarded`].

mod capture;
mod device;
mod entry;
mod exit;
mod functions;
mod heap;
mod hello;
mod jvm;
mod memory;
mod next;
mod preload;
mod random;
mod session;
mod signals;
mod tags;
mod timers;
mod turnover;
mod weights;
mod x86_64;
