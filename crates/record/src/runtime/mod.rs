//! The runtimes whose frames are no native ones. Each is a folder here, and one entry in [`ALL`].

mod cpython;
mod go;
pub mod hotspot;
mod interface;

pub use interface::{
    ChainSource, Clue, FrameWalker, Member, ObjectReader, Operation, Outcome, Pauses, Runtime, RuntimeProperties,
    RuntimeSnapshot, Target, Walked,
};

pub type Detector = fn(Clue) -> Option<Box<dyn Runtime>>;

pub const ALL: &[Detector] = &[hotspot::detect, cpython::detect, go::detect];
