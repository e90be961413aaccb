mod arch;
mod channel;
mod devices;
mod empty_library;
mod environment;
mod error;
mod library;
mod listener;
mod running;

pub use ascribe_wire::{
    Capture, Config, FrozenChunk, Kind, LARGE_ARRAY, MAX_STACK, NoteCode, OBJECT_IDS, Record, VirtualChange, heap,
    native, pattern, tags,
};
pub use channel::Channel;
pub use devices::is_cuda_taken;
pub use error::Error;
pub use library::{BYTES as AGENT_LIBRARY, is_agent};
pub use listener::Listener;
pub use running::{attach, attach_to_launched};
