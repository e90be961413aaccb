//! Runs the agent in real JVMs and native programs. `scripts/setup` installs the JDKs.

mod alloc;
mod launch;
mod locks;
mod programs;
mod signals;
mod target;
mod timers;
