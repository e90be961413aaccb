//! Filtering and grouping a profile.
//!
//! A [`Loader`] turns batches into a [`Profile`]. A [`Query`] picks a [`Selection`] of its events, and a selection
//! is grouped into a [`Tree`], which every table, outline and flame graph is read from.

pub mod amount;
mod axis;
pub mod calls;
pub mod device;
pub mod diff;
mod distribution;
mod error;
mod events;
pub mod findings;
mod forest;
mod imbalance;
mod label;
mod levels;
mod load;
pub mod memory;
pub mod moment;
mod node_table;
mod outline;
pub mod parallel;
mod paths;
pub mod plans;
mod pool;
mod profile;
mod quality;
mod query;
mod select;
mod sorter;
pub mod spans;
pub mod spread;
mod sums;
pub mod text;
mod time;
pub mod timeline;
mod tree;
pub mod variables;

pub use axis::Axis;
pub use error::{LoadError, QueryError};
pub use events::Row;
pub use forest::NO_JAVA_FRAME;
pub use label::{Label, LabelId, Labels};
pub use load::{Detail, Loader};
pub use outline::{Direction, Limits, Outline, OutlineRow};
pub use paths::{Amount, Paths};
pub use profile::{Key, MetricTotal, Profile};
pub use quality::Quality;
pub use query::{Query, QueryText, pattern};
pub use select::{Selection, Sums};
pub use time::Window;
pub use tree::{Cost, Recursion, Tree};
