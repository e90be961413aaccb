//! The profile on disk: an Arrow IPC journal while it is recorded, Parquet tables once it is sealed.
//! docs/format.md describes the files.

pub mod chunks;
mod columns;
mod direct;
mod error;
mod find;
mod journal;
mod manifest;
mod plan_tables;
mod recording;
mod sealed;
mod seen;
mod tables;
mod writer;

pub use direct::DirectWriter;
pub use error::Error;
pub use find::{find, newest};
pub use manifest::FORMAT_VERSION;
pub use recording::{Recording, run_info};
pub use seen::Seen;
pub use tables::{ColumnType, schema};
pub use writer::Writer;
