//! The profile on disk.
