mod channel;
mod devices;
mod error;
mod library;
mod listener;
mod running;

pub use ascribe_wire::{Capture, Config, FrozenChunk, MAX_STACK, NoteCode, OBJECT_IDS, Record, heap, pattern, tags};
pub use channel::Channel;
pub use devices::is_cuda_taken;
pub use error::Error;
pub use library::is_agent;
pub use listener::Listener;
pub use running::attach;
