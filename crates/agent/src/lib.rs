//! The library that is loaded into a profiled program, by `-agentpath`, by `LD_PRELOAD` or by an attach.
//!
//! It copies registers and stacks into a ring and leaves all decoding to the recorder. It prints nothing, keeps no
//! file open, and waits for the recorder only at exit. Every way in goes through [`entry::guarded`].

mod alternate_stacks;
mod arch;
mod capture;
mod chain;
mod device;
mod elf;
mod entry;
mod exit;
mod functions;
mod guest;
mod heap;
mod hello;
mod hotspot;
mod jvm;
mod key_set;
mod libraries;
mod lifecycle;
mod loader_lock;
mod memory;
mod native_memory;
mod next;
mod preload;
mod published;
mod py4j;
mod python;
mod random;
mod sandbox;
mod sending;
mod session;
mod signal_masks;
mod signals;
mod tags;
mod thread_churn;
mod threads;
mod timers;
mod unloading;
mod weights;
