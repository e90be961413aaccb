//! Perf events that copy registers and a stack fragment into per-CPU rings.

mod counter;
mod event;
mod loads;
mod record;
mod ring;

pub use counter::Counter;
pub use event::{Event, EventSpec, FRAGMENT_BYTES, Rate, Start};
pub use loads::{LoadEvent, load_events};
pub use record::{Fields, Record, Sample};
pub use ring::Ring;
