//! One module for each verb.

pub mod completions;
pub mod export;
pub mod report;
pub mod view;
