//! Inserts code into the methods of Java class files.
//!
//! Inserted code has no branches, and its locals lie above the method's own. So stack maps need only a mechanical
//! patch, and no class hierarchy is consulted. Any bytes are safe to parse.
//!
//! [`Class::advise`] covers most needs, and [`Class::edit`] the rest.

mod advice;
mod annotations;
mod assembler;
mod bytes;
mod class;
mod code;
mod constructor;
mod descriptor;
mod editor;
mod error;
mod frames;
mod method;
pub mod opcode;
mod pool;
mod relocate;

pub use advice::Advice;
pub use assembler::{Assembler, Local};
pub use class::Class;
pub use code::{Instruction, field_of_new_array};
pub use descriptor::{Descriptor, Type};
pub use editor::{Editor, Place};
pub use error::Error;
pub use method::{Method, access};
pub use pool::{Member, Pool, decode};
