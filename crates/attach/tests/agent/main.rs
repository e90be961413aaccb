//! Runs the agent in real JVMs and native programs. `scripts/setup` installs the JDKs.

mod launch;
mod programs;
mod target;
