//! Spark SQL. The agent's hooks send facts: marked source code, what each thread works on, and plans. [`Spark`] keeps
//! them, and reads a stack from its root to its leaf to find the operator that the leaf works for.

mod engine;
mod fact;
mod hint;
pub mod jar;
mod lines;
mod plan;
mod redact;
mod redactor;
mod source;
mod stage;
mod threads;
mod walk;
mod worker;

pub(crate) use engine::Spark;
pub use redactor::Redactor;
