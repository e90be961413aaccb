//! Other tools' files, in and out.

pub mod export;
mod import;
mod protobuf;

pub use import::{Error, import, is_importable};
