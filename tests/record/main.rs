//! `ascribe record` on real programs. `scripts/setup` installs what they need.

mod accel;
mod attach;
mod calls;
mod calls_native;
mod calls_oracle;
mod data;
mod faults;
mod harmless;
mod heap;
mod java;
mod lifecycle;
mod native;
mod others;
mod parallel;
mod profile;
mod programs;
mod real;
mod replay;
mod rewriter;
mod run;
mod sources;
mod spans;
mod spark;
mod tags;
mod truth;
mod unprivileged;
