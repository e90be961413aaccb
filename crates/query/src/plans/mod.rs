//! A dataflow engine's queries: their plans and stages, joined by name to the events' operator paths.

mod activity;
mod cost;
pub(crate) mod findings;
mod shape;

pub use activity::OperatorLane;
pub use cost::{Expression, OperatorCost, Plan, StageCost};
pub(crate) use shape::Plans;
pub use shape::{Shape, Stage, Step};
