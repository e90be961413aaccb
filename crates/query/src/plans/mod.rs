//! A dataflow engine's queries: their plans and stages, joined by name to the events' operator paths.

mod activity;
mod cost;
pub(crate) mod findings;
mod gaps;
pub(crate) mod identity;
mod job;
mod shape;
mod titles;

pub use activity::OperatorLane;
pub use cost::{Expression, OperatorCost, Plan, StageCost};
pub use gaps::Gaps;
pub use job::{Job, Ranked};
pub(crate) use shape::Plans;
pub use shape::{Shape, Stage, Step};
pub(crate) use titles::Titles;
pub use titles::{kind_of, split_line};
