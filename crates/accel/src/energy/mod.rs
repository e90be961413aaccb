//! Reads energy meters, and shares what they measure among the kernels that ran meanwhile.

mod discovery;
mod intervals;
mod meter;
mod nvml;
mod reader;
mod sharing;
mod sysfs;

pub use discovery::survey;
pub use meter::Report;
pub use reader::Reader;
pub use sharing::Sharing;
