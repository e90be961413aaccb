//! Maps samples in Spark SQL to query, stage, operator and expression: Tailored Profiling (Beischl et al., 2021) on
//! unmodified Spark.
//!
//! The agent's hooks send facts: marked source code, what each thread works on, and final plans. [`Spark`] keeps them,
//! and reads a stack from its root to its leaf to find the operator that the leaf works for.

mod fact;
mod hint;
pub mod jar;
mod redact;
mod source;
mod spark;
mod stage;
mod threads;
mod walk;

pub use spark::{Attribution, Spark};
pub use threads::Thread;
