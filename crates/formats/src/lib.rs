//! Other tools' files, in and out.

mod arch;
pub mod export;
mod import;

pub use import::{Error, import, is_importable};
