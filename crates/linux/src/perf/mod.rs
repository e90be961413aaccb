//! Perf events that copy registers and a stack fragment into per-CPU rings.

mod counter;
mod event;
mod record;
mod ring;

pub use counter::Counter;
pub use event::{Event, EventSpec, FRAGMENT_BYTES, Rate, Start};
pub(crate) use record::Fields;
pub use record::{Record, Sample};
pub use ring::Ring;
