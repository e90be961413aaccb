//! Follows the program's use of accelerators. OpenCL's loader and CUDA's driver load the library and call in here.

mod cuda;
mod digest;
mod opencl;
mod sender;
mod stack;

pub use cuda::flushing::flush_before_leaving;
