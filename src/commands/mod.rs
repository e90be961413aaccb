//! One module for each verb.

pub mod completions;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod merge;
pub mod record;
pub mod report;
pub mod spark_jar;
pub mod sql;
pub mod view;
