//! The library that is loaded into the profiled program.
