//! One module for each format that ascribe writes.

pub mod collapsed;
pub mod svg;
