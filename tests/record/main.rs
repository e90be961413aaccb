//! `ascribe record` on real programs. `scripts/setup` installs what they need.

mod accel;
mod attach;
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
mod run;
mod sources;
mod tags;
mod truth;
mod unprivileged;
