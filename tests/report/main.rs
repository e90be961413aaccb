//! The reading verbs, run on profiles whose right answers are known.

mod export;
mod findings;
mod fixture;
mod server;
mod spans;
mod terminal;
mod tornado;
