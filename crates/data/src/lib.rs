//! From a sample to the variable that it stalls on (Liu and Mellor-Crummey, 2013).
//!
//! [`arch`] finds the instruction to blame, and [`Recoverer`] its address. [`Heap`] knows who held that address at
//! the time, and [`Names`] what the source calls it. [`Teams`] gives OpenMP workers their region's call path.
//! Nothing here touches a live process: it reads through [`ascribe_native::Memory`].

pub mod arch;
mod dwarf;
mod heap;
mod naming;
mod parallel;
mod recover;
mod sharing;

pub use dwarf::FramePlace;
pub use heap::{Heap, Holder, Site};
pub use naming::{Named, Names, SiteFrame, is_runtime_source};
pub use parallel::{Situation, Teams, is_parallel_runtime};
pub use recover::{Found, Guess, Moment, Recoverer};
pub use sharing::Lines;
