//! The kinds of native memory that `-e nativemem` tells apart.

pub const MALLOC: &str = "malloc";
pub const MAPPING: &str = "mmap";
pub const MAPPED_FILE: &str = "mapped file";
