//! Other tools' files, in and out.

pub mod collapsed;
mod import;
pub mod svg;
mod unicode;

pub use import::{Batches, Error, import};
