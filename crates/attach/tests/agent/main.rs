//! Runs the agent in real JVMs and native programs. `scripts/setup` installs the JDKs.

mod alloc;
mod attach;
mod containers;
mod launch;
mod locks;
mod programs;
mod signals;
mod target;
mod timers;
